"""Finds the pairs of moments in a series that sound alike. Each is a place from which to follow a repeat."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from acd_core.audio import Integers
from acd_core.engine import Neighbours
from acd_core.neural.exact import Exact
from acd_core.neural.features import to_vectors
from acd_core.neural.segments import MIN_SEGMENT_VECTORS
from acd_core.plugins import DEFAULT_INDEX, installed_plugins
from acd_core.recurring.series import WINDOW_ROWS, Series
from acd_core.tally import Tally

# The values in this file were set by hand, on the tuning series of benchmarks/repeats.py.
# The shortest wanted segment holds at least this many of the moments that are looked up. They are at most 2 s apart.
_LOOKUPS_PER_SEGMENT, _MAX_STRIDE_WINDOWS = 3, 4
# A moment's neighbours include itself and the moments beside it. It keeps the best few, however often it recurs, which
# keeps the cost linear.
_N_NEIGHBOURS, _N_KEPT = 8, 2
# The sketches are compared over these rows around the two moments, which is 3 s, and at each of these shifts.
_CHECKED_ROWS = np.arange(-24, 24)
_SHIFTS = np.arange(-5, 6)
_MIN_AGREEMENT = 0.25
# This many moments are looked up at a time. The number affects only speed and memory.
_BATCH = 256


class Seeds(NamedTuple):
    """Each of the `rows`, which are in order, is heard again `lags` later. A pair is listed from both of its sides."""

    rows: Integers
    lags: Integers

    def between(self, start: int, stop: int) -> list[tuple[int, int]]:
        first, last = np.searchsorted(self.rows, [start, stop])
        return list(zip(self.rows[first:last].tolist(), self.lags[first:last].tolist(), strict=True))


def find_seeds(series: Series, min_rows: int, tally: Tally) -> Seeds:
    """Return the seeds whose two moments are at least `min_rows` apart."""
    windows = np.flatnonzero(series.descriptors.any(axis=1))
    stride = min(max(min_rows // WINDOW_ROWS // _LOOKUPS_PER_SEGMENT, 1), _MAX_STRIDE_WINDOWS)
    batches = [windows[start::stride][:_BATCH] for start in range(0, len(windows), stride * _BATCH)]
    found = [np.empty((2, 0), int)]
    with _searchable(series.descriptors[windows]) as neighbours:
        for batch in tally.track(batches, "Searching", len(batches)):
            places, _ = neighbours.search(to_vectors(series.descriptors[batch]), min(_N_NEIGHBOURS, len(windows)))
            found.append(_checked(series, batch * WINDOW_ROWS, windows[places] * WINDOW_ROWS, min_rows))
    rows, lags = np.hstack(found)
    rows, lags = np.concatenate([rows, rows + lags]), np.concatenate([lags, -lags])
    order = np.argsort(rows, kind="stable")
    return Seeds(rows[order], lags[order])


@contextmanager
def _searchable(descriptors: NDArray[np.int8]) -> Iterator[Neighbours]:
    if len(descriptors) < MIN_SEGMENT_VECTORS:
        yield Exact(descriptors)
        return
    index = installed_plugins().hook.acd_index(name=DEFAULT_INDEX)
    with tempfile.TemporaryDirectory(prefix="acd-") as folder:
        index.build(to_vectors(descriptors), Path(folder, "index"))
        yield index.open(Path(folder, "index"), descriptors.shape[1])


def _checked(series: Series, rows: Integers, neighbours: Integers, min_rows: int) -> Integers:
    """Return the rows and the exact lags of the best pairs. `neighbours` has a line of rows for each of the `rows`."""
    own = rows[:, None, None, None] + _CHECKED_ROWS
    others = neighbours[:, :, None, None] + _SHIFTS[:, None] + _CHECKED_ROWS
    # The shape is (n_rows, n_neighbours, n_shifts).
    agreements = series.agreements(own, others).mean(axis=3)
    lags = neighbours - rows[:, None] + _SHIFTS[agreements.argmax(axis=2)]
    best = agreements.max(axis=2) * (np.abs(lags) >= min_rows)
    is_kept = (np.argsort(np.argsort(-best)) < _N_KEPT) & (best >= _MIN_AGREEMENT)
    return np.stack([rows[np.nonzero(is_kept)[0]], lags[is_kept]])
