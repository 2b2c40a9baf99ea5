"""Rough judgement: turns an engine's alignments of one pair into match records.

A record says how much of each recording is covered, and what kind of copy the query is.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
from numpy.typing import NDArray

from acd_core.comparing.profile import FRAME_S, SMEAR_S, Profile
from acd_core.comparing.sameness import sounds_the_same
from acd_core.engine import Alignment, Boundary, Span
from acd_core.odds import EVEN_ODDS_SCORE, SURE_SCORE
from acd_core.records import Kind, Match

# These two define `Match.whole_file`: less than this much of either recording's audible part is uncovered.
WHOLE_FILE_MISSING_S = 1.0
WHOLE_FILE_MISSING_SHARE = 0.02

# The remaining thresholds were set by hand.
# A copy that lacks no more than this share is never taken for an excerpt. Either the engine has missed a part and the
# copy is whole after all, or it is an edit.
NEARLY_WHOLE_MISSING_SHARE = 0.1
# Offsets that stay within this range count as one. A wider range would overlook short cuts and slight changes of tempo.
STEADY_OFFSET_S = 0.045
# An excerpt has no fine spectrum to compare, so it is only called unedited if the engine finds this much fidelity.
_MIN_EXCERPT_FIDELITY = 0.85
# A record lists a gap if either recording has this much sound in it. Engines cannot place a briefer one reliably.
_MIN_HEARD_GAP_S = 1.0
# An engine places one second of sound to within about this, and a longer sound better by the square root of its
# length. Most copies start with their originals, so an offset within that error is taken to be zero.
_PLACING_ERROR_S = 0.015

# Added noise can mask the quiet start or end of a recording, which then counts as covered. With looser values, an
# intro or an ending that only one file has would count too.
# The masked part must be shorter than this.
_MAX_MASKED_S = 10.0
# The noise must have less than this share of its recording's mean power.
_MAX_NOISE_POWER_SHARE = 0.1
# A part's quiet and loud levels are these quantiles of the power of its frames.
_QUIET_AND_LOUD_QUANTILES = (0.15, 0.85)
# Noise is steady if its loud level is under this many times its quiet level.
_STEADY_NOISE_RATIO = 3
# Noise masks a sound whose loud level is under this many times the noise's quiet level.
_MASKED_RATIO = 2


@dataclass(frozen=True)
class Coverage:
    """The share of each recording's audible part that alignments cover, and the most that is left of either."""

    query: float
    reference: float
    missing_s: float

    @property
    def missing_share(self) -> float:
        return 1 - min(self.query, self.reference)

    @property
    def is_whole(self) -> bool:
        return self.missing_s < WHOLE_FILE_MISSING_S and self.missing_share < WHOLE_FILE_MISSING_SHARE

    @property
    def is_nearly_whole(self) -> bool:
        return self.missing_share <= NEARLY_WHOLE_MISSING_SHARE


def judge(query: Profile, reference: Profile, alignments: Sequence[Alignment], boundary: Boundary) -> list[Match]:
    """Return the records of one pair in query order, with the two names left empty.

    An unedited copy of a whole file gets one record. Otherwise each alignment gets one, unless it lies within another.
    """
    if not alignments or not len(query.audible_times_s) or not len(reference.audible_times_s):
        return []
    if query.samples_hash == reference.samples_hash:
        return [exact_match(query.duration_s)]
    extended = [_extended_to_edges(alignment, query, reference) for alignment in alignments]
    # Engines pad a recording with silence. An alignment that lay wholly in that padding has no length left.
    if not (extended := [alignment for alignment in extended if alignment.query_start_s < alignment.query_end_s]):
        return []
    extended.sort(key=lambda alignment: alignment.query_start_s)
    kept = [alignment for alignment in extended if not any(_supersedes(other, alignment) for other in extended)]
    # A low threshold lets in unlikely alignments, which must not change what is said of a real copy.
    likely = [alignment for alignment in kept if alignment.score >= EVEN_ODDS_SCORE] or kept
    coverage = _coverage(query, reference, likely)

    # An engine can lose a copy in a rumble or a held tone, so the profiles decide whether a file is whole.
    if coverage.is_nearly_whole and (end_to_end := _end_to_end(likely, query, reference)):
        full_coverage = _coverage(query, reference, [end_to_end])
        if full_coverage.is_whole and sounds_the_same(query, reference, end_to_end, whole_file=True):
            closeness = _closeness(max(likely, key=lambda alignment: alignment.query_duration_s))
            return [replace(_record(end_to_end, Kind.NEAR_EXACT, full_coverage), closeness=closeness)]

    records = []
    for alignment in kept:
        # The parts of a cut version are edits, but each of several airings of the whole reference may be untouched.
        is_airing = alignment.reference_duration_s >= (1 - NEARLY_WHOLE_MISSING_SHARE) * reference.duration_s
        stands_alone = likely == [alignment] or (is_airing and alignment in likely)
        kind = _kind(
            query, reference, alignment, boundary, may_be_unedited=stands_alone and not coverage.is_nearly_whole
        )
        records.append(_record(_with_heard_gaps(alignment, query, reference), kind, coverage))
    return records


