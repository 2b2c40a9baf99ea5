"""Decides which of one reference's overlapping runs explains each moment of the query.

Music repeats itself, so one copy often gives several runs through the same reference. The likely runs are reduced to
one best path, weak matches of repeats are dropped, and the pieces of one copy are joined.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from acd_core.audio import Doubles
from acd_core.engine import Alignment, extend_tracks
from acd_core.neural.frontend import BINS_PER_SEMITONE, FRAME_S
from acd_core.neural.sketch import ROW_FRAMES, ROW_S
from acd_core.neural.track import Run
from acd_core.odds import EVEN_ODDS_SCORE

type Scored = tuple[Run, float]

# All the values in this file were set by hand.
# Any agreement above this share of the main run's counts as equally good. With a larger share, the path through a loop
# would hop between repeats by luck. With a smaller one, it would stay on a repeat that fits only loosely.
ENOUGH_SHARE = 0.65
# Changing to another run costs as much as this many rows of good agreement. A larger cost overlooks short cuts in the
# audio, and a smaller one breaks a copy into fragments.
SWITCH_ROWS = 10
# The path favours length, but a run's ends are known only to within a few rows. So a run is left out beforehand if a
# better one covers all but this many of its rows.
END_ERROR_ROWS = 5
# Changes under these limits are within the error of the measurement, and are reported as none. A tempo counts as
# unchanged if the two lengths differ by less than both the time and the share.
STEADY_DRIFT_S = 0.025
STEADY_DRIFT_SHARE = 0.006
STEADY_SEMITONES = 0.11
# Two alignments are repeats of one passage if they are within LOOP_GAP_S of each other in the query, and share more
# than REPEATED_SHARE of the shorter one's stretch of the reference.
LOOP_GAP_S = 1.0
REPEATED_SHARE = 0.8
# A shorter, weaker match of part of the same passage often appears beside the true one. It is dropped when its
# fidelity is under this share of the longer match's.
POOR_FIDELITY_SHARE = 0.55
# Two alignments are joined only if both reach this score, which is the default threshold. The joined alignment gets the
# higher score, so a lower limit would let a doubtful run be reported as sure. A run that reaches this score also takes
# precedence over a doubtful one that it mostly covers.
JOINED_SCORE = 0.9
# A stretch of at least MIN_GAP_S, with under GAP_SHARE of its run's agreement, is a gap in the run. A shorter time or a
# larger share would take brief noises for gaps.
MIN_GAP_S = 1.2
GAP_SHARE = 0.25


def resolve(scored: Sequence[Scored]) -> list[Alignment]:
    """Return alignments that do not overlap in the query, from one reference's runs and their scores."""
    likely = [(run, score) for run, score in scored if score >= EVEN_ODDS_SCORE]
    alignments = _join(_without_weak_repeats(_best_path(_without_outdone(likely))))
    for run, score in sorted(scored, key=lambda pair: -pair[1]):
        if score < EVEN_ODDS_SCORE:
            doubtful = _alignment(run, score, 0, len(run.frames))
            if not any(_overlap_s(doubtful, other) > 0 for other in alignments):
                alignments.append(doubtful)
    return alignments


def _without_outdone(scored: Sequence[Scored]) -> list[Scored]:
    """Drop the runs that could win a place in the path from a better run, merely by being a little longer."""
    kept: list[Scored] = []
    for each in sorted(scored, key=lambda pair: (pair[1] >= JOINED_SCORE, pair[0].agreement), reverse=True):
        if not any(_outdoes(better, each) for better in kept):
            kept.append(each)
    return kept


def _outdoes(better: Scored, worse: Scored) -> bool:
    (run, score), (other, other_score) = better, worse
    first, last = run.frames[0] - ROW_FRAMES / 2, run.frames[-1] + ROW_FRAMES / 2
    is_covered = (first <= other.frames) & (other.frames <= last)
    if other_score < JOINED_SCORE <= score:
        # A doubtful run must not take the place of one that would be reported.
        return bool(is_covered.mean() > 0.5)
    # The rows that only the other run covers count as no agreement.
    agreement = run.agreement_between(other.frames[0], other.frames[-1]) * is_covered.mean()
    return bool((~is_covered).sum() <= END_ERROR_ROWS and agreement > other.agreement)


def _best_path(scored: Sequence[Scored]) -> list[Alignment]:
    """Give each moment of the query to one run, by a Viterbi search in which every change of run has a cost."""
    if len(scored) <= 1:
        return [_alignment(run, score, 0, len(run.frames)) for run, score in scored]
    runs = [run for run, _ in scored]
    frames = np.arange(min(run.frames[0] for run in runs), max(run.frames[-1] for run in runs) + 1, ROW_FRAMES)
    enough = ENOUGH_SHARE * max(runs, key=lambda run: run.products.sum()).agreement
    # The last column stands for no run at all.
    gains = np.zeros((len(frames), len(runs) + 1))
    switch_costs = np.zeros(len(runs) + 1)
    for n, run in enumerate(runs):
        row_gains = _row_gains(run, enough)
        gains[:, n] = np.interp(frames, run.frames, row_gains, left=-np.inf, right=-np.inf)
        switch_costs[n] = min(SWITCH_ROWS, row_gains.sum() / 2)

    totals = np.where(switch_costs > 0, -np.inf, 0)
    leaders, entered = np.zeros(len(frames), int), np.zeros(gains.shape, bool)
    for step, gain in enumerate(gains):
        leaders[step] = totals.argmax()
        entering = totals[leaders[step]] - switch_costs
        entered[step] = entering > totals
        totals = np.maximum(totals, entering) + gain

    alignments, state, last = [], int(totals.argmax()), len(frames) - 1
    for step in reversed(range(len(frames))):
        if entered[step, state] or step == 0:
            if state < len(runs):
                start, stop = np.searchsorted(
                    runs[state].frames, [frames[step] - ROW_FRAMES + 0.5, frames[last] + ROW_FRAMES - 0.5]
                )
                if stop > start:
                    alignments.append(_alignment(*scored[state], int(start), int(stop)))
            state, last = int(leaders[step]), step - 1
    return alignments[::-1]


