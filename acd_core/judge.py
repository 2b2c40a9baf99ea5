"""Turns one pair's alignments into records: how much is covered, and what kind of copy it is."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from acd_core.engine import Alignment
from acd_core.profile import FRAME_S, SMEAR_S, Profile
from acd_core.records import Kind, Match
from acd_core.sameness import sounds_the_same

Span = tuple[float, float]

WHOLE_FILE_MISSING_S = 1.0
WHOLE_FILE_MISSING_SHARE = 0.02
# A copy with less than this share missing, yet not whole, must not pass for a re-encode.
NEARLY_WHOLE_MISSING_SHARE = 0.1
EASY_TEMPO_OCTAVES = 0.175
EASY_SEMITONES = 2.1
EASY_FIDELITY = 0.4


def judge(query: Profile, reference: Profile, alignments: Sequence[Alignment]) -> list[Match]:
    """Return a record for each alignment, in query order, with the names left empty."""
    if not alignments or not len(query.audible_times_s) or not len(reference.audible_times_s):
        return []
    exact = query.samples_hash == reference.samples_hash
    alignments = [whole(query)] if exact else [_reach_edges(each, query, reference) for each in alignments]
    # Under a low threshold, long shots must not change what is said of a real copy.
    believed = [each for each in alignments if each.score >= 0.5] or alignments
    query_missing = _missing(query, [(each.query_start_s, each.query_end_s) for each in believed])
    reference_missing = _missing(reference, [(each.reference_start_s, each.reference_end_s) for each in believed])
    missing_share = max(query_missing.mean(), reference_missing.mean())
    missing_s = max(query_missing.sum(), reference_missing.sum()) * FRAME_S
    whole_file = bool(missing_s < WHOLE_FILE_MISSING_S and missing_share < WHOLE_FILE_MISSING_SHARE)
    was_cut = len(believed) > 1 or (not whole_file and missing_share < NEARLY_WHOLE_MISSING_SHARE)

    def kind(alignment: Alignment) -> Kind:
        if exact:
            return Kind.EXACT
        if not was_cut and sounds_the_same(query, reference, alignment, whole_file=whole_file):
            return Kind.NEAR_EXACT
        mild = abs(math.log2(alignment.tempo)) <= EASY_TEMPO_OCTAVES and abs(alignment.semitones) <= EASY_SEMITONES
        return Kind.EDITED_EASY if mild and alignment.fidelity >= EASY_FIDELITY else Kind.EDITED_HARD

    return [
        Match(
            query="",
            reference="",
            score=alignment.score,
            kind=kind(alignment),
            query_start=round(alignment.query_start_s, 3),
            query_end=round(alignment.query_end_s, 3),
            reference_start=round(alignment.reference_start_s, 3),
            reference_end=round(alignment.reference_end_s, 3),
            query_coverage=round(1 - float(query_missing.mean()), 4),
            reference_coverage=round(1 - float(reference_missing.mean()), 4),
            tempo=round(alignment.tempo, 4),
            semitones=round(alignment.semitones, 2),
            whole_file=whole_file,
        )
        for alignment in sorted(alignments, key=lambda each: each.query_start_s)
    ]


def whole(profile: Profile, recording: int = 0) -> Alignment:
    """Return the alignment of a recording with itself."""
    return Alignment(recording, 1.0, 0.0, profile.duration_s, 0.0, profile.duration_s)


def _missing(profile: Profile, spans: Iterable[Span]) -> NDArray[np.bool_]:
    """Flag each audible frame that no span covers."""
    times_s = profile.audible_times_s
    missing = np.ones(len(times_s), bool)
    for start_s, end_s in spans:
        missing[slice(*np.searchsorted(times_s, [start_s - SMEAR_S, end_s + SMEAR_S]))] = False
    return missing


def _reach_edges(alignment: Alignment, query: Profile, reference: Profile) -> Alignment:
    """Move each end to the nearer edge of the two files, if it is past it or only silence lies between."""
    a, tempo = alignment, alignment.tempo

    def worth_moving(query_s: float, reference_s: float, by_s: float) -> bool:
        spans = (query, query_s, query_s + by_s), (reference, reference_s, reference_s + by_s * tempo)
        audible_frames = max(np.ptp(np.searchsorted(profile.audible_times_s, ends)) for profile, *ends in spans)
        return bool(audible_frames * FRAME_S <= SMEAR_S)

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
