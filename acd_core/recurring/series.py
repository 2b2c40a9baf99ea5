"""The sketches and descriptors of several files, laid end to end."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from acd_core.audio import Floats, Integers
from acd_core.neural.features import Features
from acd_core.neural.frontend import N_BINS
from acd_core.neural.sketch import ROW_BYTES, Sketch

# A descriptor is stored for every eighth row of a sketch.
WINDOW_ROWS = 8
# This many silent rows lie before and after each file, so that no stage that looks around a row can reach another file.
_PADDING_ROWS = 32 * WINDOW_ROWS


class Series:
    """Descriptor i describes the audio around row i * WINDOW_ROWS of the sketch."""

    def __init__(self, files: Sequence[Features]) -> None:
        lengths = np.array([len(each.sketch) for each in files])
        slots = (lengths // WINDOW_ROWS + 1) * WINDOW_ROWS + _PADDING_ROWS
        # Each file's first row, and the row after its last.
        self.starts: Integers = np.cumsum(slots) - slots + _PADDING_ROWS
        self.stops: Integers = self.starts + lengths
        n_rows = int(slots.sum()) + _PADDING_ROWS
        self.sketch = Sketch(np.zeros((n_rows, ROW_BYTES), np.uint8))
        self.descriptors = np.zeros((n_rows // WINDOW_ROWS, files[0].descriptors.shape[1]), np.int8)
        for start, each in zip(self.starts, files, strict=True):
            self.sketch.packed[start:][: len(each.sketch)] = each.sketch.packed
            self.descriptors[start // WINDOW_ROWS :][: len(each.descriptors)] = each.descriptors
        # Each half of a row is one word, which lets a bit count compare 64 cells at a time.
        self._halves = np.ascontiguousarray(self.sketch.packed.view(np.uint64).T)
        self.is_audible: NDArray[np.bool_] = self._halves.any(axis=0)

    def file_at(self, row: int) -> int:
        """Return the number of the file that holds a row. A row of the padding belongs to the nearest file."""
        return max(0, int(np.searchsorted(self.starts, row + _PADDING_ROWS // 2, side="right")) - 1)

    def agreements(self, rows: Integers, others: Integers) -> Floats:
        """Compare rows with others, in any shapes that broadcast: 1 if all bits agree, and 0 for chance or silence."""
        low, high = (np.bitwise_count(half[rows] ^ half[others]) for half in self._halves)
        agreements: Floats = 1 - (low + high) * np.float32(2 / N_BINS)
        return agreements * (self.is_audible[rows] & self.is_audible[others])
