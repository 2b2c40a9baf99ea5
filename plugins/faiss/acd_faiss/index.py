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

type Floats = NDArray[np.float32]

# These settings were set by hand. docs/measurements/scale.md gives the size, speed and accuracy that result.
# Each group of this many dimensions is coded in four bits, which lets faiss scan many codes with one instruction.
DIMENSIONS_PER_CODE = 2
CODE_BITS = 4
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
        for start in range(0, n_vectors, _ADDED_AT_ONCE):
            index.add(vectors[start : start + _ADDED_AT_ONCE])
        faiss.write_index(_mappable(index), str(path))

    def open(self, path: Path, n_dimensions: int) -> FaissNeighbours:
        stored = faiss.read_index(str(path), faiss.IO_FLAG_MMAP_IFC)
        # The files of libraries in format 1 have codes of 8 bits, which are scanned one by one.
        return FaissNeighbours(_scannable(stored) if stored.pq.nbits == CODE_BITS else stored)


def _mappable(index: faiss.IndexIVFPQFastScan) -> faiss.IndexIVFPQ:
    """Move the index's blocks of codes, unchanged, into a kind of index that faiss can map from a file.

    faiss would read a fast-scan index into memory, so each worker process would hold a copy of its own.
    """
    stored = _like(index, faiss.IndexIVFPQ)
    for number in range(index.nlist):
        size = index.invlists.list_size(number)
        # A list's last block is stored whole. Its spare places get the row number -1.
        rows = np.full(-(-size // index.bbs) * index.bbs, -1, np.int64)
        rows[:size] = faiss.rev_swig_ptr(index.invlists.get_ids(number), size) if size else ()
        stored.invlists.add_entries(number, len(rows), faiss.swig_ptr(rows), index.invlists.get_codes(number))
    return stored


def _scannable(stored: faiss.IndexIVFPQ) -> faiss.IndexIVFPQFastScan:
    """Undo `_mappable`, without copying the codes."""
    index = _like(stored, faiss.IndexIVFPQFastScan)
    index.replace_invlists(stored.invlists, False)
    return index


def _like[Kind: faiss.IndexIVF](model: faiss.IndexIVF, kind: type[Kind]) -> Kind:
    """Return an index of another kind with the centroids and the size of `model`, and with empty lists."""
    index = kind(model.quantizer, model.d, model.nlist, model.pq.M, model.pq.nbits, model.metric_type)
    index.pq, index.ntotal, index.is_trained, index.by_residual = model.pq, model.ntotal, True, False
    # The model owns memory that the new index uses, so it must live as long.
    index.referenced_objects = [model]
    return index


@dataclass(frozen=True)
class FaissNeighbours:
    """An open faiss index, which is mapped from its file."""

    index: faiss.IndexIVF

    def search(self, queries: Floats, count: int) -> tuple[NDArray[np.int64], Floats]:
        # Each core already has a worker process of its own, so more threads would only compete.
        faiss.omp_set_num_threads(1)
        lists_per_neighbour = SCANNED_PER_NEIGHBOUR * self.index.nlist / self.index.ntotal
        n_lists = count * min(lists_per_neighbour, 1 / NEIGHBOURS_PER_PROBED_LIST)
        real_rows = faiss.IDSelectorRange(0, self.index.ntotal)
        parameters = faiss.SearchParametersIVF(nprobe=min(math.ceil(n_lists), MAX_PROBED_LISTS), sel=real_rows)
        cosines, rows = self.index.search(queries, count, params=parameters)
        return np.maximum(rows, 0), np.where(rows < 0, np.float32(-1), cosines)
