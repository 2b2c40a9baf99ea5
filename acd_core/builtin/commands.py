"""Registers the built-in commands of the `acd` program."""

from __future__ import annotations

from typing import TYPE_CHECKING

from acd_core.hookspecs import hookimpl

if TYPE_CHECKING:
    import typer


@hookimpl(trylast=True)
def acd_commands(app: typer.Typer) -> None:
    from acd_core.cli import cleaning, research, searching, upkeep

    # acd_core/cli/help_pages.py decides the order and the headings under which the commands are listed.
    for command in (cleaning.clean, searching.dupes, searching.compare, searching.match, searching.demo):
        app.command()(command)
    for upkeep_command in (upkeep.index, upkeep.info, upkeep.remove, upkeep.check, upkeep.upgrade, upkeep.distinct):
        app.command()(upkeep_command)
    app.command("list")(upkeep.list_)
    app.add_typer(research.dataset, name="dataset")
    app.command()(research.score)
    app.command()(research.train)
