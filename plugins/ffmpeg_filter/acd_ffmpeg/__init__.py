"""Lets acd stand between ffmpeg commands. It adds `acd stream`, and output formats that ffmpeg can read."""

from __future__ import annotations

from typing import TYPE_CHECKING

from acd_core import hookimpl

if TYPE_CHECKING:
    import typer

    from acd_core.cli.options import Document


@hookimpl
def acd_commands(app: typer.Typer) -> None:
    from acd_ffmpeg.command import stream

    app.command()(stream)


@hookimpl
def acd_formats() -> dict[str, Document]:
    from acd_ffmpeg import filters, markers

    return {
        "chapters": markers.chapters,
        "vtt": markers.webvtt,
        "mute": filters.mute,
        "cut": filters.cut,
        "cut-video": filters.cut_video,
    }
