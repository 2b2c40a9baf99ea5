"""Close comparison: chooses what to compare from a pair's match records, and corrects them with what was found."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import median

from acd_core.comparing.judge import NEARLY_WHOLE_MISSING_SHARE, STEADY_OFFSET_S, WHOLE_FILE_MISSING_S
from acd_core.comparing.observations import Observations
from acd_core.engine import Boundary
from acd_core.odds import EVEN_ODDS_SCORE
from acd_core.records import Comparison, Kind, Match, clock, uncovered

# On a short sound, the search's measure of pitch errs by up to about this much.
_SAME_PITCH_SEMITONES = 0.3
# The close comparison follows a cut of up to this length, which is safely within the reach of alignment.py.
_MAX_FOLLOWED_CUT_S = 1.0
# Two files are cuts of one recording if this share of each is covered. With less, they only share a passage, and
# listing the rest as added or cut would say nothing useful.
MIN_CUT_COVERAGE = 0.5
_UNNAMED_DIFFERENCE = "filtered or mixed with other sound"


@dataclass(frozen=True)
class Line:
    """Where the search placed a copy that runs at the original speed, and so where a close comparison starts from."""

    length_s: float
    # The reference's time minus the query's.
    offset_s: float = 0.0
    # The part of the query to compare. By default the whole of both files is compared.
    span_s: tuple[float, float] | None = None
    # The query's bitrate, if it is known. The comparison measures it only by reading to the end, which a span may not.
    query_kbps: float = 0.0


def is_at_same_speed(match: Match) -> bool:
    """Say whether tempo and pitch are unchanged, as far as the search can tell."""
    drift_s = (match.query_end - match.query_start) - (match.reference_end - match.reference_start)
    return abs(drift_s) <= STEADY_OFFSET_S and abs(match.semitones) <= _SAME_PITCH_SEMITONES


def whole_line(matches: Sequence[Match]) -> Line | None:
    """Return how two files line up from end to end, or None if they do not nearly do so or are exact copies."""
    likely = [match for match in matches if match.score >= EVEN_ODDS_SCORE] or matches
    if not likely or likely[0].kind == Kind.EXACT or not all(map(is_at_same_speed, likely)):
        return None
    offsets_s = [_offset_s(match) for match in likely]
    missing_share = 1 - min(likely[0].query_coverage, likely[0].reference_coverage)
    if missing_share > NEARLY_WHOLE_MISSING_SHARE or max(offsets_s) - min(offsets_s) > _MAX_FOLLOWED_CUT_S:
        return None
    return Line(length_s=likely[-1].query_end - likely[0].query_start, offset_s=offsets_s[0])


def lines_to_compare(matches: Sequence[Match]) -> list[Line]:
    """Return a line for the whole pair, or else one for each passage that the rough judgement calls unedited."""
    if line := whole_line(matches):
        return [line]
    return [passage_line(match) for match in matches if match.kind == Kind.NEAR_EXACT]


def refined(
    matches: Sequence[Match],
    observed: Callable[[Line], Observations | None],
    boundary: Boundary,
    durations_s: tuple[float, float],
) -> list[Comparison]:
    """Give each record of one pair its differences, and the kind that they imply.

    `observed` gives the close comparison along a line. Where it returns None, the rough judgement's kind is kept.
    `durations_s` holds the length of the query and of the reference.
    """
    line = whole_line(matches)
    whole = observed(line) if line else None
    if whole and not whole.differences and matches[0].whole_file:
        return [Comparison(**vars(_as_one_copy(matches)))]
    records = []
    for match in matches:
        found = whole
        if found is None and match.kind == Kind.NEAR_EXACT:
            found = observed(passage_line(match))
        differences = found.differences if found else []
        if differences or match.kind.is_edited:
            details = differences or _added_and_cut(matches, durations_s)
            differences = [*match.changes(), *details] or [_UNNAMED_DIFFERENCE]
        if differences and not match.kind.is_edited:
            match = replace(match, kind=boundary.kind(match.tempo, match.semitones, match.fidelity))
        records.append(Comparison(**vars(match), differences=tuple(differences)))
    return records


def _offset_s(match: Match) -> float:
    """Return the reference's time minus the query's, in the middle of the match."""
    return round((match.reference_start + match.reference_end - match.query_start - match.query_end) / 2, 3)


def passage_line(match: Match) -> Line:
    span_s = match.query_start, match.query_end
    return Line(length_s=match.query_end - match.query_start, offset_s=_offset_s(match), span_s=span_s)


def _as_one_copy(matches: Sequence[Match]) -> Match:
    """Return one near-exact record over all the matches."""
    best = max(matches, key=lambda match: match.score)
    if len(matches) == 1 and best.kind == Kind.NEAR_EXACT:
        return replace(best, gaps=()) if best.gaps else best
    offset_s = median(map(_offset_s, matches))
    start_s = min(match.query_start for match in matches)
    end_s = max(match.query_end for match in matches)
    return replace(
        best,
        kind=Kind.NEAR_EXACT,
        query_start=start_s,
        query_end=end_s,
        reference_start=max(0.0, round(start_s + offset_s, 3)),
        reference_end=round(end_s + offset_s, 3),
        tempo=1.0,
        semitones=0.0,
        gaps=(),
    )


def _added_and_cut(matches: Sequence[Match], durations_s: tuple[float, float]) -> list[str]:
    """Describe the parts that only one of two cuts of a recording has."""
    if min(matches[0].query_coverage, matches[0].reference_coverage) < MIN_CUT_COVERAGE:
        return []
    added = _gaps([(match.query_start, match.query_end) for match in matches], durations_s[0])
    cut = _gaps([(match.reference_start, match.reference_end) for match in matches], durations_s[1])
    return [f"{span} added" for span in added] + [f"{span} of the reference cut" for span in cut]


def _gaps(spans_s: Sequence[tuple[float, float]], duration_s: float) -> Iterator[str]:
    """Yield the stretches that no span covers, as text such as "0:10.0-0:15.0"."""
    for start_s, end_s in uncovered(spans_s, duration_s):
        if end_s - start_s >= WHOLE_FILE_MISSING_S:
            yield f"{clock(start_s, 1)}-{clock(end_s, 1)}"
