"""Measures how well a window of a query agrees with a reference along a line, compared with chance.

A window holds items, which are fingerprint codes or frames, depending on the engine. A line maps each item to a frame
of a reference, and the engine says how well the two agree, up to 1. An item's excess is its agreement less what chance
would give. A run is the series of consecutive items along a line that looks most like a copy.

The constants here were set by hand, on the yardstick's seed 2, fold 1 (see docs/measurements/accuracy.md), with no
separate measurement on record for each. The engines' odds are fitted to the evidence that they give, so run
recipes/classical_odds.py again after changing one.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numba import njit

from acd_core.audio import Doubles, Floats, Integers

# The range of tempos that is searched. A wider range takes longer, and gives chance more lines to fit.
MIN_TEMPO = 0.86
MAX_TEMPO = 1.16
# Fewer items than this are too few to tell a copy from chance.
MIN_ITEMS = 12
# Chance is measured against the same stretch of the reference, rotated in time by each of these shares of its length.
# A held note or a steady noise agrees with every rotation, and so has no excess. The shares are multiples of the golden
# ratio, so that few of them can fall on a beat.
_ROTATION_SHARES = 0.04 + 0.92 * (np.arange(1, 17)[:, None] * (math.sqrt(5) - 1) / 2 % 1)
# Neighbouring items agree by chance together, so the variance of chance is measured over blocks of this length.
_BLOCK_S = 0.5
# Fidelity is the excess as a share of the greatest possible excess. A run goes on while its items keep this fidelity.
# A larger value cuts faint copies short, and a smaller one lets a run go on into other sound.
_MIN_FIDELITY = 0.06
# The ends and gaps that are reported lie where the items fall under this share of the run's own fidelity.
_EDGE_SHARE = 0.5
# A gap lasts at least this long. A shorter time would take brief noises for gaps.
_MIN_GAP_S = 1.2
# A candidate is strong if, even before it is fitted, it gains this share of the greatest possible excess. That excess
# is taken to be at least _MIN_STRONG_HEADROOM, so that a line over only a few items is not strong by luck.
_STRONG_SHARE = 0.25
_MIN_STRONG_HEADROOM = 4 * MIN_ITEMS
# Most copies keep their tempo, so another tempo must be this many times as good. A larger ratio hides small real
# changes of tempo, and a smaller one reports changes that are only noise.
_BETTER_TEMPO_RATIO = 1.04
# A line is fitted in steps of tempo that move the ends of its run by whole frames. A short run is treated as if it
# reached this far to each side, or those steps would be too coarse.
_MIN_HALF_RUN_FRAMES = 50


class Line(NamedTuple):
    """A mapping in time: `query_frame` of the window plays `reference_frame`, and the rest follows at `tempo`."""

    recording: int
    query_frame: float
    reference_frame: float
    tempo: float

    def at(self, query_frame: float) -> float:
        """Return the reference frame that is played at `query_frame`."""
        return self.reference_frame + (query_frame - self.query_frame) * self.tempo

    def delayed(self, by_frames: int) -> Line:
        """Return the same line, `by_frames` later in the query."""
        return self._replace(query_frame=self.query_frame + by_frames)


class SearchBudget(NamedTuple):
    """How much work the search of one window may do."""

    # This many proposed lines are measured as they are.
    n_tried: int
    # This many of the best are then fitted, and so is every strong one.
    n_fitted: int
    # Whether more lines are tried for as long as strong ones keep coming, since many references may hold one passage.
    finds_all: bool = False


class Evidence(NamedTuple):
    """The measures of a run that its score is computed from. Fitted weights depend on their order."""

    # The total excess in standard deviations of chance, in items, and as a share of the greatest possible.
    log_z_score: float
    log_total: float
    fidelity: float
    log_duration_s: float
    # The share of the total excess that the best rotation also reaches. It is near 1 if only the beat agrees.
    rotation_share: float
    # The share of the window's overlap with the reference that the run fills.
    filled_share: float
    # This is 1 if the tempo has changed, and otherwise 0.
    is_warped: float


@dataclass(frozen=True)
class Run:
    """The part of a window that seems to copy a reference along a line."""

    line: Line
    # The window's items that the evidence comes from.
    items: slice
    evidence: Evidence
    # The frames of the window at which the copy starts, each gap starts and ends, and the copy ends.
    edges: list[int]


class Window(ABC):
    """Some seconds of a query, ready to be compared with a library. Each engine has its own subclass."""

    # The frame of each item, in rising order.
    frames: Integers
    frame_s: float
    library_s: float
    budget: SearchBudget

    @abstractmethod
    def lines(self) -> Iterable[Line]:
        """Propose lines through the library's recordings, best first, for as long as they are asked for."""

    @abstractmethod
    def n_frames(self, recording: int) -> int:
        """Return a recording's length, or 0 if it has been removed."""

    @abstractmethod
    def agreement(self, recording: int, items: slice, reference_frames: Integers) -> Floats:
        """Return how well each item fits the given frame of a recording, where 1 is a perfect fit.

        `reference_frames` and the result are both shaped (n_lines, n_items).
        """

    @abstractmethod
    def log_odds(self, run: Run) -> float:
        """Return the log odds that the run is a copy, for a query of 4 s against a library of an hour."""


