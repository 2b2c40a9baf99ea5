"""Turns the search's records of a pair, and what a close comparison found, into records that say how the two differ."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import median

from acd_core.comparing.judge import NEARLY_WHOLE_MISSING_SHARE, STEADY_OFFSET_S, WHOLE_FILE_MISSING_S
from acd_core.comparing.observations import Observations
from acd_core.engine import Boundary
from acd_core.records import Comparison, Kind, Match, clock

# The search's measure of pitch errs by up to this much on a short sound.
_SAME_PITCH_SEMITONES = 0.3
# The close comparison follows a cut that is up to this long.
_FOLLOWED_CUT_S = 1.0
_UNNAMED = "filtered or mixed with other sound"


@dataclass(frozen=True)
class Line:
    """Where the search placed a copy that runs at the original speed."""

    length_s: float
    # The reference's time less the query's.
    offset_s: float = 0.0
    # The part of the query to compare. By default it is the whole of both files.
    span_s: tuple[float, float] | None = None


def is_at_same_speed(match: Match) -> bool:
    drift_s = (match.query_end - match.query_start) - (match.reference_end - match.reference_start)
    return abs(drift_s) <= STEADY_OFFSET_S and abs(match.semitones) <= _SAME_PITCH_SEMITONES


def whole_line(matches: Sequence[Match]) -> Line | None:
    """Return where two files line up from end to end, if they nearly do."""
    believed = [match for match in matches if match.score >= 0.5] or matches
    if not believed or believed[0].kind == Kind.EXACT or not all(map(is_at_same_speed, believed)):
        return None
    offsets_s = list(map(_offset_s, believed))
    coverage = min(believed[0].query_coverage, believed[0].reference_coverage)
    if 1 - coverage > NEARLY_WHOLE_MISSING_SHARE or max(offsets_s) - min(offsets_s) > _FOLLOWED_CUT_S:
        return None
    return Line(believed[-1].query_end - believed[0].query_start, offsets_s[0])


def lines_to_compare(matches: Sequence[Match]) -> list[Line]:
    """Return the whole of the pair, or else each passage that the search takes for unedited."""
    if line := whole_line(matches):
        return [line]
    return [_passage_line(match) for match in matches if match.kind == Kind.NEAR_EXACT]


def refined(
    matches: Sequence[Match],
    observed: Callable[[Line], Observations | None],
    boundary: Boundary,
    durations_s: tuple[float, float],
) -> list[Comparison]:
    """Give each record its differences, and the kind that they imply. Where `observed` has none, the search stands."""
    whole = line and observed(line) if (line := whole_line(matches)) else None
    if whole and not whole.differences and matches[0].whole_file:
        return [Comparison(**vars(_as_one_copy(matches)))]
    records = []
    for match in matches:
        found = whole or (observed(_passage_line(match)) if match.kind == Kind.NEAR_EXACT else None)
        differences = found.differences if found else []
        if differences or match.kind.is_edited:
            differences = [*match.changes(), *(differences or _uncovered(matches, durations_s))] or [_UNNAMED]
        if differences and not match.kind.is_edited:
            match = replace(match, kind=boundary.kind(match.tempo, match.semitones, match.fidelity))
        records.append(Comparison(**vars(match), differences=tuple(differences)))
    return records


def _offset_s(match: Match) -> float:
    return round((match.reference_start + match.reference_end - match.query_start - match.query_end) / 2, 3)


def _passage_line(match: Match) -> Line:
    return Line(match.query_end - match.query_start, _offset_s(match), (match.query_start, match.query_end))


def _as_one_copy(matches: Sequence[Match]) -> Match:
    best = max(matches, key=lambda match: match.score)
    if len(matches) == 1 and best.kind == Kind.NEAR_EXACT:
        return best
    offset_s = median(map(_offset_s, matches))
    start_s, end_s = min(match.query_start for match in matches), max(match.query_end for match in matches)
    return replace(
        best,
        kind=Kind.NEAR_EXACT,
        query_start=start_s,
        query_end=end_s,
        reference_start=max(0.0, round(start_s + offset_s, 3)),
        reference_end=round(end_s + offset_s, 3),
        tempo=1.0,
        semitones=0.0,
    )


def _uncovered(matches: Sequence[Match], durations_s: tuple[float, float]) -> list[str]:
    """Name the parts that only one of two cuts of a recording has. Files that just share a passage are not cuts."""
    if min(matches[0].query_coverage, matches[0].reference_coverage) < 0.5:
        return []
    own = _gaps([(match.query_start, match.query_end) for match in matches], durations_s[0])
    cut = _gaps([(match.reference_start, match.reference_end) for match in matches], durations_s[1])
    return [*(f"{span} added" for span in own), *(f"{span} of the reference cut" for span in cut)]


def _gaps(spans_s: Sequence[tuple[float, float]], duration_s: float) -> Iterator[str]:
    reached_s = 0.0
    for start_s, end_s in [*sorted(spans_s), (duration_s, duration_s)]:
        if start_s - reached_s >= WHOLE_FILE_MISSING_S:
            yield f"{clock(reached_s, 1)}-{clock(start_s, 1)}"
        reached_s = max(reached_s, end_s)
