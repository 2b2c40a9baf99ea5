"""An inverted file of product-quantised vectors. Its cosines are rough, and the engine works them out again."""

from __future__ import annotations

import math
from dataclasses import dataclass
from pathlib import Path

import faiss
import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]

# A byte each. Four-bit codes scan faster, but faiss cannot map them, so each worker would hold its own copy.
DIMENSIONS_PER_CODE = 4
LISTS_PER_ROOT_SIZE = 2
TRAINING_VECTORS_PER_LIST, MIN_TRAINING_VECTORS = 40, 10_000
NEIGHBOURS_PER_PROBED_LIST, MAX_PROBED_LISTS = 2, 64
_ADDED_AT_ONCE = 1 << 16


class Faiss:
    def build(self, vectors: Floats, path: Path) -> None:
        n_vectors, n_dimensions = vectors.shape
        n_lists = max(1, min(round(LISTS_PER_ROOT_SIZE * math.sqrt(n_vectors)), n_vectors // TRAINING_VECTORS_PER_LIST))
        layout = f"IVF{n_lists},PQ{n_dimensions // DIMENSIONS_PER_CODE}x8np"
        index = faiss.index_factory(n_dimensions, layout, faiss.METRIC_INNER_PRODUCT)
        index.pq.cp.niter = 8
        # If there are fewer, they repeat.
        n_training = max(n_lists * TRAINING_VECTORS_PER_LIST, MIN_TRAINING_VECTORS)
        index.train(vectors[np.linspace(0, n_vectors - 1, n_training).astype(int)])
        for start in range(0, n_vectors, _ADDED_AT_ONCE):
            index.add(vectors[start : start + _ADDED_AT_ONCE])
        faiss.write_index(index, str(path))

    def open(self, path: Path, n_dimensions: int) -> FaissNeighbours:
        return FaissNeighbours(faiss.read_index(str(path), faiss.IO_FLAG_MMAP_IFC))


@dataclass(frozen=True)
class FaissNeighbours:
    index: faiss.IndexIVF

    def search(self, queries: Floats, count: int) -> tuple[NDArray[np.int64], Floats]:
        # Queries are shared out among processes already.
        faiss.omp_set_num_threads(1)
        self.index.nprobe = min(math.ceil(count / NEIGHBOURS_PER_PROBED_LIST), MAX_PROBED_LISTS)
        cosines, rows = self.index.search(queries, count)
        return np.maximum(rows, 0), np.where(rows < 0, np.float32(-1), cosines)
