"""Viterbi beam search for the phone strings of a query that the transducer accepts."""

from __future__ import annotations

from collections.abc import Container, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from acd_core.audio import Floats, Integers
from acd_phones.transducer import Transducer

# Costs are in frames of full agreement. A path may start afresh at any frame, so that a copy can begin anywhere.
START_COST, PHONE_COST, MAX_BEAM = 4.0, 0.2, 12.0
# Factors are ranked by their agreement above this.
PAR = 0.5

Records = NDArray[Any]
# A path is on an arc, and has just `moved` there or not. It had the score `start` when it left the start state.
_PATH = np.dtype([("arc", "i4"), ("step", "i4"), ("score", "f4"), ("start", "f4"), ("moved", "?")], align=True)
_STEP = np.dtype([("arc", "i4"), ("frame", "i4"), ("before", "i4"), ("gain", "f4")])


class Factor(NamedTuple):
    recording: int
    gain: float
    phones: Integers
    # Where in the query each phone begins.
    first_frames: Integers


def decode(
    fst: Transducer, recordings: Sequence[int], wanted: Container[int], agreement: Floats, n_paths: int
) -> Iterator[Factor]:
    """Yield each wanted song's best factor, best first. `agreement` is shaped (n_frames, n_phones)."""
    allowed = np.fromiter(map(wanted.__contains__, recordings), bool)
    steps = _search(fst, agreement - np.float32(PAR), allowed, n_paths)
    gains, lasts = _best_steps(fst, steps, allowed)
    for song in np.argsort(-gains, kind="stable")[: np.count_nonzero(gains)].tolist():
        path = [lasts[song]]
        while (before := steps["before"][path[-1]]) >= 0:
            path.append(before)
        taken = steps[path[::-1]]
        phones, first_frames = fst.phones[taken["arc"]].astype(np.int64), taken["frame"].astype(np.int64)
        yield Factor(recordings[song], gains[song], phones, first_frames)


@njit(cache=True)
def _search(fst: Transducer, gains: Floats, allowed: NDArray[np.bool_], n_paths: int) -> Records:
    """Return every step onto an arc that stayed in the beam."""
    steps, paths = np.empty(len(gains) * n_paths, _STEP), np.empty(8 * n_paths, _PATH)
    # For each arc, 1 more than its place among `paths`. There is never more than one path on an arc.
    slots = np.zeros(len(fst.phones), np.int32)
    n_steps, n_alive, lead, beam = 0, 0, 0.0, MAX_BEAM
    for frame in range(len(gains)):
        row, before, floor = gains[frame], paths[:n_alive].copy(), lead - START_COST + gains[frame].max()
        for n in range(n_alive):
            path = paths[n]
            path.score, path.moved, slots[path.arc] = path.score + row[fst.phones[path.arc]], False, n + 1
            floor = max(floor, path.score)
        floor -= beam
        for n in range(len(before) + 1):
            # After the paths comes a fresh start.
            state, step, score, start = 0, -1, lead - START_COST, lead - START_COST
            if n < len(before):
                state, step = fst.targets[before[n].arc], before[n].step
                score, start = before[n].score - PHONE_COST, before[n].start
            for arc in range(fst.arcs[state], fst.arcs[state + 1]):
                value = score + row[fst.phones[arc]]
                if value < floor or (slots[arc] and value <= paths[slots[arc] - 1].score):
                    continue
                if not slots[arc]:
                    if n_alive == len(paths) or not _leads_to(allowed, fst.songs, fst.outputs, fst.targets[arc]):
                        continue
                    slots[arc] = n_alive = n_alive + 1
                path = paths[slots[arc] - 1]
                path.arc, path.step, path.score, path.start, path.moved = arc, step, value, start, True
        if n_alive:
            lead, floor = _pruning(paths[:n_alive], n_paths, floor)
        beam, n_heirs, n_alive = min(MAX_BEAM, lead - floor + 0.2), n_alive, 0
        for n in range(n_heirs):
            path, slots[paths[n].arc] = paths[n], 0
            if path.score >= floor and n_alive < n_paths:
                if path.moved:
                    new = steps[n_steps]
                    new.arc, new.frame, new.before, new.gain = path.arc, frame, path.step, path.score - path.start
                    path.step, n_steps = n_steps, n_steps + 1
                paths[n_alive] = path
                n_alive += 1
    return steps[:n_steps]


@njit(cache=True)
def _pruning(paths: Records, n_paths: int, floor: float) -> tuple[float, float]:
    """Return the best score, and the least that leaves at most `n_paths`."""
    lead, n_kept = floor + 1e-3, 0
    for n in range(len(paths)):
        lead = max(lead, paths[n].score)
    counts, width = np.zeros(257, np.int32), (lead - floor) / 255
    for n in range(len(paths)):
        counts[min(int((lead - paths[n].score) / width), 256)] += 1
    for depth in range(256):
        n_kept += counts[depth]
        if n_kept > n_paths:
            return lead, lead - max(depth, 1) * width
    return lead, floor


@njit(cache=True, inline="always")
def _leads_to(allowed: NDArray[np.bool_], songs: Records, outputs: Records, state: int) -> bool:
    for output in range(outputs[state], outputs[state + 1]):  # noqa: SIM110
        if allowed[songs[output]]:
            return True
    return False


@njit(cache=True)
def _best_steps(fst: Transducer, steps: Records, allowed: NDArray[np.bool_]) -> tuple[Floats, Integers]:
    """Return each song's greatest gain, and the step that ends its factor."""
    gains, lasts = np.zeros(len(allowed), np.float32), np.zeros(len(allowed), np.int64)
    # A state near the start has most of the songs, and is reached again and again.
    state_gains = np.zeros(len(fst.arcs), np.float32)
    for n in range(len(steps)):
        state, gain = fst.targets[steps[n].arc], steps[n].gain
        if gain > state_gains[state]:
            state_gains[state] = gain
            for song in fst.songs[fst.outputs[state] : fst.outputs[state + 1]]:
                if allowed[song] and gain > gains[song]:
                    gains[song], lasts[song] = gain, n
    return gains, lasts