def judge_occurrence(
    recent: Profile, start_s: float, reference: Profile, alignments: Sequence[Alignment], boundary: Boundary
) -> Match:
    """Return one record for alignments that follow each other in a stream.

    `recent` is the profile of the stream from `start_s` on. The alignments and the record count from the very start.
    """
    parts = [_extended_to_edges(alignment.delayed(-start_s), recent, reference) for alignment in alignments]
    joined = reduce(Alignment.joined, parts)
    query_spans, reference_spans = _covered_spans(parts)
    covered_s = sum(end_s - begin_s for begin_s, end_s in query_spans)
    is_missing = _uncovered_frames(reference, reference_spans)
    coverage = Coverage(
        query=min(1.0, float(covered_s) / (start_s + recent.duration_s)),
        reference=1 - int(is_missing.sum()) / max(len(is_missing), 1),
        # A stream may go on, so a copy is never the whole of it.
        missing_s=math.inf,
    )
    kind = _kind(recent, reference, joined, boundary, may_be_unedited=len(parts) == 1)
    return _record(_with_heard_gaps(joined, recent, reference).delayed(start_s), kind, coverage)


def exact_match(duration_s: float) -> Match:
    """Return the record of two recordings that have the same samples, and are not silent."""
    spans_s = (0.0, round(duration_s, 3)) * 2
    return Match("", "", 1.0, Kind.EXACT, *spans_s, 1.0, 1.0, tempo=1.0, semitones=0.0, whole_file=True)


def whole(profile: Profile, recording: int = 0) -> Alignment:
    """Return the alignment of a recording with itself."""
    return Alignment(
        recording,
        score=1.0,
        query_start_s=0.0,
        query_end_s=profile.duration_s,
        reference_start_s=0.0,
        reference_end_s=profile.duration_s,
    )


def _kind(
    query: Profile, reference: Profile, alignment: Alignment, boundary: Boundary, *, may_be_unedited: bool
) -> Kind:
    """Return the kind of an alignment that does not amount to an unedited whole file."""
    is_faithful = alignment.tempo == 1 and alignment.semitones == 0 and alignment.fidelity >= _MIN_EXCERPT_FIDELITY
    if may_be_unedited and is_faithful and sounds_the_same(query, reference, alignment, whole_file=False):
        return Kind.NEAR_EXACT
    return boundary.kind(alignment.tempo, alignment.semitones, alignment.fidelity)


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
        gaps=tuple((round(start_s, 3), round(end_s, 3)) for start_s, end_s in alignment.gaps_s),
        closeness=_closeness(alignment),
        whole_file=coverage.is_whole,
        fidelity=alignment.fidelity,
        evidence=alignment.evidence,
    )


def _closeness(alignment: Alignment) -> float:
    return round(min(max(alignment.fidelity, 0.0), 1.0), 3)


def _with_heard_gaps(alignment: Alignment, query: Profile, reference: Profile) -> Alignment:
    """Keep the gaps that are worth reporting. A pause that both recordings have is no gap."""

    def is_heard(gap: Span) -> bool:
        in_reference_s = alignment.reference_start_s + np.subtract(gap, alignment.query_start_s) * alignment.tempo
        return max(_Part(query, *gap).audible_s, _Part(reference, *in_reference_s).audible_s) >= _MIN_HEARD_GAP_S

    inside = ((max(a, alignment.query_start_s), min(b, alignment.query_end_s)) for a, b in alignment.gaps_s)
    return replace(alignment, gaps_s=tuple(gap for gap in inside if gap[0] < gap[1] and is_heard(gap)))


def _coverage(query: Profile, reference: Profile, alignments: Iterable[Alignment]) -> Coverage:
    query_spans, reference_spans = _covered_spans(alignments)
    query_missing = _uncovered_frames(query, query_spans)
    reference_missing = _uncovered_frames(reference, reference_spans)
    return Coverage(
        query=1 - float(query_missing.mean()),
        reference=1 - float(reference_missing.mean()),
        missing_s=int(max(query_missing.sum(), reference_missing.sum())) * FRAME_S,
    )


def _covered_spans(alignments: Iterable[Alignment]) -> tuple[list[Span], list[Span]]:
    """Return the spans between the alignments' gaps, in the query and in the reference."""
    query_spans: list[Span] = []
    reference_spans: list[Span] = []
    for alignment in alignments:
        gap_edges_s = [time_s for gap in alignment.gaps_s for time_s in gap]
        query_s = np.array([alignment.query_start_s, *gap_edges_s, alignment.query_end_s])
        reference_s = np.interp(query_s, query_s[[0, -1]], [alignment.reference_start_s, alignment.reference_end_s])
        query_spans += zip(query_s[::2], query_s[1::2], strict=True)
        reference_spans += zip(reference_s[::2], reference_s[1::2], strict=True)
    return query_spans, reference_spans


