"""Viterbi beam search for the phone strings of a query that the transducer accepts."""

from __future__ import annotations

from collections.abc import Container, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from acd_core.audio import Floats, Integers
from acd_phones.transducer import Transducer

# These values were set by hand. Scores and costs are in units of one frame's full agreement.
# A frame adds its agreement minus this to a path's score, so a factor gains only while it agrees more than this.
BASELINE_AGREEMENT = 0.5
# A copy can begin anywhere, so a new path may start at any frame, this far behind the best path. A smaller cost fills
# the beam with new paths.
START_COST = 4.0
# Each change of phone costs this much, so that a path cannot gain by hurrying through a song.
PHONE_COST = 0.2
# Paths that fall this far behind the best are dropped. A wider beam survives longer bursts of noise, and is slower.
MAX_BEAM = 12.0
# Where too many paths have made the beam narrower, it widens again by this much at each frame.
_BEAM_GROWTH = 0.2
# Between two prunings, there is room for this many times the number of paths that are kept.
_ROOM_PER_PATH = 8
_HISTOGRAM_BINS = 256

type Records = NDArray[Any]
# A path is a hypothesis of the search. It is on `arc`, and `moved` says whether it got there in this frame. `step` is
# the index of its last step, and `start` is the score with which it left the transducer's start state.
_PATH = np.dtype([("arc", "i4"), ("step", "i4"), ("score", "f4"), ("start", "f4"), ("moved", "?")], align=True)
# A step records that a path entered `arc` at `frame`, having gained `gain` since its start. `before` is the index of
# the path's previous step, or -1.
_STEP = np.dtype([("arc", "i4"), ("frame", "i4"), ("before", "i4"), ("gain", "f4")])


class Factor(NamedTuple):
    """A substring of a song's phones that the query seems to play, and the score that its path gained."""

    recording: int
    gain: float
    phones: Integers
    # The frame of the query at which each phone begins.
    first_frames: Integers


def decode(
    fst: Transducer, recordings: Sequence[int], wanted: Container[int], agreement: Floats, n_paths: int
) -> Iterator[Factor]:
    """Yield each wanted song's best factor, best first, keeping at most `n_paths` paths at each frame.

    `recordings` lists the transducer's songs in order. `agreement` is shaped (n_frames, n_phones).
    """
    allowed = np.fromiter(map(wanted.__contains__, recordings), bool)
    steps = _search(fst, agreement - np.float32(BASELINE_AGREEMENT), allowed, n_paths)
    gains, last_steps = _best_steps(fst, steps, allowed)
    for song in np.argsort(-gains, kind="stable")[: np.count_nonzero(gains)].tolist():
        backtrace = [last_steps[song]]
        while (before := steps["before"][backtrace[-1]]) >= 0:
            backtrace.append(before)
        taken = steps[backtrace[::-1]]
        yield Factor(
            recording=recordings[song],
            gain=gains[song],
            phones=fst.phones[taken["arc"]].astype(np.int64),
            first_frames=taken["frame"].astype(np.int64),
        )


