"""Searches every stored descriptor: index files for most, and exact search for the latest.

An index file is only ever a copy of what SQLite holds. One that is missing or fails its checksum is not opened:
its recordings are searched exactly until the next write builds it again.
"""

from __future__ import annotations

import hashlib
import uuid
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import xxhash
from numpy.typing import NDArray

from acd_core.audio import Floats
from acd_core.engine import Index, Neighbours, Storage

SCHEMA = "CREATE TABLE neural_segments (name TEXT PRIMARY KEY, checksum BLOB NOT NULL, owners BLOB NOT NULL)"
# About 4.7 hours of audio. Up to here, exact search is the quicker.
MIN_SEGMENT_VECTORS = 32_768
# About 140 hours, which bounds the memory and time that one build takes.
MAX_SEGMENT_VECTORS = 1_000_000
# A new segment takes in any that is not this many times larger, so that there are few to search.
MERGE_RATIO = 4
MAX_DEAD_SHARE = 0.25
# Neighbours this close are all copies of one sound, and may be crowding out the ones that were asked for.
CROWDED_COSINE = 0.8
MAX_NEIGHBOURS = 4096
_GROUP = 12

Owners = NDArray[np.int32]


@dataclass(frozen=True)
class Hits:
    """One row for each neighbour found: which query vector, which recording and window, and how close."""

    queries: NDArray[np.int64]
    recordings: Owners
    windows: Owners
    cosines: Floats