class _Fit(NamedTuple):
    """A line, its best run of items, and by how much the excess of that run beats the minimum fidelity."""

    gain: float
    line: Line
    run: slice


class Candidate:
    """A proposed line, with the agreement that chance gives on the items where the line overlaps its reference."""

    def __init__(self, window: Window, line: Line, items: slice) -> None:
        self.line = line
        self._window = window
        self._items = items
        self._frames = window.frames[items]
        self._last_frame = window.n_frames(line.recording) - 1

        positions = self._positions([line])[0]
        length = positions[-1] - positions[0] + 1
        rotated = self._agreement(positions[0] + (positions - positions[0] + _ROTATION_SHARES * length) % length)
        self._chance = rotated.mean(axis=0)
        self._rotated_excess = rotated - self._chance
        # An item's headroom is the greatest excess that it could have.
        self._headroom = 1 - self._chance

        self.initial_gain = self._best([line]).gain
        self.is_strong = self.initial_gain > _STRONG_SHARE * max(float(self._headroom.sum()), _MIN_STRONG_HEADROOM)

    @classmethod
    def of(cls, window: Window, line: Line) -> Candidate | None:
        """Return the candidate for a line, or None if too few of the window's items fall inside the reference."""
        ends = line.query_frame + (np.array([0, window.n_frames(line.recording)]) - line.reference_frame) / line.tempo
        first, stop = np.searchsorted(window.frames, ends).tolist()
        return cls(window, line, slice(first, stop)) if stop - first >= MIN_ITEMS else None

    def run(self) -> Run | None:
        """Fit the line and measure its best run. Return None if that run is too short or no better than chance."""
        _, line, run = self._fitted()
        excess = self._excess([line])[0]
        frames = self._frames[run]
        total = float(excess[run].sum())
        if len(frames) < MIN_ITEMS or total < 1:
            return None
        block_starts = np.flatnonzero(np.diff(frames * self._window.frame_s // _BLOCK_S, prepend=-1))
        by_chance = np.add.reduceat(self._rotated_excess[:, run], block_starts, axis=1)
        evidence = Evidence(
            log_z_score=math.log(total / math.sqrt(by_chance.var(axis=0).sum() + 1)),
            log_total=math.log(total),
            fidelity=total / float(self._headroom[run].sum()),
            log_duration_s=math.log((frames[-1] - frames[0] + 1) * self._window.frame_s),
            rotation_share=min(float(by_chance.sum(axis=1).max()) / total, 1),
            filled_share=len(frames) / len(self._frames),
            is_warped=float(line.tempo != 1),
        )
        items = slice(self._items.start + run.start, self._items.start + run.stop)
        return Run(line, items, evidence, self._edges(excess, run))

    def _fitted(self) -> _Fit:
        """Search ever finer grids of tempos and offsets around the line, pivoting on the middle of its run."""
        best = self._best([self.line])
        for step in (4, 2, 1):
            line = best.line
            first, last = self._frames[best.run][[0, -1]].tolist()
            middle = (first + last) // 2
            moves = step * np.array([0, -1, 1, -2, 2])
            tempos = (line.tempo + moves / max((last - first) / 2, _MIN_HALF_RUN_FRAMES)).clip(MIN_TEMPO, MAX_TEMPO)
            positions = round(line.at(middle)) + moves // (2 if step > 1 else 1)
            best = self._best(
                [Line(line.recording, middle, at, tempo) for tempo in tempos.tolist() for at in positions.tolist()]
            )
        unchanged = self._best(
            [best.line._replace(reference_frame=best.line.reference_frame + by, tempo=1.0) for by in (0, -1, 1)]
        )
        return unchanged if unchanged.gain * _BETTER_TEMPO_RATIO >= best.gain else best

    def _edges(self, excess: Floats, run: slice) -> list[int]:
        """Return the frames for `Run.edges`."""
        first, stop = run.start, run.stop
        # Items that agree only by chance at the ends lower the fidelity, so it is measured again without them.
        for _ in range(2):
            fidelity = float(excess[first:stop].sum() / self._headroom[first:stop].sum())
            gains = excess - max(_EDGE_SHARE * fidelity, _MIN_FIDELITY) * self._headroom
            _, (first,), (stop,) = _maximum_subarrays(gains[None])
        frames = self._frames[first:stop]
        sums = np.cumsum(np.append(0, gains[first:stop]))
        # A gap may start at any item from which the gains of the next _MIN_GAP_S add up to less than nothing. It ends
        # where the running sum is lowest.
        stops = np.searchsorted(frames, frames + _MIN_GAP_S / self._window.frame_s)
        starts = np.flatnonzero((stops < len(frames)) & (sums[stops] < sums[:-1]) & (gains[first:stop] < 0))
        edges = [int(frames[0])]
        for start in starts.tolist():
            if frames[start] > edges[-1] and (end := start + int(np.argmin(sums[start:-1]))) >= stops[start]:
                edges += frames[[start, end]].tolist()
        return [*edges, int(frames[-1]) + 1]

    def _best(self, lines: list[Line]) -> _Fit:
        gains, firsts, stops = _maximum_subarrays(self._excess(lines) - _MIN_FIDELITY * self._headroom)
        best = int(gains.argmax())
        return _Fit(float(gains[best]), lines[best], slice(int(firsts[best]), int(stops[best])))

    def _excess(self, lines: list[Line]) -> Floats:
        excess: Floats = self._agreement(self._positions(lines)) - self._chance
        return excess

    def _positions(self, lines: list[Line]) -> Doubles:
        """Return the fractional reference frame of each item on each line, shaped (n_lines, n_items)."""
        _, query_frames, reference_frames, tempos = np.array(lines).T[:, :, None]
        positions: Doubles = reference_frames + (self._frames - query_frames) * tempos
        return positions

    def _agreement(self, positions: Doubles) -> Floats:
        nearest_frames = (positions + 0.5).clip(0, self._last_frame).astype(np.int64)
        return self._window.agreement(self.line.recording, self._items, nearest_frames)


@njit(cache=True)
def _maximum_subarrays(gains: Floats) -> tuple[Doubles, Integers, Integers]:
    """Return each row's greatest sum of consecutive values, and where those start and stop (Kadane's algorithm)."""
    totals = np.full(len(gains), -np.inf)
    firsts = np.zeros(len(gains), np.int64)
    stops = np.ones(len(gains), np.int64)
    for row in range(len(gains)):
        total, first = 0.0, 0
        for item in range(gains.shape[1]):
            if total < 0:
                total, first = 0.0, item
            total += gains[row, item]
            if total > totals[row]:
                totals[row] = total
                firsts[row], stops[row] = first, item + 1
    return totals, firsts, stops
