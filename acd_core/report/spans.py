"""Chooses what to mark and to play of a pair: a part of each match, and the surroundings of each difference."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from acd_core.records import Match, Span

# A difference is played with this much before and after it. It is set by hand, to let the ear settle on the music.
_CONTEXT_S = 2.0
# A difference that has no length, such as a cut, is marked as being this long.
_INSTANT_S = 0.1

# A record has its differences only as phrases. These find the times in them: see docs/reference/keeping.md.
_TIME = r"\d+(?::\d\d)+(?:\.\d+)?"
_SPAN = re.compile(rf"({_TIME})-({_TIME})( of the reference cut)?")
_INSTANT = re.compile(rf"\bat ({_TIME})")
_END = re.compile(r"(?:([\d.]+) s (more|less) )?at the (?:very )?(start|end)")


class Difference(NamedTuple):
    """One way in which a pair differs."""

    phrase: str
    # Where it lies in the query and in the reference. A side that lacks the passage has None, and so do both if the
    # difference lasts throughout.
    marks: tuple[Span | None, Span | None] = None, None
    # The match that it lies in or beside.
    match: Match | None = None


def differences_of(matches: Sequence[Match]) -> list[Difference]:
    """Return the differences of one pair's records, each once."""
    phrases = dict.fromkeys(phrase for match in matches for phrase in getattr(match, "differences", ()))
    return [_placed(phrase, matches) for phrase in phrases]


def match_excerpts(match: Match, longest_s: float) -> list[Span]:
    """Return the spans to play of the query and of the reference.

    Each is the same part of its side of the match, so the two stay in step even if their tempos differ.
    """
    spans = _spans(match)
    share = longest_s / max(longest_s, *(end_s - start_s for start_s, end_s in spans))
    # An opening is often quiet, so a third of what is left out comes before the excerpt.
    skipped = (1 - share) / 3
    return [
        (round(start_s + skipped * (end_s - start_s), 3), round(start_s + (skipped + share) * (end_s - start_s), 3))
        for start_s, end_s in spans
    ]


def difference_excerpts(marks: Sequence[Span | None], match: Match, longest_s: float) -> list[Span]:
    """Return the spans to play around a difference that has a place. They too are in step."""
    side, (start_s, end_s) = next((side, mark) for side, mark in enumerate(marks) if mark)
    context_s = min(_CONTEXT_S, longest_s / 3)
    start_s = max(0, start_s - context_s)
    own = start_s, min(end_s + context_s, start_s + longest_s)
    spans = (own, _across(own, match, side)) if side == 0 else (_across(own, match, side), own)
    return [(round(start_s, 3), round(end_s, 3)) for start_s, end_s in spans]


def _placed(phrase: str, matches: Sequence[Match]) -> Difference:
    if found := _SPAN.match(phrase):
        side, mark = int(bool(found[3])), (_seconds(found[1]), _seconds(found[2]))
    elif found := _INSTANT.search(phrase):
        side, mark = 0, (_seconds(found[1]), _seconds(found[1]) + _INSTANT_S)
    elif found := _END.search(phrase):
        side, mark = _at_an_end(found, matches)
    else:
        return Difference(phrase)
    middle_s = sum(mark) / 2
    match = min(matches, key=lambda each: _distance_s(middle_s, _spans(each)[side]))
    across = None if _distance_s(middle_s, _spans(match)[side]) else _across(mark, match, side)
    return Difference(phrase, (mark, across) if side == 0 else (across, mark), match)


def _at_an_end(found: re.Match[str], matches: Sequence[Match]) -> tuple[int, Span]:
    """Place a phrase such as "0.5 s less at the end", on the side that has the sound."""
    length_s, direction, end = found.groups()
    side = int(direction == "less")
    spans = [_spans(match)[side] for match in matches]
    length_s = float(length_s or _INSTANT_S)
    # A match may or may not reach over such a short stretch, so the mark allows for both.
    edge_s = min(start_s for start_s, _ in spans) if end == "start" else max(end_s for _, end_s in spans)
    return side, (max(0, edge_s - length_s), edge_s + length_s)


def _spans(match: Match) -> tuple[Span, Span]:
    return (match.query_start, match.query_end), (match.reference_start, match.reference_end)


def _across(span: Span, match: Match, side: int) -> Span:
    """Return where a span of one side falls in the other, if the match's line is drawn on that far."""
    own_start_s, other_start_s = _spans(match)[side][0], _spans(match)[1 - side][0]
    rate = match.tempo if side == 0 else 1 / match.tempo
    return other_start_s + (span[0] - own_start_s) * rate, other_start_s + (span[1] - own_start_s) * rate


def _distance_s(time_s: float, span: Span) -> float:
    return max(0, span[0] - time_s, time_s - span[1])


def _seconds(time: str) -> float:
    return sum(float(part) * 60.0**power for power, part in enumerate(reversed(time.split(":"))))