@dataclass(frozen=True)
class Exact:
    vectors: Floats

    def search(self, queries: Floats, count: int) -> tuple[NDArray[np.int64], Floats]:
        cosines = queries @ self.vectors.T
        rows = np.broadcast_to(np.arange(len(self.vectors)), cosines.shape)
        if (n_groups := len(self.vectors) // _GROUP) > 2 * count:
            # The nearest all lie in the groups with the greatest maxima, which are far fewer to rank.
            maxima = cosines[:, : n_groups * _GROUP].reshape(len(queries), _GROUP, n_groups).max(axis=1)
            members = _greatest(maxima, count)[:, :, None] + np.arange(_GROUP) * n_groups
            rows = np.hstack([members.reshape(len(queries), -1), rows[:, n_groups * _GROUP :]])
            cosines = np.take_along_axis(cosines, rows, axis=1)
        best = _greatest(cosines, count)
        return np.take_along_axis(rows, best, axis=1), np.take_along_axis(cosines, best, axis=1)


def _greatest(values: Floats, count: int) -> NDArray[np.int64]:
    return np.argpartition(values, -count, axis=1)[:, -count:]


@dataclass(frozen=True)
class Segment:
    neighbours: Neighbours
    # The (recording, window) of each vector.
    owners: Owners

    def search(self, queries: Floats, count: int, wanted: Collection[int]) -> Iterable[NDArray[np.float64]]:
        """Yield rows of (query, recording, window, cosine), looking further where the unwanted are in the way."""
        asking, reach = np.arange(len(queries)), count
        while len(asking) and len(self.owners):
            reach = min(reach, len(self.owners))
            rows, cosines = self.neighbours.search(queries[asking], reach)
            owners = self.owners[rows]
            recordings, places = np.unique(owners[..., 0], return_inverse=True)
            kept = np.array([each in wanted for each in recordings.tolist()])[places].reshape(rows.shape)
            again = (cosines.min(axis=1) > CROWDED_COSINE) & (kept.sum(axis=1) < count // 4)
            again &= reach < min(MAX_NEIGHBOURS, len(self.owners))
            kept &= (cosines > 0) & ~again[:, None]
            yield np.column_stack([asking[np.nonzero(kept)[0]], owners[kept], cosines[kept]])
            asking, reach = asking[again], reach * 4


class Segments:
    def __init__(self, storage: Storage, index: Index, n_dimensions: int, vectors_of: Callable[[int], Floats]) -> None:
        self._database, self._folder = storage.database, storage.folder
        self._index, self._n_dimensions, self._vectors_of = index, n_dimensions, vectors_of
        self._opened: dict[str, Segment] = {}

    def all(self, recordings: Collection[int]) -> list[Segment]:
        """Return segments that between them hold `recordings`, and perhaps some that have been removed."""
        built = list(self._sound_segments().values())
        return [*built, self.exact(self._left_out(recordings, built))]

    def exact(self, recordings: Iterable[int]) -> Segment:
        vectors, owners = self._gather(recordings)
        return Segment(Exact(vectors), owners)

    def settle(self, n_vectors: dict[int, int]) -> None:
        """Index the recordings that no sound segment holds, given each live one's number of vectors."""
        kept = {
            name: segment
            for name, segment in self._sound_segments().items()
            if np.isin(segment.owners[:, 0], list(n_vectors)).mean() > 1 - MAX_DEAD_SHARE
        }
        n_loose = sum(n_vectors[recording] for recording in self._left_out(n_vectors, kept.values()))
        if n_loose >= MIN_SEGMENT_VECTORS:
            for name in sorted(kept, key=lambda name: len(kept[name].owners)):
                if (size := len(kept[name].owners)) <= min(MERGE_RATIO * n_loose, MAX_SEGMENT_VECTORS - n_loose):
                    n_loose += size
                    del kept[name]
        names = set(kept)
        if n_loose >= MIN_SEGMENT_VECTORS:
            loose = np.array(self._left_out(n_vectors, kept.values()))
            parts = np.cumsum([n_vectors[recording] for recording in loose]) // MAX_SEGMENT_VECTORS
            names |= {self._build(loose[parts == part].tolist()) for part in np.unique(parts)}
        for (name,) in self._database.execute("SELECT name FROM neural_segments").fetchall():
            if name not in names:
                self._database.execute("DELETE FROM neural_segments WHERE name = ?", (name,))
        for path in self._folder.glob("segment-*"):
            if path.name not in names:
                path.unlink()

    def _sound_segments(self) -> dict[str, Segment]:
        opened = {}
        for name, checksum in self._database.execute("SELECT name, checksum FROM neural_segments").fetchall():
            if segment := self._opened.get(name) or self._open(name, checksum):
                opened[name] = segment
        self._opened = opened
        return opened

    def _open(self, name: str, checksum: bytes) -> Segment | None:
        try:
            # Annoy's files have no header, and a damaged one crashes the process.
            if self._checksum(self._folder / name) != checksum:
                return None
            neighbours = self._index.open(self._folder / name, self._n_dimensions)
        except OSError:
            return None
        (owners,) = self._database.execute("SELECT owners FROM neural_segments WHERE name = ?", (name,)).fetchone()
        return Segment(neighbours, np.frombuffer(owners, "<i4").reshape(-1, 2))

    def _build(self, recordings: Iterable[int]) -> str:
        vectors, owners = self._gather(recordings)
        # The file counts only once its row is committed, so a crash leaves at worst a stray.
        path = self._folder / f"segment-{uuid.uuid4().hex[:12]}"
        self._folder.mkdir(exist_ok=True)
        self._index.build(vectors, path)
        row = (path.name, self._checksum(path), owners.astype("<i4").tobytes())
        self._database.execute("INSERT INTO neural_segments VALUES (?, ?, ?)", row)
        return path.name

    def _checksum(self, path: Path) -> bytes:
        """Hash the file together with the kind of index, so that another kind never opens it."""
        kind = type(self._index).__name__.encode()
        with path.open("rb") as file:
            return hashlib.file_digest(file, lambda: xxhash.xxh3_128(kind)).digest()

    def _gather(self, recordings: Iterable[int]) -> tuple[Floats, Owners]:
        vectors, owners = [np.empty((0, self._n_dimensions), np.float32)], [np.empty((0, 2), np.int32)]
        for recording in recordings:
            stored = self._vectors_of(recording)
            windows = np.flatnonzero(stored.any(axis=1))
            vectors.append(stored[windows])
            owners.append(np.column_stack([np.full_like(windows, recording), windows]).astype(np.int32))
        return np.concatenate(vectors), np.concatenate(owners)

    @staticmethod
    def _left_out(recordings: Iterable[int], segments: Iterable[Segment]) -> list[int]:
        held = {recording for segment in segments for recording in np.unique(segment.owners[:, 0]).tolist()}
        return sorted(set(recordings) - held)


def search(segments: Iterable[Segment], queries: Floats, count: int, wanted: Collection[int]) -> Hits:
    """Return the `count` nearest wanted vectors of each query, over all the segments."""
    found = np.concatenate(
        [np.empty((0, 4)), *(rows for each in segments for rows in each.search(queries, count, wanted))]
    )
    found = found[np.lexsort((-found[:, 3], found[:, 0]))]
    found = found[np.arange(len(found)) - np.searchsorted(found[:, 0], found[:, 0]) < count]
    queries_, recordings, windows, cosines = found.T
    return Hits(
        queries_.astype(np.int64), recordings.astype(np.int32), windows.astype(np.int32), cosines.astype(np.float32)
    )
