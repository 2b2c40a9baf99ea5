"""Registers the built-in commands of the `acd` program."""

from __future__ import annotations

from typing import TYPE_CHECKING

from acd_core.hookspecs import hookimpl

if TYPE_CHECKING:
    import typer


@hookimpl(trylast=True)
def acd_commands(app: typer.Typer) -> None:
    from acd_core.cli import research, searching, upkeep

    first = (searching.dupes, upkeep.index, searching.match, searching.compare, upkeep.distinct, upkeep.list_)
    for command in (*first, upkeep.remove, upkeep.info, upkeep.check, upkeep.upgrade, searching.demo):
        app.command(command.__name__.rstrip("_"))(command)
    app.add_typer(research.dataset, name="dataset")
    app.command()(research.score)
    app.command()(research.train)
