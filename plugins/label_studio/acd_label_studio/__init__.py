"""`acd label`: has people judge pairs in Label Studio, and refits the model to their answers."""

from __future__ import annotations

from typing import TYPE_CHECKING

from acd_core import hookimpl

if TYPE_CHECKING:
    import typer


@hookimpl
def acd_commands(app: typer.Typer) -> None:
    from acd_label_studio.commands import label

    app.add_typer(label, name="label")