def _uncovered_frames(profile: Profile, spans: Iterable[Span]) -> NDArray[np.bool_]:
    """Return a flag for each audible frame, which is set if no span covers that frame."""
    times_s = profile.audible_times_s
    is_missing = np.ones(len(times_s), bool)
    for start_s, end_s in spans:
        first, stop = np.searchsorted(times_s, [start_s - SMEAR_S, end_s + SMEAR_S])
        is_missing[first:stop] = False
    return is_missing


def _end_to_end(alignments: Sequence[Alignment], query: Profile, reference: Profile) -> Alignment | None:
    """Return one alignment over all that the files could share, or None unless offset and pitch are constant."""
    offsets_s = [
        (alignment.query_start_s - alignment.reference_start_s, alignment.query_end_s - alignment.reference_end_s)
        for alignment in alignments
    ]
    if np.ptp(offsets_s) > STEADY_OFFSET_S or any(alignment.semitones for alignment in alignments):
        return None
    offset_s = float(np.median(offsets_s))
    if abs(offset_s) <= _PLACING_ERROR_S / math.sqrt(query.duration_s):
        offset_s = 0.0
    return laid_over(query, reference, offset_s, alignments[0].recording, max(each.score for each in alignments))


def laid_over(query: Profile, reference: Profile, offset_s: float, recording: int, score: float) -> Alignment:
    """Return the alignment of all that the two share when the reference starts `offset_s` into the query."""
    start_s, end_s = max(0.0, offset_s), min(query.duration_s, reference.duration_s + offset_s)
    return Alignment(
        recording,
        score=score,
        query_start_s=start_s,
        query_end_s=end_s,
        reference_start_s=start_s - offset_s,
        reference_end_s=end_s - offset_s,
    )


def _supersedes(one: Alignment, other: Alignment) -> bool:
    """Say whether `one` contains `other` in the query and is as sure, which happens once `one` has been extended."""
    return (
        one.query_end_s - one.query_start_s > other.query_end_s - other.query_start_s
        and one.query_start_s <= other.query_start_s
        and other.query_end_s <= one.query_end_s
        and one.score >= min(other.score, SURE_SCORE)
    )


def _extended_to_edges(alignment: Alignment, query: Profile, reference: Profile) -> Alignment:
    """Move each end to where the first of the two files stops, if it overshoots or only silence or noise is left."""
    tempo = alignment.tempo

    def allowed_move_s(query_s: float, reference_s: float, distance_s: float, *, direction: int) -> float:
        move_s = direction * distance_s
        parts = _Part(query, query_s, query_s + move_s), _Part(reference, reference_s, reference_s + move_s * tempo)
        if distance_s < 0 or all(part.audible_s <= SMEAR_S for part in parts) or _is_masked_by_noise(parts):
            return distance_s
        return 0.0

    to_start_s = min(alignment.query_start_s, alignment.reference_start_s / tempo)
    to_end_s = min(query.duration_s - alignment.query_end_s, (reference.duration_s - alignment.reference_end_s) / tempo)
    earlier_s = allowed_move_s(alignment.query_start_s, alignment.reference_start_s, to_start_s, direction=-1)
    later_s = allowed_move_s(alignment.query_end_s, alignment.reference_end_s, to_end_s, direction=1)
    query_end_s = max(0.0, alignment.query_end_s + later_s)
    reference_end_s = max(0.0, alignment.reference_end_s + later_s * tempo)
    return replace(
        alignment,
        query_start_s=min(max(0.0, alignment.query_start_s - earlier_s), query_end_s),
        query_end_s=query_end_s,
        reference_start_s=min(max(0.0, alignment.reference_start_s - earlier_s * tempo), reference_end_s),
        reference_end_s=reference_end_s,
    )


@dataclass(frozen=True)
class _Part:
    """The part of a recording between two times, which may be in either order."""

    profile: Profile
    from_s: float
    to_s: float

    @property
    def audible_s(self) -> float:
        return float(np.ptp(np.searchsorted(self.profile.audible_times_s, [self.from_s, self.to_s])) * FRAME_S)


def _is_masked_by_noise(parts: tuple[_Part, _Part]) -> bool:
    """Say whether both parts lie at an end of their files, and one is a soft, steady noise that masks the other."""
    levels = []
    for part in parts:
        start_s, end_s = sorted((part.from_s, part.to_s))
        power = part.profile.band_power.sum(axis=1)
        shares = power[max(0, int(start_s / FRAME_S)) : int(end_s / FRAME_S) + 1] / power.mean()
        is_short = 0 < len(shares) * FRAME_S < _MAX_MASKED_S
        is_at_an_end = min(start_s, part.profile.duration_s - end_s) <= WHOLE_FILE_MISSING_S
        if not (is_short and is_at_an_end):
            return False
        levels.append(np.quantile(shares, _QUIET_AND_LOUD_QUANTILES))
    # The part with the higher quiet level is the one that may be noise.
    (_, sound_loud), (noise_quiet, noise_loud) = sorted(levels, key=lambda quiet_and_loud: quiet_and_loud[0])
    is_steady = noise_loud < _STEADY_NOISE_RATIO * noise_quiet
    return bool(is_steady and noise_quiet < _MAX_NOISE_POWER_SHARE and sound_loud < _MASKED_RATIO * noise_quiet)
