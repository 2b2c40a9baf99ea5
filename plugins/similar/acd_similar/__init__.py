"""`acd similar`: finds sounds of the same kind with a Siamese network, after Manocha and others (2018)."""

from __future__ import annotations

from typing import TYPE_CHECKING

from acd_core import hookimpl

if TYPE_CHECKING:
    import typer


@hookimpl
def acd_commands(app: typer.Typer) -> None:
    from acd_similar import commands

    app.command()(commands.similar)
    app.command()(commands.similar_train)
    app.command()(commands.similar_score)
