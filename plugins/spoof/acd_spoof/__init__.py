"""`acd spoof`: a detector of synthetic speech, trained by active learning after Wang and Yamagishi (2022)."""

from __future__ import annotations

from typing import TYPE_CHECKING

from acd_core import hookimpl

if TYPE_CHECKING:
    import typer


@hookimpl
def acd_commands(app: typer.Typer) -> None:
    from acd_spoof.commands import spoof

    app.add_typer(spoof, name="spoof")
