"""Turns one pair's alignments into records: how much is covered, and what kind of copy it is."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
from numpy.typing import NDArray

from acd_core.comparing.profile import FRAME_S, SMEAR_S, Profile
from acd_core.comparing.sameness import sounds_the_same
from acd_core.engine import Alignment, Boundary
from acd_core.records import Kind, Match

Span = tuple[float, float]

WHOLE_FILE_MISSING_S = 1.0
WHOLE_FILE_MISSING_SHARE = 0.02
# A copy with less than this share missing is either whole after all, or an edit.
NEARLY_WHOLE_MISSING_SHARE = 0.1
MAX_DROWNED_S, DROWNED_POWER_SHARE = 10.0, 0.1
# Alignments whose offsets stay within this are on one line.
STEADY_OFFSET_S = 0.045
# Part of a file has no fine spectrum of its own to check, so the engine must vouch for its detail.
MIN_PART_FIDELITY = 0.85


@dataclass(frozen=True)
class Coverage:
    query: float
    reference: float
    missing_s: float

    @property
    def is_whole(self) -> bool:
        return self.missing_s < WHOLE_FILE_MISSING_S and 1 - min(self.query, self.reference) < WHOLE_FILE_MISSING_SHARE

    @property
    def is_nearly_whole(self) -> bool:
        return 1 - min(self.query, self.reference) <= NEARLY_WHOLE_MISSING_SHARE


def judge(query: Profile, reference: Profile, alignments: Sequence[Alignment], boundary: Boundary) -> list[Match]:
    """Return a record for each alignment, in query order, with the names left empty."""
    if not alignments or not len(query.audible_times_s) or not len(reference.audible_times_s):
        return []
    if query.samples_hash == reference.samples_hash:
        return [_record(whole(query), Kind.EXACT, Coverage(1.0, 1.0, 0.0))]
    alignments = sorted((_reach_edges(each, query, reference) for each in alignments), key=lambda a: a.query_start_s)
    alignments = [each for each in alignments if not any(_swallows(other, each) for other in alignments)]
    # Under a low threshold, long shots must not change what is said of a real copy.
    believed = [each for each in alignments if each.score >= 0.5] or alignments
    coverage = _coverage(query, reference, believed)

    # An engine can lose its way in a rumble or a held tone, so the profiles have the last word on whole files.
    if coverage.is_nearly_whole and (line := _end_to_end(believed, query, reference)):
        claimed = _coverage(query, reference, [line])
        if claimed.is_whole and sounds_the_same(query, reference, line, whole_file=True):
            return [_record(line, Kind.NEAR_EXACT, claimed)]

    def kind(a: Alignment) -> Kind:
        return _kind(query, reference, a, boundary, may_be_unedited=believed == [a] and not coverage.is_nearly_whole)

    return [_record(alignment, kind(alignment), coverage) for alignment in alignments]


def judge_occurrence(
    recent: Profile, start_s: float, reference: Profile, alignments: Sequence[Alignment], boundary: Boundary
) -> Match:
    """Return one record for alignments that follow each other in a stream, of which `recent` begins at `start_s`."""
    parts = [_reach_edges(each.delayed(-start_s), recent, reference) for each in alignments]
    joined = reduce(Alignment.joined, parts)
    query_spans, reference_spans = zip(*(spans for each in parts for spans in _covered(each)), strict=True)
    covered_s = sum(end_s - begin_s for begin_s, end_s in query_spans)
    missing = _missing(reference, reference_spans)
    # A stream may go on, so no copy is the whole of it.
    coverage = Coverage(
        min(1.0, float(covered_s) / (start_s + recent.duration_s)),
        1 - int(missing.sum()) / max(len(missing), 1),
        math.inf,
    )
    return _record(
        joined.delayed(start_s), _kind(recent, reference, joined, boundary, may_be_unedited=len(parts) == 1), coverage
    )


def _kind(query: Profile, reference: Profile, a: Alignment, boundary: Boundary, *, may_be_unedited: bool) -> Kind:
    faithful = may_be_unedited and (a.tempo, a.semitones) == (1, 0) and a.fidelity >= MIN_PART_FIDELITY
    if faithful and sounds_the_same(query, reference, a, whole_file=False):
        return Kind.NEAR_EXACT
    return boundary.kind(a.tempo, a.semitones, a.fidelity)


def whole(profile: Profile, recording: int = 0) -> Alignment:
    """Return the alignment of a recording with itself."""
    return Alignment(recording, 1.0, 0.0, profile.duration_s, 0.0, profile.duration_s)


def _record(alignment: Alignment, kind: Kind, coverage: Coverage) -> Match:
    return Match(
        query="",
        reference="",
        score=alignment.score,
        kind=kind,
        query_start=round(alignment.query_start_s, 3),
        query_end=round(alignment.query_end_s, 3),
        reference_start=round(alignment.reference_start_s, 3),
        reference_end=round(alignment.reference_end_s, 3),
        query_coverage=round(coverage.query, 4),
        reference_coverage=round(coverage.reference, 4),
        tempo=round(alignment.tempo, 4),
        semitones=round(alignment.semitones, 2),
        whole_file=coverage.is_whole,
        fidelity=alignment.fidelity,
        evidence=alignment.evidence,
    )


def _coverage(query: Profile, reference: Profile, alignments: Iterable[Alignment]) -> Coverage:
    query_spans, reference_spans = zip(*(spans for each in alignments for spans in _covered(each)), strict=True)
    ours, theirs = _missing(query, query_spans), _missing(reference, reference_spans)
    return Coverage(1 - float(ours.mean()), 1 - float(theirs.mean()), int(max(ours.sum(), theirs.sum())) * FRAME_S)


def _covered(a: Alignment) -> Iterator[tuple[Span, Span]]:
    """Yield the spans between an alignment's gaps, in the query and in the reference."""
    query_s = np.array([a.query_start_s, *(time_s for gap in a.gaps_s for time_s in gap), a.query_end_s])
    reference_s = np.interp(query_s, query_s[[0, -1]], [a.reference_start_s, a.reference_end_s])
    for n in range(0, len(query_s), 2):
        yield (query_s[n], query_s[n + 1]), (reference_s[n], reference_s[n + 1])


