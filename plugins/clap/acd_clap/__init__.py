"""The baseline of Wen's *Audio Content Replication Detection*: dense layers on a CLAP encoder, as a descriptor."""

from __future__ import annotations

from typing import TYPE_CHECKING

from acd_core import hookimpl

if TYPE_CHECKING:
    import typer

    from acd_core.engine import ClipDescriptor

# A model file keeps its settings under this key, which marks the file as this plugin's.
KIND = "acd.clap"


@hookimpl
def acd_descriptor(model: bytes) -> ClipDescriptor | None:
    from acd_pretrained.heads import HeadFile

    file = HeadFile.of(KIND, model)
    if file is None:
        return None
    from acd_core.cli.options import needing

    with needing("pretrained", "a CLAP model"):
        from acd_clap.descriptor import ClapDescriptor
    return ClapDescriptor(file)


@hookimpl
def acd_commands(app: typer.Typer) -> None:
    from acd_clap.commands import clap

    app.add_typer(clap, name="clap")