def _row_gains(run: Run, enough: float) -> Doubles:
    """Return about 1 for each row that agrees well enough, and less for the others."""
    # Silent rows are given the run's average agreement, so that a pause does not split the run.
    prior = 0.1 * _moving_sum(run.max_products).mean()
    agreement = (_moving_sum(run.products) + prior * run.agreement) / (_moving_sum(run.max_products) + prior + 1e-9)
    # The two small terms break ties in favour of the run that agrees better, and then of the longer run.
    row_gains: Doubles = np.clip(agreement / enough, 0.1, 1) + 0.02 * agreement + 0.004 * np.log(len(run.frames))
    return row_gains


def _alignment(run: Run, score: float, start: int, stop: int) -> Alignment:
    """Return the alignment for the run's rows from `start` to `stop`."""
    first_s, last_s = (float(run.frames[row] * FRAME_S) for row in (start, stop - 1))
    reference_s = (stop - 1 - start) * ROW_S
    tempo = reference_s / (last_s - first_s) if last_s > first_s else 1.0
    if abs(reference_s - (last_s - first_s)) < min(STEADY_DRIFT_S, STEADY_DRIFT_SHARE * reference_s):
        tempo, first_s = 1.0, (first_s + last_s - reference_s) / 2
    semitones = run.pitch_bins(start, stop) / BINS_PER_SEMITONE
    # Each row stands for half a row's time to either side.
    reference_start_s, reference_s = (run.start_row + start - 0.5) * ROW_S, reference_s + ROW_S
    query_start_s = first_s - ROW_S / 2 / tempo
    return Alignment(
        recording=run.seed.candidate.recording,
        score=score,
        query_start_s=query_start_s,
        query_end_s=query_start_s + reference_s / tempo,
        reference_start_s=reference_start_s,
        reference_end_s=reference_start_s + reference_s,
        tempo=tempo,
        semitones=semitones if abs(semitones) > STEADY_SEMITONES else 0.0,
        fidelity=run.fidelity(start, stop),
        gaps_s=_gaps_s(run, start, stop),
        evidence=run.measures,
    )


def _gaps_s(run: Run, start: int, stop: int) -> tuple[tuple[float, float], ...]:
    empty = (_moving_sum(run.products) <= GAP_SHARE * run.agreement * _moving_sum(run.max_products))[start:stop]
    edges = np.flatnonzero(np.diff(empty, prepend=False, append=False)).reshape(-1, 2) + start
    times_s = run.frames * FRAME_S
    return tuple((float(times_s[a]), float(times_s[b - 1])) for a, b in edges if (b - a) * ROW_S >= MIN_GAP_S)


def _moving_sum(values: Doubles) -> Doubles:
    return np.convolve(values, np.ones(7))[3:-3]


def _is_weak_repeat(one: Alignment, main: Alignment) -> bool:
    """Say whether `one` is a shorter, weaker match of part of `main`'s passage, as where the music repeats a phrase."""
    return (
        one.shared_reference_s(main) > REPEATED_SHARE * one.reference_duration_s
        and one.reference_duration_s < REPEATED_SHARE * main.reference_duration_s
        and one.fidelity < POOR_FIDELITY_SHARE * main.fidelity
    )


def _without_weak_repeats(alignments: Sequence[Alignment]) -> list[Alignment]:
    """Drop the much weaker repeats that lie directly before or after each alignment, starting with the longest."""
    kept = list(alignments)
    for main in sorted(alignments, key=lambda each: -each.reference_duration_s):
        for way in (-1, 1) if main in kept else ():
            edge = main
            while 0 <= (place := kept.index(main) + way) < len(kept):
                if _overlap_s(kept[place], edge) < -LOOP_GAP_S or not _is_weak_repeat(kept[place], main):
                    break
                edge = kept.pop(place)
    return kept


def _join(alignments: Sequence[Alignment]) -> list[Alignment]:
    """Make one alignment of a copy that talk has hidden for a while. A passage that is played again stays apart."""
    joined: list[Alignment] = []
    ongoing: list[Alignment] = []
    for piece in alignments:
        ended, ongoing = extend_tracks(ongoing, [piece], _continues)
        joined += ended
    return joined + ongoing


def _continues(new: Alignment, old: Alignment) -> bool:
    return min(old.score, new.score) >= JOINED_SCORE and new.resumes(old)


def _overlap_s(one: Alignment, other: Alignment) -> float:
    """Return how far the two overlap in the query, which is negative if they are apart."""
    return min(one.query_end_s, other.query_end_s) - max(one.query_start_s, other.query_start_s)
