"""Finds the stored descriptors nearest to a query's, over any number of segments."""

from __future__ import annotations

from collections.abc import Container, Sequence
from dataclasses import dataclass

import numpy as np

from acd_core.audio import Floats, Integers
from acd_core.engine import Neighbours

# If even the furthest neighbour is this close, the neighbours are all copies of one sound, and may be hiding the
# recordings that were asked for. The search is then repeated with more neighbours, up to MAX_NEIGHBOURS. Both were set
# by hand: a lower cosine or a higher limit repeats more searches in vain.
CROWDED_COSINE = 0.8
MAX_NEIGHBOURS = 4096


@dataclass(frozen=True)
class Hits:
    """One row for each neighbour found: which query vector, which recording and window, and how close."""

    queries: Integers
    recordings: Integers
    windows: Integers
    cosines: Floats


class Segment:
    """One index of vectors, with the recording and window that each vector came from.

    Silent windows are not indexed. Each row of `stretches` gives the recording, first window and length of a series of
    consecutive vectors.
    """

    def __init__(self, neighbours: Neighbours, stretches: Integers) -> None:
        self._neighbours = neighbours
        self.recordings, first_windows, self.lengths = stretches.T
        self._stops = np.cumsum(self.lengths)
        self._rows_to_windows = first_windows + self.lengths - self._stops
        self.size = int(self.lengths.sum())

    def nearest(self, queries: Floats, count: int) -> tuple[Integers, Integers, Floats]:
        """Return the recordings, windows and cosines of up to `count` neighbours, with a row for each query."""
        rows, cosines = self._neighbours.search(queries, min(count, self.size))
        stretches = np.searchsorted(self._stops, rows, side="right")
        return self.recordings[stretches], rows + self._rows_to_windows[stretches], cosines


def search(segments: Sequence[Segment], queries: Floats, count: int, wanted: Container[int]) -> Hits:
    """Return the wanted vectors among each query's `count` nearest. Look further where unwanted ones crowd in."""
    found = [(np.empty(0, int), np.empty(0, int), np.empty(0, int), np.empty(0, np.float32))]
    max_reach = min(MAX_NEIGHBOURS, sum(segment.size for segment in segments))
    asking, reach = np.arange(len(queries)), count
    while len(asking) and max_reach:
        recordings, windows, cosines = _nearest(segments, queries[asking], reach)
        kept = np.fromiter(map(wanted.__contains__, recordings.ravel().tolist()), bool).reshape(cosines.shape)
        again = (cosines[:, -1] > CROWDED_COSINE) & (kept.sum(axis=1) < count // 4) & (reach < max_reach)
        kept &= (kept.cumsum(axis=1) <= count) & (cosines > 0) & ~again[:, None]
        found.append((asking[kept.nonzero()[0]], recordings[kept], windows[kept], cosines[kept]))
        asking, reach = asking[again], reach * 4
    return Hits(*map(np.concatenate, zip(*found, strict=True)))


def _nearest(segments: Sequence[Segment], queries: Floats, count: int) -> tuple[Integers, Integers, Floats]:
    """Work as `Segment.nearest` does, over all the segments, and put each query's nearest first."""
    found = [segment.nearest(queries, count) for segment in segments if segment.size]
    recordings, windows, cosines = map(np.hstack, zip(*found, strict=True))
    best = np.argsort(-cosines, axis=1)[:, :count] + np.arange(0, cosines.size, cosines.shape[1])[:, None]
    return recordings.take(best), windows.take(best), cosines.take(best)
