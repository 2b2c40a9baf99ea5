"""Writes a play log for people, and a cue sheet."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import PurePath

from acd_core import LogEntry, Match, Total, clock, play_log, totals
from acd_core.records import time_of_day
from acd_core.support.text import printable
from acd_ffmpeg.markers import NO_MATCH, name_of

# A cue sheet counts in the frames of a CD.
_CUE_FRAMES_PER_S = 75
# An unmatched stretch gets a track of its own from this length up. It is set by hand, to pass over a transition.
_SHORTEST_UNMATCHED_S = 15.0
_CUE_FILE_TYPES = {".mp3": "MP3", ".aif": "AIFF", ".aiff": "AIFF"}


def log(matches: Sequence[Match], length_s: float) -> str:
    """Return a line for each play, and then the totals."""
    entries = play_log(matches)
    return "".join(f"{line}\n" for line in [*entry_lines(entries), "", *total_lines(totals(entries))] if entries)


def entry_lines(entries: Sequence[LogEntry]) -> Iterator[str]:
    """Yield when each play starts, how long it lasts, and what it is. A query is named if there are several."""
    has_several = len({entry.query for entry in entries}) > 1
    for entry in entries:
        start = time_of_day(entry.clock_start) if entry.clock_start else f"{clock(entry.start):>8}"
        place = f"  in {printable(entry.query)}" if has_several else ""
        yield f"{start}  {clock(entry.end - entry.start):>7}  {name_of(entry)}{place}"


def total_lines(found: Sequence[Total]) -> Iterator[str]:
    yield f"{'Plays':>8}  {'Time':>7}"
    for total in found:
        yield f"{total.plays:>8,}  {clock(total.seconds):>7}  {name_of(total)}"


def cue_sheet(matches: Sequence[Match], length_s: float) -> str:
    """Return a cue sheet with a track for each play. It names the audio without its folder, so it belongs beside it."""
    entries = play_log(matches)
    if not entries:
        return ""
    file = PurePath(entries[0].query)
    lines = [f"FILE {_quoted(file.name)} {_CUE_FILE_TYPES.get(file.suffix.lower(), 'WAVE')}"]
    frame = -1
    for number, (start_s, entry) in enumerate(_tracks(entries, length_s), 1):
        # The first track starts with the file, and no two start together.
        frame = max(round(start_s * _CUE_FRAMES_PER_S), frame + 1) if number > 1 else 0
        seconds, frames = divmod(frame, _CUE_FRAMES_PER_S)
        title = (entry.title or PurePath(entry.reference).stem) if entry else NO_MATCH
        lines += [f"  TRACK {number:02} AUDIO", f"    TITLE {_quoted(title)}"]
        lines += [f"    PERFORMER {_quoted(entry.artist)}"] if entry and entry.artist else []
        lines.append(f"    INDEX 01 {seconds // 60:02}:{seconds % 60:02}:{frames:02}")
    return "\n".join(lines) + "\n"


def _tracks(entries: Sequence[LogEntry], length_s: float) -> Iterator[tuple[float, LogEntry | None]]:
    """Yield where each track starts, with None for one that matched nothing. A play within another starts none."""
    reached_s = 0.0
    for entry in entries:
        if entry.start - reached_s >= _SHORTEST_UNMATCHED_S:
            yield reached_s, None
        if entry.end > reached_s:
            yield entry.start, entry
            reached_s = entry.end
    if length_s - reached_s >= _SHORTEST_UNMATCHED_S:
        yield reached_s, None


def _quoted(text: str) -> str:
    # The format has no way to escape a quotation mark.
    return '"' + printable(text).replace('"', "'") + '"'
