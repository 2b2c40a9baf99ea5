"""The index files that hold most of a library's descriptors. The newest descriptors are searched in memory."""

from __future__ import annotations

import tempfile
from collections.abc import Collection, Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from acd_core.audio import Integers
from acd_core.engine import Index, Storage
from acd_core.neural.exact import Exact
from acd_core.neural.features import to_vectors
from acd_core.neural.neighbours import Segment
from acd_core.neural.store import Store
from acd_core.segments import Segments, Sizes, deal, schema

_TABLE = "neural_segments"
SCHEMA = schema(_TABLE)
# These sizes were set by hand. Descriptors get an index file once there are about 4.7 hours of them, since exact search
# is quicker for fewer.
MIN_SEGMENT_VECTORS = 32_768
# One file holds up to about 1,200 hours, which bounds the time that one build takes.
MAX_SEGMENT_VECTORS = 1 << 23
# At most about this many vectors are converted to floats, or compared with a query, at a time.
_EXACT_VECTORS = 1 << 17


class VectorSegments(Segments[Segment]):
    """The library's descriptors, in files of whichever kind of `Index` the library uses."""

    def __init__(self, storage: Storage, index: Index, store: Store) -> None:
        super().__init__(storage, _TABLE, min_size=MIN_SEGMENT_VECTORS, max_size=MAX_SEGMENT_VECTORS)
        self._index, self._store = index, store

    def sizes(self) -> Sizes:
        return self._store.n_vectors()

    def build(self, sizes: Sizes, path: Path) -> Integers:
        stretches = []
        # The vectors may not fit in memory, so they are passed to the index through a temporary file.
        with tempfile.TemporaryFile(dir=path.parent) as vectors:
            for descriptors, own in map(self._sounding, deal(sizes, _EXACT_VECTORS)):
                vectors.write(to_vectors(descriptors).data)
                stretches.append(own)
            vectors.flush()
            self._index.build(np.memmap(vectors, np.float32, "r").reshape(-1, self._store.n_dimensions), path)
        return np.concatenate(stretches)

    def open(self, path: Path, stretches: Integers) -> Segment:
        return Segment(self._index.open(path, self._store.n_dimensions), stretches)

    def in_memory(self, sizes: Sizes) -> Iterator[Segment]:
        for descriptors, stretches in map(self._sounding, deal(sizes, _EXACT_VECTORS)):
            yield Segment(Exact(descriptors), stretches)

    def _sounding(self, recordings: Collection[int]) -> tuple[NDArray[np.int8], Integers]:
        """Return the descriptors that are not silent, and the stretches that they form."""
        gap, own = np.zeros((1, self._store.n_dimensions), np.int8), list(map(self._store.descriptors, recordings))
        descriptors = np.concatenate([rows for each in own for rows in (each, gap)])
        firsts = np.cumsum([0, *(len(each) + 1 for each in own)])
        heard = descriptors.any(axis=1)
        starts, stops = np.flatnonzero(np.diff(heard, prepend=False)).reshape(-1, 2).T
        owners = np.searchsorted(firsts, starts, side="right") - 1
        return descriptors[heard], np.column_stack(
            [np.array(list(recordings))[owners], starts - firsts[owners], stops - starts]
        )
