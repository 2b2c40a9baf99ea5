"""Lets acd stand between ffmpeg commands. It adds the commands for timelines, and formats that ffmpeg can read."""

from __future__ import annotations

from typing import TYPE_CHECKING

from acd_core import hookimpl

if TYPE_CHECKING:
    import typer

    from acd_core.cli.options import Document


@hookimpl
def acd_commands(app: typer.Typer) -> None:
    from acd_ffmpeg import log_command, repeats_command, stream_command, sync_command

    for command in (stream_command.stream, log_command.log, repeats_command.repeats, sync_command.sync):
        app.command()(command)


@hookimpl
def acd_formats() -> dict[str, Document]:
    from acd_ffmpeg import filters, markers, play_logs

    return {
        "chapters": markers.chapters,
        "vtt": markers.webvtt,
        "cue": play_logs.cue_sheet,
        "log": play_logs.log,
        "mute": filters.mute,
        "cut": filters.cut,
        "cut-video": filters.cut_video,
        "keep": filters.keep,
        "keep-video": filters.keep_video,
    }
