"""Turns matches into a play log, which has one entry for each time that something was really played.

Matches say more than that. A radio edit of a song matches it in several parts, and a song also matches its other mixes.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from acd_core.records import NOT_IN_OUTPUT, Match, Play, Record, Span, overlap_s

# The values in this file were set by hand.
# The parts of one play are at most this far apart, or the second if the reference has played on unheard between them.
_MAX_PAUSE_S, _MAX_HIDDEN_S = 10.0, 120.0
_MAX_SLIP_S = 0.5
# A play is only another's likeness if this share of it lies within that one.
_MIN_SHARED = 0.8
# Of two references that fit equally well, the one that was played in full gains this share, as a radio edit does.
_COMPLETENESS_BONUS = 0.03


@dataclass(frozen=True)
class LogEntry(Record):
    """One play of one reference. Times are in seconds of the query, and the other fields are as in a `Play`."""

    query: str
    reference: str
    artist: str
    title: str
    start: float
    end: float
    clock_start: datetime | None
    clock_end: datetime | None
    # The play's matches, in order of time.
    parts: Sequence[Match] = field(kw_only=True, repr=False, metadata=NOT_IN_OUTPUT)

    @classmethod
    def of(cls, parts: Sequence[Match]) -> LogEntry:
        first, last = (
            each if isinstance(each, Play) else Play.of(each, each.query, each.reference, {})
            for each in (parts[0], parts[-1])
        )
        times = first.query_start, last.query_end, first.clock_start, last.clock_end
        return cls(first.query, first.reference, first.artist, first.title, *times, parts=parts)


@dataclass(frozen=True)
class Total(Record):
    """How often one reference was played, and for how many seconds in all."""

    reference: str
    artist: str
    title: str
    plays: int
    seconds: float


def play_log(matches: Iterable[Match]) -> list[LogEntry]:
    """Return each query's plays in order of time. Where several references fit one play, the closest is named."""
    by_query = defaultdict(list)
    for match in matches:
        by_query[match.query].append(match)
    return [entry for own in by_query.values() for entry in map(LogEntry.of, _without_likenesses(_plays(own)))]


def totals(entries: Iterable[LogEntry]) -> list[Total]:
    """Return a total for each reference, starting with the one that was played most often."""
    by_reference = defaultdict(list)
    for entry in entries:
        by_reference[entry.reference].append(entry)
    found = [
        Total(reference, own[-1].artist, own[-1].title, len(own), round(sum(each.end - each.start for each in own), 3))
        for reference, own in by_reference.items()
    ]
    return sorted(found, key=lambda total: (-total.plays, -total.seconds))


def in_order_of_play[M: Match](matches: Iterable[M]) -> list[M]:
    """Sort one query's matches by their starts, except that the closest comes first among those of one stretch."""
    rivals: list[list[M]] = []
    for match in sorted(matches, key=lambda each: each.query_start):
        first = rivals[-1][0] if rivals else None
        if first and overlap_s(_span(first), _span(match)) > _MIN_SHARED * max(map(_length_s, (first, match))):
            rivals[-1].append(match)
        else:
            rivals.append([match])
    return [match for own in rivals for match in sorted(own, key=lambda each: -each.closeness)]


def _plays(matches: Iterable[Match]) -> list[list[Match]]:
    """Group the matches that are parts of one play. The plays are in order of their starts."""
    plays: list[list[Match]] = []
    latest: dict[str, list[Match]] = {}
    for match in sorted(matches, key=lambda each: each.query_start):
        if (play := latest.get(match.reference)) and _goes_on(play, match):
            play.append(match)
        else:
            latest[match.reference] = [match]
            plays.append(latest[match.reference])
    return plays


def _goes_on(play: Sequence[Match], match: Match) -> bool:
    """Say whether a match is more of a play, and not the same passage played again."""
    last = play[-1]
    pause_s = match.query_start - last.query_end
    slip_s = match.reference_start - last.reference_end - pause_s * last.tempo
    if pause_s > (_MAX_HIDDEN_S if abs(slip_s) < _MAX_SLIP_S else _MAX_PAUSE_S):
        return False
    heard = [(part.reference_start, part.reference_end) for part in play]
    again_s = sum(overlap_s(span, (match.reference_start, match.reference_end)) for span in heard)
    return again_s < sum(end_s - start_s for start_s, end_s in heard) / 2


def _without_likenesses(plays: Sequence[list[Match]]) -> list[list[Match]]:
    """Leave out each play that a better one accounts for. The plays are in order of their starts."""
    left_out = set()
    sounding: list[int] = []
    for number, play in enumerate(plays):
        sounding = [each for each in sounding if plays[each][-1].query_end > play[0].query_start]
        for other in sounding:
            worse, better = sorted([number, other], key=lambda each: _fit(plays[each]))
            if _accounts_for(plays[better], plays[worse]):
                left_out.add(worse)
        sounding.append(number)
    return [play for number, play in enumerate(plays) if number not in left_out]


def _fit(play: Sequence[Match]) -> float:
    """Return how many seconds' worth of the query's detail a play explains."""
    explained_s = sum(part.closeness * _length_s(part) for part in play)
    return explained_s * (1 + _COMPLETENESS_BONUS * _completeness(play))


def _accounts_for(better: Sequence[Match], worse: Sequence[Match]) -> bool:
    """Say whether one play is the other's likeness. A whole jingle that is played over a song is not."""
    spans, others = ([span for part in play for span in part.matched_spans()] for play in (better, worse))
    shared_s = sum(overlap_s(span, other) for span in spans for other in others)
    better_s, worse_s = (sum(map(_length_s, play)) for play in (better, worse))
    return shared_s >= _MIN_SHARED * worse_s and (worse_s > better_s / 2 or _completeness(worse) < 0.5)


def _completeness(play: Sequence[Match]) -> float:
    """Return about how much of the reference was played."""
    # A stream gives each part its own coverage, whereas the records of a file all repeat that of the pair.
    return min(sum({part.reference_coverage for part in play}), 1)


def _span(match: Match) -> Span:
    return match.query_start, match.query_end


def _length_s(match: Match) -> float:
    return sum(end_s - start_s for start_s, end_s in match.matched_spans())
