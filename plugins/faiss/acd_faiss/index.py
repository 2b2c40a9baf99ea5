"""An inverted file of product-quantised vectors (faiss's IVFPQFastScan).

The vectors are clustered into lists, and a search scans only the lists that are nearest to the query. The cosines that
it returns are approximate, which is enough because the engine computes them again from the stored descriptors.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from pathlib import Path

import faiss
import numpy as np
from numpy.typing import NDArray

from acd_faiss.mapping import CODE_BITS, map_index, write_index

type Floats = NDArray[np.float32]

# These settings were set by hand. docs/measurements/scale.md gives the size, speed and accuracy that result.
# Each group of this many dimensions is coded in four bits, which lets faiss scan many codes with one instruction.
DIMENSIONS_PER_CODE = 2
# The number of lists is this many times the square root of the number of vectors. More lists make a search quicker and
# a build slower.
LISTS_PER_ROOT_SIZE = 2
# faiss warns if k-means has fewer than 39 vectors for each centroid. There is a centroid for each list, and for each
# value of a code.
TRAINING_VECTORS_PER_LIST = 40
MIN_TRAINING_VECTORS = 10_000
# The codes are trained with fewer rounds of k-means than faiss's default of 25, to shorten the build.
_CODE_TRAINING_ROUNDS = 8
# A search scans one list for every two neighbours that are asked for, up to a limit. Scanning more lists misses fewer
# neighbours, and takes longer.
NEIGHBOURS_PER_PROBED_LIST = 2
MAX_PROBED_LISTS = 64
# Lists grow with the index, so fewer are scanned in a large one: only enough for this many vectors for each neighbour.
SCANNED_PER_NEIGHBOUR = 450
# The vectors may not fit in memory, so they are added this many at a time.
_ADDED_AT_ONCE = 1 << 16


class Faiss:
    """The `Index` called "faiss"."""

    def build(self, vectors: Floats, path: Path) -> None:
        n_vectors, n_dimensions = vectors.shape
        n_lists = max(1, min(round(LISTS_PER_ROOT_SIZE * math.sqrt(n_vectors)), n_vectors // TRAINING_VECTORS_PER_LIST))
        layout = f"IVF{n_lists},PQ{n_dimensions // DIMENSIONS_PER_CODE}x{CODE_BITS}fs"
        index = faiss.index_factory(n_dimensions, layout, faiss.METRIC_INNER_PRODUCT)
        index.pq.cp.niter = _CODE_TRAINING_ROUNDS
        # Train on evenly spaced vectors. If there are too few vectors, some are used more than once.
        n_training = max(n_lists * TRAINING_VECTORS_PER_LIST, MIN_TRAINING_VECTORS)
        index.train(vectors[np.linspace(0, n_vectors - 1, n_training).astype(int)])
        _make_zero_code_neutral(index.pq)
        for start in range(0, n_vectors, _ADDED_AT_ONCE):
            index.add(vectors[start : start + _ADDED_AT_ONCE])
        write_index(index, path)

    def open(self, path: Path, n_dimensions: int) -> FaissNeighbours:
        return FaissNeighbours(map_index(path))


def _make_zero_code_neutral(codebook: faiss.ProductQuantizer) -> None:
    """Order each code's values by size. The zeros that pad a list are then no query's near neighbour."""
    values = faiss.vector_to_array(codebook.centroids).reshape(codebook.M, codebook.ksub, codebook.dsub)
    order = np.linalg.norm(values, axis=2, keepdims=True).argsort(axis=1)
    faiss.copy_array_to_vector(np.take_along_axis(values, order, axis=1).ravel(), codebook.centroids)


@dataclass(frozen=True)
class FaissNeighbours:
    """An open faiss index, which is mapped from its file."""

    index: faiss.IndexIVF

    def search(self, queries: Floats, count: int) -> tuple[NDArray[np.int64], Floats]:
        # Each core already has a worker process of its own, so more threads would only compete.
        faiss.omp_set_num_threads(1)
        # Even for a few queries, a matrix product finds the nearest lists twice as fast as faiss's own loop.
        faiss.cvar.distance_compute_blas_threshold = 1
        lists_per_neighbour = SCANNED_PER_NEIGHBOUR * self.index.nlist / self.index.ntotal
        n_lists = count * min(lists_per_neighbour, 1 / NEIGHBOURS_PER_PROBED_LIST)
        self.index.nprobe = min(math.ceil(n_lists), MAX_PROBED_LISTS)
        cosines, rows = self.index.search(queries, count)
        return np.maximum(rows, 0), np.where(rows < 0, np.float32(-1), cosines)
