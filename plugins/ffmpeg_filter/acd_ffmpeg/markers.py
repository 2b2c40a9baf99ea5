"""Chapters and WebVTT cues that name the matches."""

from __future__ import annotations

import html
import re
from itertools import groupby, pairwise
from pathlib import PurePath
from typing import TYPE_CHECKING

from acd_core.support.text import printable

if TYPE_CHECKING:
    from collections.abc import Sequence

    from acd_core import Match

NO_MATCH = "(no match)"
# Edges closer than this are one, or two copies of a track would give slivers of chapters around it.
_SHORTEST_CHAPTER_MS = 250


def chapters(matches: Sequence[Match], length_s: float) -> str:
    """Chapters neither overlap nor leave gaps, since MP4 and Opus would stretch them over those."""
    spans = [(_ms(match.query_start), _ms(match.query_end)) for match in matches]
    edges = [0]
    for edge in sorted(edge for span in spans for edge in span):
        if edges[-1] + _SHORTEST_CHAPTER_MS <= edge <= _ms(length_s) - _SHORTEST_CHAPTER_MS:
            edges.append(edge)

    def playing(stretch: tuple[int, int]) -> list[int]:
        return [n for n, (start, end) in enumerate(spans) if start <= sum(stretch) / 2 < end]

    lines = [";FFMETADATA1"]
    for numbers, same in groupby(pairwise([*edges, _ms(length_s)]) if matches else (), playing):
        stretches = list(same)
        title = " + ".join(dict.fromkeys(_title(matches[n]) for n in numbers)) or NO_MATCH
        # ffmpeg takes even an escaped backslash at the end of a line to join the next.
        escaped = re.sub(r"[=;#\\]", r"\\\g<0>", title) + " " * title.endswith("\\")
        lines += ["[CHAPTER]", "TIMEBASE=1/1000", f"START={stretches[0][0]}", f"END={stretches[-1][1]}"]
        lines.append(f"title={escaped}")
    return "\n".join(lines) + "\n"


def webvtt(matches: Sequence[Match], length_s: float) -> str:
    cues = [
        f"{_timestamp(match.query_start)} --> {_timestamp(match.query_end)}\n"
        + html.escape(", ".join([_title(match), *match.changes()]), quote=False)
        for match in matches
    ]
    return "\n\n".join(["WEBVTT", *cues]) + "\n"


def _title(match: Match) -> str:
    """Only the file's own name: these end up in media that is passed on."""
    return printable(PurePath(match.reference).stem)


def _ms(time_s: float) -> int:
    return round(time_s * 1000)


def _timestamp(time_s: float) -> str:
    minutes, ms = divmod(_ms(time_s), 60_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{ms / 1000:06.3f}"
