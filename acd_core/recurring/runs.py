"""Follows two places of a series for as long as their sketches agree."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from acd_core.audio import Floats, Integers
from acd_core.recurring.series import Series

# A first row, and the row after the last.
type Rows = tuple[int, int]

# The values in this file were set by hand, on the tuning series of benchmarks/repeats.py. A row is 64 ms.
# A row counts in favour of a repeat from this agreement up. Music that is 10 dB under a voice usually keeps more.
_BREAK_EVEN = 0.07
# A run ends where its total gain has dropped as far as it does in 3 s of other sound. That is the X-drop rule.
_MAX_DROP = 47 * _BREAK_EVEN
# The rows are compared 8 s at a time. Two recordings' clocks may drift apart, so each step may move the lag by a row,
# if that raises the agreement by this much.
_STEP_ROWS, _MIN_GAIN_OF_SHIFT = 128, 0.08
_SHIFTS = np.array([0, -1, 1])
# The break-even point is too low to place the edge of a clear repeat. So the edge is moved by up to this many rows, to
# where the agreement falls to this share of what it is just inside.
_EDGE_ROWS, _EDGE_SHARE = 24, 0.5
# From this agreement up, there is little other sound, and an edge means that the audio really ends there.
CLEAR_AGREEMENT = 0.4
# A faint airing is taken to reach its segment's edge unless stopping short gains this much.
_WHOLE_AIRING_GAIN = 2.5


@dataclass(frozen=True, eq=False)
class Run:
    """The rows from `start` on, each of which is heard again so many `lags` later, with so much agreement."""

    start: int
    lags: Integers
    agreements: Floats
    # Whether either of the two rows has any sound.
    is_heard: NDArray[np.bool_]

    def __len__(self) -> int:
        return len(self.lags)

    @property
    def stop(self) -> int:
        return self.start + len(self)

    @property
    def other_span(self) -> Rows:
        """The rows where the run is heard again."""
        return self.start + int(self.lags[0]), self.stop + int(self.lags[-1])

    @property
    def agreement(self) -> float:
        return float(self.agreements.sum()) / max(int(self.is_heard.sum()), 1)

    @property
    def significance(self) -> float:
        """The total agreement, scaled so that what chance gives does not depend on the length."""
        return self.agreement * math.sqrt(self.is_heard.sum())

    def part(self, first: int, stop: int) -> Run:
        """Return some of the rows, which are counted from the run's start."""
        return Run(self.start + first, self.lags[first:stop], self.agreements[first:stop], self.is_heard[first:stop])

    def reversed(self) -> Run:
        return Run(self.start, self.lags[::-1], self.agreements[::-1], self.is_heard[::-1])

    def gains(self, break_even: float = _BREAK_EVEN) -> Floats:
        """Return each row's evidence for a repeat. Silence on both sides is none either way."""
        return self.agreements - self.is_heard.astype(np.float32) * np.float32(break_even)

    def agreement_before(self, stop: int) -> float:
        """Return the agreement just inside an edge, without the rows that may be beyond its true place."""
        return self.part(max(0, stop - 2 * _EDGE_ROWS), max(1, stop - _EDGE_ROWS // 2)).agreement


class Follower:
    """Follows runs through the rows that no segment has claimed yet."""

    def __init__(self, series: Series) -> None:
        self._series = series
        self._is_free = np.zeros(len(series.is_audible), bool)
        for start, stop in zip(series.starts, series.stops, strict=True):
            self._is_free[start:stop] = True

    def claim(self, start: int, stop: int) -> None:
        self._is_free[start:stop] = False

    def are_free(self, row: int, lag: int) -> bool:
        return 0 <= row + lag < len(self._is_free) and bool(self._is_free[row] and self._is_free[row + lag])

    def follow(self, row: int, lag: int) -> Run:
        """Return the run through a seed, which must be free. It may be empty."""
        traced = self._trace(row, lag, None)
        gains, middle = traced.gains(), row - traced.start
        stop = _sharpened(traced, middle + _rows_before_drop(gains[middle:]))
        n_to_end = _sharpened(traced.reversed(), len(traced) - middle + _rows_before_drop(gains[:middle][::-1]))
        return traced.part(min(len(traced) - n_to_end, stop), stop)

    def fit(self, row: int, lag: int, span: Rows) -> Run:
        """Return as much of a segment's `span` as is heard again at a seed, which must be free and lie in the span."""
        traced = self._trace(row, lag, span)
        totals = np.append(0, np.cumsum(traced.gains()))
        if traced.agreement < CLEAR_AGREEMENT:
            totals[[0, -1]] += -_WHOLE_AIRING_GAIN, _WHOLE_AIRING_GAIN
        stop = int((totals - np.minimum.accumulate(totals)).argmax())
        first = int(totals[: stop + 1].argmin())
        # The best span may cross a long stretch of other sound, as between two adverts that keep their slots.
        middle = min(max(row - traced.start, first), stop)
        gains = traced.gains(min(_BREAK_EVEN, traced.part(first, stop).agreement / 3))
        first = middle - _rows_before_hole(gains[first:middle][::-1])
        stop = middle + _rows_before_hole(gains[middle:stop])
        if stop < len(traced):
            stop = _sharpened(traced, stop)
        if first > 0:
            first = len(traced) - _sharpened(traced.reversed(), len(traced) - first)
        return traced.part(min(first, stop), stop)

    def _trace(self, row: int, lag: int, span: Rows | None) -> Run:
        """Compare the free rows to both sides of a seed: all of `span`, or else until the two places have parted."""
        n_back, n_ahead = (row - span[0], span[1] - row) if span else (None, None)
        before = self._walk(row - 1, lag, -1, n_back)[::-1]
        lags = np.concatenate([before, self._walk(row, lag, 1, n_ahead)])
        start = row - len(before)
        return Run(start, lags, *self._compared(start + np.arange(len(lags)), lags))

    def _walk(self, row: int, lag: int, direction: int, n_rows: int | None) -> Integers:
        """Return the lag of each row from `row` on, in the order in which they are met."""
        steps: list[Integers] = []
        drop = 0.0
        while drop < _MAX_DROP or n_rows is not None:
            n_left = _STEP_ROWS if n_rows is None else min(_STEP_ROWS, n_rows - _STEP_ROWS * len(steps))
            rows = row + direction * np.arange(n_left)
            rows = rows[np.logical_and.accumulate(self._is_free[rows] & self._is_free[rows + lag])]
            sums = self._series.agreements(rows, rows + lag + _SHIFTS[:, None]).sum(axis=1)
            lag += int(_SHIFTS[np.argmax(sums - _MIN_GAIN_OF_SHIFT * _STEP_ROWS * np.abs(_SHIFTS))])
            steps.append(np.full(len(rows), lag))
            if len(rows) < _STEP_ROWS:
                break
            totals = np.cumsum(Run(row, steps[-1], *self._compared(rows, steps[-1])).gains()) - drop
            drop = float(max(0, totals.max()) - totals[-1])
            row += direction * _STEP_ROWS
        return np.concatenate(steps)

    def _compared(self, rows: Integers, lags: Integers) -> tuple[Floats, NDArray[np.bool_]]:
        is_heard = self._series.is_audible[rows] | self._series.is_audible[rows + lags]
        return self._series.agreements(rows, rows + lags), is_heard


def _rows_before_hole(gains: Floats) -> int:
    """Return the number of all the gains, unless there is too deep a drop among them."""
    totals = np.append(0, np.cumsum(gains))
    has_hole = (np.maximum.accumulate(totals) - totals >= _MAX_DROP).any()
    return _rows_before_drop(gains) if has_hole else len(gains)


def _rows_before_drop(gains: Floats) -> int:
    """Return how many of the first gains have the greatest sum, without crossing too deep a drop."""
    totals = np.append(0, np.cumsum(gains))
    is_reached = np.logical_and.accumulate(np.maximum.accumulate(totals) - totals < _MAX_DROP)
    return int(totals[is_reached].argmax())


def _sharpened(traced: Run, stop: int) -> int:
    """Return the exact end of a run that ends near `stop`."""
    first = max(0, stop - _EDGE_ROWS)
    break_even = max(_BREAK_EVEN, _EDGE_SHARE * traced.agreement_before(stop))
    return first + int(np.append(0, np.cumsum(traced.part(first, stop).gains(break_even))).argmax())