def _missing(profile: Profile, spans: Iterable[Span]) -> NDArray[np.bool_]:
    """Flag each audible frame that no span covers."""
    times_s = profile.audible_times_s
    missing = np.ones(len(times_s), bool)
    for start_s, end_s in spans:
        missing[slice(*np.searchsorted(times_s, [start_s - SMEAR_S, end_s + SMEAR_S]))] = False
    return missing


def _end_to_end(alignments: Sequence[Alignment], query: Profile, reference: Profile) -> Alignment | None:
    """Return one alignment over all that the files could share, if these lie on one line at the original speed."""
    offsets_s = [(a.query_start_s - a.reference_start_s, a.query_end_s - a.reference_end_s) for a in alignments]
    if np.ptp(offsets_s) > STEADY_OFFSET_S or any(a.semitones for a in alignments):
        return None
    offset_s = float(np.median(offsets_s))
    # A short sound is placed less exactly, and most copies start with their originals.
    offset_s *= abs(offset_s) > 0.015 / math.sqrt(query.duration_s)
    start_s, end_s = max(0.0, offset_s), min(query.duration_s, reference.duration_s + offset_s)
    score = max(a.score for a in alignments)
    return Alignment(alignments[0].recording, score, start_s, end_s, start_s - offset_s, end_s - offset_s)


def _swallows(one: Alignment, other: Alignment) -> bool:
    """Say whether `one` has reached past `other`, on its way to the edge of the files."""
    return (
        one.query_end_s - one.query_start_s > other.query_end_s - other.query_start_s
        and one.query_start_s <= other.query_start_s
        and other.query_end_s <= one.query_end_s
        and one.score >= min(other.score, 0.99)
    )


def _is_drowned_end(*spans: tuple[Profile, float, float]) -> bool:
    """Say whether both files end here, softly, and one holds only a steady noise that the other would be lost in."""
    shares = []
    for profile, *ends in spans:
        first, last = sorted(ends)
        power = profile.band_power.sum(axis=1)
        inside = power[max(0, int(first / FRAME_S)) : int(last / FRAME_S) + 1] / power.mean()
        if (
            not 0 < len(inside) * FRAME_S < MAX_DROWNED_S
            or min(first, profile.duration_s - last) > WHOLE_FILE_MISSING_S
        ):
            return False
        shares.append(np.quantile(inside, [0.15, 0.85]))
    (_, hidden), (quiet, loud) = sorted(shares, key=lambda pair: pair[0])
    return bool(hidden < 2 * quiet and loud < 3 * quiet < 3 * DROWNED_POWER_SHARE)


def _reach_edges(alignment: Alignment, query: Profile, reference: Profile) -> Alignment:
    """Move each end to the nearer edge of the two files, if it is past it or only silence or noise lies between."""
    a, tempo = alignment, alignment.tempo

    def worth_moving(query_s: float, reference_s: float, by_s: float) -> bool:
        spans = (query, query_s, query_s + by_s), (reference, reference_s, reference_s + by_s * tempo)
        audible_frames = max(np.ptp(np.searchsorted(profile.audible_times_s, ends)) for profile, *ends in spans)
        return bool(audible_frames * FRAME_S <= SMEAR_S) or _is_drowned_end(*spans)

    back_s = min(a.query_start_s, a.reference_start_s / tempo)
    on_s = min(query.duration_s - a.query_end_s, (reference.duration_s - a.reference_end_s) / tempo)
    back_s *= back_s < 0 or worth_moving(a.query_start_s, a.reference_start_s, -back_s)
    on_s *= on_s < 0 or worth_moving(a.query_end_s, a.reference_end_s, on_s)
    return replace(
        a,
        query_start_s=max(0.0, a.query_start_s - back_s),
        query_end_s=a.query_end_s + on_s,
        reference_start_s=max(0.0, a.reference_start_s - back_s * tempo),
        reference_end_s=a.reference_end_s + on_s * tempo,
    )
