"""A spoofing countermeasure trained by active learning (Wang and Yamagishi, 2022): `acd spoof`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from acd_core import hookimpl

if TYPE_CHECKING:
    import typer


@hookimpl
def acd_commands(app: typer.Typer) -> None:
    from acd_spoof.commands import spoof

    app.add_typer(spoof, name="spoof")
