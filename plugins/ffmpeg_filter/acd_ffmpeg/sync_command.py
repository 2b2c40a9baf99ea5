"""`acd sync`, which maps one recording's times onto another's."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import acd_core
from acd_core import AcdError, Piece
from acd_core.cli.options import Format, TwoTracks, tracks_of_pair
from acd_core.decoding import decoder_process
from acd_core.records import clock


class SyncFormat(StrEnum):
    TABLE = "table"
    JSONL = "jsonl"
    CSV = "csv"
    FILTER = "filter"


def sync(
    a: Annotated[Path, Argument(metavar="A", help="The recording to move.", readable=False)],
    b: Annotated[Path, Argument(metavar="B", help="The recording whose times are to be kept.", readable=False)],
    format_: Annotated[
        SyncFormat,
        Option("--format", help="A table for people, records for programs, or the ffmpeg filter that lays A onto B."),
    ] = SyncFormat.TABLE,
    tracks: TwoTracks = None,
) -> None:
    """Find how A lines up with B: the offset and the drift of each piece."""
    decoder_process.prepare()
    from acd_core.cli import console, output
    from acd_ffmpeg.laying import laying_filter

    time_map = acd_core.sync(a, b, track=tracks_of_pair(tracks))
    if format_ == SyncFormat.FILTER:
        if not time_map.pieces:
            raise AcdError(f"there is no filter, because {a} and {b} share no audio")
        print(laying_filter(time_map))
    elif format_ != SyncFormat.TABLE:
        output.write_records((piece.record() for piece in time_map.pieces), Piece.field_names(), Format(format_))
    else:
        for piece in time_map.pieces:
            output.line(_sentence(piece))
        share = sum(piece.a_end - piece.a_start for piece in time_map.pieces) / time_map.a_duration_s
        pieces = f"{console.count(len(time_map.pieces), 'piece')}, with {share:.0%} of A"
        console.say(pieces if time_map.pieces else "The two share no audio")


def _sentence(piece: Piece) -> str:
    a_start, a_end, b_start, b_end = (
        clock(each, 2) for each in (piece.a_start, piece.a_end, piece.b_start, piece.b_end)
    )
    places = f"{a_start}-{a_end} of A is {b_start}-{b_end} of B"
    return f"{places}: offset {piece.offset:+z.4f} s, drift {piece.drift_ppm:+z.1f} ppm"
