"""An inverted file of product-quantised vectors. Its cosines are rough, and the engine works them out again."""

from __future__ import annotations

import math
from dataclasses import dataclass
from pathlib import Path

import faiss
import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]

# Four bits for each pair of dimensions, which faiss scans with SIMD table lookups.
DIMENSIONS_PER_CODE = 2
LISTS_PER_ROOT_SIZE = 1.5
TRAINING_VECTORS_PER_LIST = 40
# One list is probed for each neighbour that is asked for, up to this.
MAX_PROBED_LISTS = 128
_ADDED_AT_ONCE = 1 << 16


class Faiss:
    def build(self, vectors: Floats, path: Path) -> None:
        n_vectors, n_dimensions = vectors.shape
        n_lists = max(1, min(round(LISTS_PER_ROOT_SIZE * math.sqrt(n_vectors)), n_vectors // TRAINING_VECTORS_PER_LIST))
        layout = f"IVF{n_lists},PQ{n_dimensions // DIMENSIONS_PER_CODE}x4fs"
        index = faiss.index_factory(n_dimensions, layout, faiss.METRIC_INNER_PRODUCT)
        index.pq.cp.min_points_per_centroid = 1
        # At least as many as a code has values, even if they repeat.
        index.train(vectors[np.linspace(0, n_vectors - 1, n_lists * TRAINING_VECTORS_PER_LIST).astype(int)])
        for start in range(0, n_vectors, _ADDED_AT_ONCE):
            index.add(vectors[start : start + _ADDED_AT_ONCE])
        with path.open("wb") as file:
            faiss.write_index(index, faiss.PyCallbackIOWriter(file.write))

    def open(self, path: Path, n_dimensions: int) -> FaissNeighbours:
        with path.open("rb") as file:
            index = faiss.read_index(faiss.PyCallbackIOReader(file.read))
        return FaissNeighbours(index)


@dataclass(frozen=True)
class FaissNeighbours:
    index: faiss.IndexIVF

    def search(self, queries: Floats, count: int) -> tuple[NDArray[np.int64], Floats]:
        # Queries are shared out among processes already.
        faiss.omp_set_num_threads(1)
        self.index.nprobe = min(count, MAX_PROBED_LISTS)
        cosines, rows = self.index.search(queries, count)
        return np.maximum(rows, 0), np.where(rows < 0, np.float32(-1), cosines)
