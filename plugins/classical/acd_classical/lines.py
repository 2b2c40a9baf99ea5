"""Measures how well a window of a query agrees with a reference along a line, against chance."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numba import njit

from acd_core.audio import Doubles, Floats, Integers

MIN_TEMPO, MAX_TEMPO = 0.86, 1.16
MIN_ITEMS = 12
# Chance is what the same stretch of the reference gives when it is turned round by these shares of its length.
# So a held note or a steady noise, which agrees with itself anywhere, proves nothing.
_TURNS = 0.04 + 0.92 * (np.arange(1, 17)[:, None] * (math.sqrt(5) - 1) / 2 % 1)
# Chance agreements further apart than this are taken to be independent.
_BLOCK_S = 0.5
# A run goes on while it keeps this share of what there is to agree on,
_MIN_FIDELITY = 0.06
# and its ends and gaps are where it falls under this share of its own fidelity.
_EDGE_SHARE = 0.5
_MIN_GAP_S = 1.2
# A line that starts with this share of all there is to agree on is looked at, however many are better.
_PLAIN_SHARE = 0.25
# The original speed is believed unless another is this many times as good.
_BETTER_TEMPO = 1.04


class Line(NamedTuple):
    """Frame `query_frame` of the window plays `reference_frame`, and so on at `tempo`."""

    recording: int
    query_frame: float
    reference_frame: float
    tempo: float

    def at(self, query_frame: float) -> float:
        return self.reference_frame + (query_frame - self.query_frame) * self.tempo


class Breadth(NamedTuple):
    """How many lines are tried, and how many of those get a close look beside the plain ones."""

    n_tried: int
    n_fitted: int
    # Whether more are tried for as long as plain ones keep coming.
    finds_all: bool


class Evidence(NamedTuple):
    # Of the agreement beyond chance: in chance's standard deviations, in items, and as a share of the most possible.
    log_standing: float
    log_total: float
    fidelity: float
    log_duration_s: float
    # How much of that the best of the turned references gets. A beat alone gets nearly all.
    rival_share: float
    # How much of the overlap with the reference the run fills.
    filled_share: float
    is_warped: float


@dataclass(frozen=True)
class Run:
    line: Line
    # The window's items that the evidence comes from.
    items: slice
    evidence: Evidence
    # Frames of the window: the start, both ends of each gap, and the end.
    edges: list[int]


class Window(ABC):
    """Some seconds of a query, as items at the rising `frames`."""

    frames: Integers
    frame_s: float
    library_s: float
    breadth: Breadth

    @abstractmethod
    def lines(self) -> Iterable[Line]:
        """Propose places in the library, best first, for as long as they are asked for."""

    @abstractmethod
    def n_frames(self, recording: int) -> int:
        """Return a recording's length, or 0 if it has been removed."""

    @abstractmethod
    def agreement(self, recording: int, items: slice, reference_frames: Integers) -> Floats:
        """Say how well each item fits a recording's frames, shaped (n_lines, n_items). The best is 1."""

    @abstractmethod
    def log_odds(self, run: Run) -> float:
        """Return the odds that the run is a copy, in a query of 4 s against a library of an hour."""