@njit(cache=True)
def _search(fst: Transducer, gains: Floats, allowed: NDArray[np.bool_], n_paths: int) -> Records:
    """Run the beam search, and return every step that survived the pruning of its frame."""
    steps = np.empty(len(gains) * n_paths, _STEP)
    paths = np.empty(_ROOM_PER_PATH * n_paths, _PATH)
    n_steps, n_alive = 0, 0
    # An arc holds at most one path. Its slot is the index of that path plus 1, or 0 if it has none.
    slots = np.zeros(len(fst.phones), np.int32)
    best_score = 0.0
    beam = MAX_BEAM
    for frame in range(len(gains)):
        phone_gains = gains[frame]
        previous = paths[:n_alive].copy()
        start_score = best_score - START_COST

        # Every path may stay on its arc. The floor lies one beam under the best that staying or starting can give.
        floor = start_score + phone_gains.max()
        for n in range(n_alive):
            path = paths[n]
            path.score += phone_gains[fst.phones[path.arc]]
            path.moved = False
            slots[path.arc] = n + 1
            floor = max(floor, path.score)
        floor -= beam

        # Every path may also move to a following arc. In the last round, a new path leaves the start state instead.
        for n in range(len(previous) + 1):
            if n < len(previous):
                state = fst.targets[previous[n].arc]
                step = previous[n].step
                score = previous[n].score - PHONE_COST
                start = previous[n].start
            else:
                state = 0
                step = -1
                score = start = start_score
            for arc in range(fst.arcs[state], fst.arcs[state + 1]):
                new_score = score + phone_gains[fst.phones[arc]]
                if new_score < floor or (slots[arc] and new_score <= paths[slots[arc] - 1].score):
                    continue
                if not slots[arc]:
                    if n_alive == len(paths) or not _leads_to(allowed, fst.songs, fst.outputs, fst.targets[arc]):
                        continue
                    n_alive += 1
                    slots[arc] = n_alive
                path = paths[slots[arc] - 1]
                path.arc = arc
                path.step = step
                path.score = new_score
                path.start = start
                path.moved = True

        if n_alive:
            best_score, floor = _histogram_pruning(paths[:n_alive], n_paths, floor)
        beam = min(MAX_BEAM, best_score - floor + _BEAM_GROWTH)

        # Move the surviving paths to the front, and record a step for each one that has entered a new arc.
        n_unpruned = n_alive
        n_alive = 0
        for n in range(n_unpruned):
            path = paths[n]
            slots[path.arc] = 0
            if path.score >= floor and n_alive < n_paths:
                if path.moved:
                    new = steps[n_steps]
                    new.arc = path.arc
                    new.frame = frame
                    new.before = path.step
                    new.gain = path.score - path.start
                    path.step = n_steps
                    n_steps += 1
                paths[n_alive] = path
                n_alive += 1
    return steps[:n_steps]


@njit(cache=True)
def _histogram_pruning(paths: Records, n_paths: int, floor: float) -> tuple[float, float]:
    """Return the best score, and `floor` raised far enough to leave at most about `n_paths` paths above it."""
    best_score = floor + 1e-3
    for n in range(len(paths)):
        best_score = max(best_score, paths[n].score)
    # The extra bin at the end takes the paths that are under the floor already.
    counts = np.zeros(_HISTOGRAM_BINS + 1, np.int32)
    width = (best_score - floor) / (_HISTOGRAM_BINS - 1)
    for n in range(len(paths)):
        counts[min(int((best_score - paths[n].score) / width), _HISTOGRAM_BINS)] += 1
    n_kept = 0
    for depth in range(_HISTOGRAM_BINS):
        n_kept += counts[depth]
        if n_kept > n_paths:
            return best_score, best_score - max(depth, 1) * width
    return best_score, floor


@njit(cache=True, inline="always")
def _leads_to(allowed: NDArray[np.bool_], songs: Records, outputs: Records, state: int) -> bool:
    """Say whether any allowed song holds the factors that end in `state`."""
    for output in range(outputs[state], outputs[state + 1]):  # noqa: SIM110 (numba cannot compile a generator in `any`)
        if allowed[songs[output]]:
            return True
    return False


@njit(cache=True)
def _best_steps(fst: Transducer, steps: Records, allowed: NDArray[np.bool_]) -> tuple[Floats, Integers]:
    """Return each song's greatest gain, and the index of the step that ends the factor with that gain."""
    gains = np.zeros(len(allowed), np.float32)
    last_steps = np.zeros(len(allowed), np.int64)
    # A state near the start lists most of the songs and is reached many times. Remembering each state's best gain
    # avoids going through those lists again for nothing.
    state_gains = np.zeros(len(fst.arcs), np.float32)
    for n in range(len(steps)):
        state, gain = fst.targets[steps[n].arc], steps[n].gain
        if gain > state_gains[state]:
            state_gains[state] = gain
            for song in fst.songs[fst.outputs[state] : fst.outputs[state + 1]]:
                if allowed[song] and gain > gains[song]:
                    gains[song], last_steps[song] = gain, n
    return gains, last_steps
