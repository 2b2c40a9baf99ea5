"""Tells a segment that is played again from music that repeats itself, as a chorus or a loop does.

The question arises only if all the airings lie close together in one file. Music then shows itself by repeats that
are not quite the same, that follow each other many times over, or that resemble the sound around them.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from acd_core.neural.sketch import ROW_S
from acd_core.recurring.runs import CLEAR_AGREEMENT, Rows, Run
from acd_core.recurring.series import Series

# The values in this file were set by hand, on the tuning series of benchmarks/repeats.py.
# Two airings may be in one piece of music if less than this lies between them.
_SAME_PIECE_ROWS = round(360 / ROW_S)
# Agreement is judged over stretches of 3 s.
_STRETCH_ROWS = 48
# Two airings follow each other directly if less than this lies between them.
_ADJOINING_ROWS = round(2 / ROW_S)
# An advert may be played so many times running, if it is no longer than this.
_MAX_TIMES_RUNNING, _LONGEST_ADVERT_ROWS = 3, round(61 / ROW_S)
# Airings that adjoin, or that start less than this far apart, must all agree as well as plain copies do.
_CROWDED_ROWS, _PLAIN_COPY_AGREEMENT = round(45 / ROW_S), 0.5
# So many stretches of the segment are compared with the minute around it. Other sound stays under this agreement.
_N_STRETCHES, _AROUND_ROWS, _MIN_RESEMBLANCE = 12, round(60 / ROW_S), 0.22


class MusicFilter:
    """Remembers where it has met music, since one piece gives many repeats."""

    def __init__(self, series: Series) -> None:
        self._series = series
        self._is_music = np.zeros(len(series.sketch), bool)

    def may_hold(self, run: Run) -> bool:
        """Say whether the two sides of a run are near enough to lie in one piece of music."""
        return len(run) > 0 and self._are_close(sorted([(run.start, run.stop), run.other_span]))

    def is_known(self, run: Run) -> bool:
        """Say whether a run lies within music that has been recognised already."""
        spans = (run.start, run.stop), run.other_span
        return self.may_hold(run) and any(self._is_music[slice(*span)].mean() > 0.5 for span in spans)

    def recognises(self, spans: Sequence[Rows], runs: Sequence[Run]) -> bool:
        """Say whether the airings at `spans`, which are in order, are music's own repeats. The best run comes first."""
        if not self._are_close(spans):
            return False
        if is_music := _varies(runs[0]) or self._loops(spans, runs) or self._resembles_surroundings(spans, runs[0]):
            self._is_music[spans[0][0] : spans[-1][1]] = True
        return is_music

    def _are_close(self, spans: Sequence[Rows]) -> bool:
        is_one_file = self._series.file_at(spans[0][0]) == self._series.file_at(spans[-1][0])
        return is_one_file and all(start - stop < _SAME_PIECE_ROWS for (_, stop), (start, _) in pairwise(spans))

    def _loops(self, spans: Sequence[Rows], runs: Sequence[Run]) -> bool:
        """Say whether airings crowd each other in a way that those of an advert or a jingle would not."""
        n_adjoining = sum(start - stop < _ADJOINING_ROWS for (_, stop), (start, _) in pairwise(spans))
        is_advert = n_adjoining < _MAX_TIMES_RUNNING and len(runs[0]) <= _LONGEST_ADVERT_ROWS
        if n_adjoining and (not is_advert or self._is_periodic(runs[0])):
            return True
        is_crowded = n_adjoining > 0 or (len(spans) > 2 and (spans[-1][0] - spans[0][0]) / len(runs) < _CROWDED_ROWS)
        return is_crowded and any(run.agreement < _PLAIN_COPY_AGREEMENT for run in runs)

    def _is_periodic(self, run: Run) -> bool:
        """Say whether a segment is itself a briefer sound that is played over and over."""
        rows = np.arange(run.start, run.stop)
        lags = range(_ADJOINING_ROWS // 2, len(run) // 2 + _ADJOINING_ROWS // 2)
        return any(self._series.agreements(rows[:-lag], rows[lag:]).mean() >= _PLAIN_COPY_AGREEMENT for lag in lags)

    def _resembles_surroundings(self, spans: Sequence[Rows], run: Run) -> bool:
        series, length = self._series, min(_STRETCH_ROWS, len(run))
        file = series.file_at(run.start)
        is_around = np.zeros(len(series.sketch), bool)
        for start, stop in spans:
            is_around[max(start - _AROUND_ROWS, series.starts[file]) : min(stop + _AROUND_ROWS, series.stops[file])] = (
                True
            )
        for span in spans:
            is_around[slice(*span)] = False
        if len(rows := np.flatnonzero(is_around)) < length:
            return False
        around = sliding_window_view(rows, length)
        starts = np.linspace(run.start, run.stop - length, _N_STRETCHES, dtype=int)
        return any(
            series.agreements(start + np.arange(length), around).mean(axis=1).max() >= _MIN_RESEMBLANCE
            for start in starts
        )


def _varies(run: Run) -> bool:
    """Say whether some stretch of a run is not clearly the same audio."""
    ones = np.ones(min(_STRETCH_ROWS, len(run)))
    return bool((np.convolve(run.gains(CLEAR_AGREEMENT), ones, "valid") < 0).any())
