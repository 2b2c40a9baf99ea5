"""The default nearest-neighbour index, which uses Annoy's forest of random projection trees."""

from __future__ import annotations

import math
import shlex
import signal
import subprocess
import sys
from dataclasses import dataclass
from functools import cache
from itertools import repeat
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from acd_core.audio import Floats
from acd_core.errors import AcdError

if TYPE_CHECKING:
    from annoy import AnnoyIndex

# Set by hand. More trees find the true neighbours more often, but make a larger file and a slower build.
N_TREES = 10
# The disk space to reserve, as a multiple of the vectors' own size. The trees add half of that size, and Annoy grows
# its file by a third at a time.
_ROOM_PER_VECTOR = 2
# High effort asks for this many neighbours. A larger count is only a retry to get past many copies of one sound, and
# does not need a more thorough search.
_CAREFUL_COUNT = 96
# Compiler flags without -ffast-math and -march=native, which are the usual causes of a faulty build.
_SAFE_FLAGS = "-O3,-std=c++14,-D_CRT_SECURE_NO_WARNINGS,-fpermissive"


@cache
def _tested() -> type[AnnoyIndex]:
    """Import Annoy after trying it in another process, since a build for another processor crashes its process."""
    command = [sys.executable, "-P", str(Path(__file__).with_name("annoy_trial.py"))]
    trial = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
    if trial.returncode:
        cause = (
            signal.strsignal(-trial.returncode) if trial.returncode < 0 else trial.stderr.strip().rpartition("\n")[2]
        )
        raise AcdError(
            f"Annoy is miscompiled for this machine ({cause}): run `ANNOY_COMPILER_ARGS={_SAFE_FLAGS} "
            f"{shlex.quote(sys.executable)} -m pip install --force-reinstall --no-cache-dir --no-binary annoy annoy`, "
            "or `acd index --index faiss`"
        )
    from annoy import AnnoyIndex

    return AnnoyIndex


class Annoy:
    """The `Index` called "annoy"."""

    def build(self, vectors: Floats, path: Path) -> None:
        index = _tested()(vectors.shape[1], "angular")
        index.set_seed(0)
        # Make the file and reserve its space here. Annoy crashes when the disk is full, and a file that Annoy makes
        # cannot be read by other users.
        with path.open("wb") as file:
            file.writelines(repeat(bytes(_ROOM_PER_VECTOR * vectors[0].nbytes), len(vectors)))
        index.on_disk_build(str(path))
        for number, vector in enumerate(np.asarray(vectors)):
            index.add_item(number, vector.tolist())
        # With more than one thread, the same vectors would give a different file each time.
        index.build(N_TREES, n_jobs=1)
        index.unload()

    def open(self, path: Path, n_dimensions: int) -> AnnoyNeighbours:
        index = _tested()(n_dimensions, "angular")
        index.load(str(path))
        return AnnoyNeighbours(index)


@dataclass(frozen=True)
class AnnoyNeighbours:
    """An open Annoy index. Its distances are between unit vectors, and are converted to cosines."""

    index: AnnoyIndex

    def search(self, queries: Floats, count: int) -> tuple[NDArray[np.int64], Floats]:
        rows = np.zeros((len(queries), count), np.int64)
        distances = np.full((len(queries), count), 2, np.float32)
        # A larger index needs a wider search. This rule was set by hand, and inspects 32 nodes for each neighbour in
        # five hours of audio and 70 in a thousand hours.
        per_neighbour = 16 * (math.log10(self.index.get_n_items()) - 2.5)
        searched_nodes = round(max(min(count, _CAREFUL_COUNT) * per_neighbour, count * N_TREES))
        for number, query in enumerate(queries.tolist()):
            found, apart = self.index.get_nns_by_vector(query, count, searched_nodes, include_distances=True)
            rows[number, : len(found)], distances[number, : len(found)] = found, apart
        return rows, 1 - distances * distances / 2