class Trial:
    """A line that overlaps its reference, with what chance gives there."""

    def __init__(self, window: Window, line: Line, items: slice) -> None:
        self._window, self.line, self._items, self._frames = window, line, items, window.frames[items]
        self._last_frame = window.n_frames(line.recording) - 1
        places = self._places([line])[0]
        length = places[-1] - places[0] + 1
        turned = self._agreement(places[0] + (places - places[0] + _TURNS * length) % length)
        self._chance = turned.mean(axis=0)
        self._turned, self._room = turned - self._chance, 1 - self._chance
        self.promise = self._best([line])[0]
        self.is_plain = self.promise > _PLAIN_SHARE * max(float(self._room.sum()), 4 * MIN_ITEMS)

    @classmethod
    def of(cls, window: Window, line: Line) -> Trial | None:
        ends = line.query_frame + (np.array([0, window.n_frames(line.recording)]) - line.reference_frame) / line.tempo
        first, stop = np.searchsorted(window.frames, ends).tolist()
        return cls(window, line, slice(first, stop)) if stop - first >= MIN_ITEMS else None

    def run(self) -> Run | None:
        line, run = self._fitted()
        excess = self._excess([line])[0]
        frames, total = self._frames[run], float(excess[run].sum())
        if len(frames) < MIN_ITEMS or total < 1:
            return None
        blocks = np.flatnonzero(np.diff(frames * self._window.frame_s // _BLOCK_S, prepend=-1))
        by_chance = np.add.reduceat(self._turned[:, run], blocks, axis=1)
        fidelity = total / float(self._room[run].sum())
        evidence = Evidence(
            log_standing=math.log(total / math.sqrt(by_chance.var(axis=0).sum() + 1)),
            log_total=math.log(total),
            fidelity=fidelity,
            log_duration_s=math.log((frames[-1] - frames[0] + 1) * self._window.frame_s),
            rival_share=min(float(by_chance.sum(axis=1).max()) / total, 1),
            filled_share=len(frames) / len(self._frames),
            is_warped=float(line.tempo != 1),
        )
        edges = self._edges(excess, run)
        return Run(line, slice(self._items.start + run.start, self._items.start + run.stop), evidence, edges)

    def _fitted(self) -> tuple[Line, slice]:
        """Climb to the best line nearby, turning it about the middle of its run."""
        total, line, run = self._best([self.line])
        for step in (4, 2, 1):
            first, last = self._frames[run][[0, -1]].tolist()
            middle, moves = (first + last) // 2, step * np.array([0, -1, 1, -2, 2])
            tempos = (line.tempo + moves / max((last - first) / 2, 50)).clip(MIN_TEMPO, MAX_TEMPO).tolist()
            places = (round(line.at(middle)) + moves // (2 if step > 1 else 1)).tolist()
            total, line, run = self._best(
                [Line(line.recording, middle, at, tempo) for tempo in tempos for at in places]
            )
        plain = self._best([line._replace(reference_frame=line.reference_frame + by, tempo=1.0) for by in (0, -1, 1)])
        return plain[1:] if plain[0] * _BETTER_TEMPO >= total else (line, run)

    def _edges(self, excess: Floats, run: slice) -> list[int]:
        first, stop = run.start, run.stop
        # Chance at the ends lowers the run's fidelity, so that is taken again without them.
        for _ in range(2):
            fidelity = excess[first:stop].sum() / self._room[first:stop].sum()
            gains = excess - max(_EDGE_SHARE * fidelity, _MIN_FIDELITY) * self._room
            _, (first,), (stop,) = _best_runs(gains[None])
        frames, sums = self._frames[first:stop], np.cumsum(np.append(0, gains[first:stop]))
        # A gap is any stretch long enough in which the items, taken together, lose.
        stops = np.searchsorted(frames, frames + _MIN_GAP_S / self._window.frame_s)
        starts = np.flatnonzero((stops < len(frames)) & (sums[stops] < sums[:-1]) & (gains[first:stop] < 0))
        edges = [int(frames[0])]
        for start in starts.tolist():
            if frames[start] > edges[-1] and (end := start + int(np.argmin(sums[start:-1]))) >= stops[start]:
                edges += frames[[start, end]].tolist()
        return [*edges, int(frames[-1]) + 1]

    def _best(self, lines: list[Line]) -> tuple[float, Line, slice]:
        totals, firsts, stops = _best_runs(self._excess(lines) - _MIN_FIDELITY * self._room)
        best = int(totals.argmax())
        return float(totals[best]), lines[best], slice(int(firsts[best]), int(stops[best]))

    def _excess(self, lines: list[Line]) -> Floats:
        excess: Floats = self._agreement(self._places(lines)) - self._chance
        return excess

    def _places(self, lines: list[Line]) -> Doubles:
        _, query_frames, reference_frames, tempos = np.array(lines).T[:, :, None]
        places: Doubles = reference_frames + (self._frames - query_frames) * tempos
        return places

    def _agreement(self, places: Doubles) -> Floats:
        frames = (places + 0.5).clip(0, self._last_frame).astype(np.int64)
        return self._window.agreement(self.line.recording, self._items, frames)


@njit(cache=True)
def _best_runs(gains: Floats) -> tuple[Doubles, Integers, Integers]:
    """Return the greatest sum of neighbours in each row, and its first and stop."""
    totals, firsts, stops = np.full(len(gains), -np.inf), np.zeros(len(gains), np.int64), np.ones(len(gains), np.int64)
    for row in range(len(gains)):
        total, first = 0.0, 0
        for item in range(gains.shape[1]):
            if total < 0:
                total, first = 0.0, item
            total += gains[row, item]
            if total > totals[row]:
                totals[row], firsts[row], stops[row] = total, first, item + 1
    return totals, firsts, stops
