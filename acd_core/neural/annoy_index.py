"""The default nearest-neighbour index."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from annoy import AnnoyIndex
from numpy.typing import NDArray

from acd_core.audio import Floats

N_TREES = 10
SEARCHED_NODES = 1500


class Annoy:
    def build(self, vectors: Floats, path: Path) -> None:
        index = AnnoyIndex(vectors.shape[1], "angular")
        index.set_seed(0)
        for number, vector in enumerate(vectors):
            index.add_item(number, vector.tolist())
        # More threads would give another file each time.
        index.build(N_TREES, n_jobs=1)
        index.save(str(path))

    def open(self, path: Path, n_dimensions: int) -> AnnoyNeighbours:
        index = AnnoyIndex(n_dimensions, "angular")
        index.load(str(path))
        return AnnoyNeighbours(index)


@dataclass(frozen=True)
class AnnoyNeighbours:
    index: AnnoyIndex

    def search(self, queries: Floats, count: int) -> tuple[NDArray[np.int64], Floats]:
        rows = np.zeros((len(queries), count), np.int64)
        distances = np.full((len(queries), count), 2, np.float32)
        searched_nodes = max(SEARCHED_NODES, count * N_TREES)
        for number, query in enumerate(queries.tolist()):
            found, apart = self.index.get_nns_by_vector(query, count, searched_nodes, include_distances=True)
            rows[number, : len(found)], distances[number, : len(found)] = found, apart
        return rows, 1 - distances * distances / 2
