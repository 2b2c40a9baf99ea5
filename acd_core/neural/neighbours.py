"""Finds the stored descriptors nearest to a query's, over any number of segments."""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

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

    def search(self, queries: Floats, count: int, wanted: Container[int]) -> Iterator[NDArray[np.float64]]:
        """Yield rows of (query, recording, window, cosine). Ask for more neighbours where unwanted ones crowd in."""
        asking, reach = np.arange(len(queries)), count
        while len(asking) and self.size:
            reach = min(reach, self.size)
            rows, cosines = self._neighbours.search(queries[asking], reach)
            stretches = np.searchsorted(self._stops, rows, side="right")
            recordings, windows = self.recordings[stretches], rows + self._rows_to_windows[stretches]
            kept = np.fromiter(map(wanted.__contains__, recordings.ravel().tolist()), bool).reshape(rows.shape)
            again = (cosines.min(axis=1) > CROWDED_COSINE) & (kept.sum(axis=1) < count // 4)
            again &= reach < min(MAX_NEIGHBOURS, self.size)
            kept &= (cosines > 0) & ~again[:, None]
            yield np.column_stack([asking[np.nonzero(kept)[0]], recordings[kept], windows[kept], cosines[kept]])
            asking, reach = asking[again], reach * 4


def search(segments: Iterable[Segment], queries: Floats, count: int, wanted: Container[int]) -> Hits:
    """Return the `count` nearest wanted vectors of each query, over all the segments."""
    found = np.concatenate(
        [np.empty((0, 4)), *(rows for each in segments for rows in each.search(queries, count, wanted))]
    )
    found = found[np.argsort(4 * found[:, 0] - found[:, 3], kind="stable")]
    found = found[np.arange(len(found)) - np.searchsorted(found[:, 0], found[:, 0]) < count]
    askers, recordings, windows = found[:, :3].astype(np.int64).T
    return Hits(askers, recordings, windows, found[:, 3].astype(np.float32))
