"""Decides which of one reference's overlapping runs explains each moment of the query."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from acd_core.audio import Doubles
from acd_core.engine import Alignment, extend_tracks
from acd_core.neural.frontend import BINS_PER_SEMITONE, FRAME_S
from acd_core.neural.sketch import ROW_FRAMES, ROW_S
from acd_core.neural.track import Run
from acd_core.odds import EVEN_ODDS_SCORE

Scored = tuple[Run, float]

# Agreement above this share of the main run's is all equally good, or a loop would hop between repeats by luck.
ENOUGH_SHARE = 0.65
# Changing to another run costs as much as this many rows of good agreement.
SWITCH_ROWS = 10
# Within these, the measurement cannot tell a change from none.
STEADY_DRIFT_S = 0.025
STEADY_DRIFT_SHARE = 0.006
STEADY_SEMITONES = 0.11
LOOP_GAP_S, REPEATED_SHARE = 1.0, 0.8
# A partial repeat under the first share of its neighbour's fidelity is told apart, and under the second not at all.
EQUAL_FIDELITY_SHARE, POOR_FIDELITY_SHARE = 0.93, 0.55
# A doubtful run must not borrow the score of a sure one by joining it.
JOINED_SCORE = 0.9
# A stretch this long with under this share of the run's agreement is a gap in it.
MIN_GAP_S, GAP_SHARE = 1.2, 0.25


def resolve(scored: Sequence[Scored]) -> list[Alignment]:
    """Return alignments that do not overlap in the query, from one reference's runs and their scores."""
    believed = [(run, score) for run, score in scored if score >= EVEN_ODDS_SCORE]
    alignments = _join(_without_echoes(_share_out(believed)))
    for run, score in sorted(scored, key=lambda pair: -pair[1]):
        if score < EVEN_ODDS_SCORE:
            doubtful = _alignment(run, score, 0, len(run.frames))
            if not any(_overlap_s(doubtful, other) > 0 for other in alignments):
                alignments.append(doubtful)
    return alignments


def _share_out(scored: Sequence[Scored]) -> list[Alignment]:
    """Find the best path through the runs, where each change of run has a price."""
    if len(scored) <= 1:
        return [_alignment(run, score, 0, len(run.frames)) for run, score in scored]
    runs = [run for run, _ in scored]
    frames = np.arange(min(run.frames[0] for run in runs), max(run.frames[-1] for run in runs) + 1, ROW_FRAMES)
    enough = ENOUGH_SHARE * max(runs, key=lambda run: run.products.sum()).agreement
    # The last column stands for no run at all.
    gains = np.zeros((len(frames), len(runs) + 1))
    prices = np.zeros(len(runs) + 1)
    for n, run in enumerate(runs):
        worth = _worth(run, enough)
        gains[:, n] = np.interp(frames, run.frames, worth, left=-np.inf, right=-np.inf)
        prices[n] = min(SWITCH_ROWS, worth.sum() / 2)

    totals = np.where(prices > 0, -np.inf, 0)
    leaders, entered = np.zeros(len(frames), int), np.zeros(gains.shape, bool)
    for step, gain in enumerate(gains):
        leaders[step] = totals.argmax()
        entering = totals[leaders[step]] - prices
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


def _worth(run: Run, enough: float) -> Doubles:
    """Return about 1 for each row that agrees well enough, and less for the others."""

    # In silence the run's own average stands in, so that a pause does not split it.
    prior = 0.1 * _nearby(run.masses).mean()
    agreement = (_nearby(run.products) + prior * run.agreement) / (_nearby(run.masses) + prior + 1e-9)
    # Among equals, the closer and longer run wins.
    worth: Doubles = np.clip(agreement / enough, 0.1, 1) + 0.02 * agreement + 0.004 * np.log(len(run.frames))
    return worth


def _alignment(run: Run, score: float, start: int, stop: int) -> Alignment:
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
    empty = (_nearby(run.products) <= GAP_SHARE * run.agreement * _nearby(run.masses))[start:stop]
    edges = np.flatnonzero(np.diff(empty, prepend=False, append=False)).reshape(-1, 2) + start
    times_s = run.frames * FRAME_S
    return tuple((float(times_s[a]), float(times_s[b - 1])) for a, b in edges if (b - a) * ROW_S >= MIN_GAP_S)


def _nearby(values: Doubles) -> Doubles:
    return np.convolve(values, np.ones(7))[3:-3]


def _echoes(one: Alignment, main: Alignment, fidelity_share: float) -> bool:
    """Say whether `one` is a looser match of a part of `main`'s passage, as where the music says the same again."""
    return (
        _shared_s(one, main) > REPEATED_SHARE * one.reference_duration_s
        and one.reference_duration_s < REPEATED_SHARE * main.reference_duration_s
        and one.fidelity < fidelity_share * main.fidelity
    )


def _without_echoes(alignments: Sequence[Alignment]) -> list[Alignment]:
    """Drop the poor echoes on either side of each alignment."""
    kept = list(alignments)
    for main in sorted(alignments, key=lambda each: -each.reference_duration_s):
        for way in (-1, 1) if main in kept else ():
            edge = main
            while 0 <= (place := kept.index(main) + way) < len(kept):
                if _overlap_s(kept[place], edge) < -LOOP_GAP_S or not _echoes(kept[place], main, POOR_FIDELITY_SHARE):
                    break
                edge = kept.pop(place)
    return kept


def _join(alignments: Sequence[Alignment]) -> list[Alignment]:
    """Make one alignment of a passage that is played over and over, or that talk has hidden for a while."""
    joined: list[Alignment] = []
    ongoing: list[Alignment] = []
    for piece in alignments:
        ended, ongoing = extend_tracks(ongoing, [piece], _continues)
        joined += ended
    return joined + ongoing


def _continues(new: Alignment, old: Alignment) -> bool:
    if min(old.score, new.score) < JOINED_SCORE:
        return False
    if new.query_start_s - old.query_end_s >= LOOP_GAP_S:
        return new.resumes(old)
    if _echoes(old, new, EQUAL_FIDELITY_SHARE) or _echoes(new, old, EQUAL_FIDELITY_SHARE):
        return False
    shorter_s = min(old.reference_duration_s, new.reference_duration_s)
    return _shared_s(old, new) > REPEATED_SHARE * shorter_s


def _shared_s(one: Alignment, other: Alignment) -> float:
    return min(one.reference_end_s, other.reference_end_s) - max(one.reference_start_s, other.reference_start_s)


def _overlap_s(one: Alignment, other: Alignment) -> float:
    return min(one.query_end_s, other.query_end_s) - max(one.query_start_s, other.query_start_s)
