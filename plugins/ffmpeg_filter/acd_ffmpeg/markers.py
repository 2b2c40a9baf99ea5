"""Writes chapters and WebVTT cues that name what was played."""

from __future__ import annotations

import html
import re
from itertools import groupby, pairwise
from pathlib import PurePath
from typing import TYPE_CHECKING

from acd_core import play_log
from acd_core.records import credit, longest_match
from acd_core.support.text import printable

if TYPE_CHECKING:
    from collections.abc import Sequence

    from acd_core import LogEntry, Match, Total

NO_MATCH = "(no match)"
# Edges that are closer than this count as one. Otherwise two copies of a track, whose matches end at slightly different
# times, would leave tiny chapters around it. The value was set by hand: a larger one moves true edges further.
_SHORTEST_CHAPTER_MS = 250


def chapters(matches: Sequence[Match], length_s: float) -> str:
    """Return chapters in ffmpeg's metadata format.

    The chapters neither overlap nor leave gaps, because MP4 and Opus store only where each one starts.
    """
    if not (entries := play_log(matches)):
        return ";FFMETADATA1\n"
    spans = [(_ms(entry.start), _ms(entry.end)) for entry in entries]
    edges = [0]
    for edge in sorted(edge for span in spans for edge in span):
        if edges[-1] + _SHORTEST_CHAPTER_MS <= edge <= _ms(length_s) - _SHORTEST_CHAPTER_MS:
            edges.append(edge)

    def playing(stretch: tuple[int, int]) -> list[int]:
        """Return the numbers of the entries that are playing in the middle of a stretch."""
        return [n for n, (start, end) in enumerate(spans) if start <= sum(stretch) / 2 < end]

    lines = [";FFMETADATA1"]
    for numbers, same in groupby(pairwise([*edges, _ms(length_s)]), playing):
        stretches = list(same)
        title = " + ".join(dict.fromkeys(name_of(entries[n]) for n in numbers)) or NO_MATCH
        lines += ["[CHAPTER]", "TIMEBASE=1/1000", f"START={stretches[0][0]}", f"END={stretches[-1][1]}"]
        lines.append(f"title={_escaped(title)}")
    return "\n".join(lines) + "\n"


def _escaped(title: str) -> str:
    escaped = re.sub(r"[=;#\\]", r"\\\g<0>", title)
    # A backslash at the end of a line makes ffmpeg join the next line to it, even if the backslash is escaped.
    return escaped + " " if title.endswith("\\") else escaped


def webvtt(matches: Sequence[Match], length_s: float) -> str:
    """Return WebVTT subtitles with a cue for each play."""
    cues = [
        f"{_timestamp(entry.start)} --> {_timestamp(entry.end)}\n"
        + html.escape(", ".join([name_of(entry), *longest_match(entry.parts).changes()]), quote=False)
        for entry in play_log(matches)
    ]
    return "\n\n".join(["WEBVTT", *cues]) + "\n"


def name_of(played: LogEntry | Total) -> str:
    """Return the artist and title, or else the file's name. Its folders should not end up in what is passed on."""
    return printable(credit(played.artist, played.title) or PurePath(played.reference).stem)


def _ms(time_s: float) -> int:
    return round(time_s * 1000)


def _timestamp(time_s: float) -> str:
    minutes, ms = divmod(_ms(time_s), 60_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{ms / 1000:06.3f}"
