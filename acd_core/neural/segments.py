"""Keeps the index files that hold most of a library's descriptors. The latest are searched exactly.

An index file is only ever a copy of what SQLite holds. One that is missing or fails its checksum is not opened:
its recordings are searched exactly until the next write builds it again.
"""

from __future__ import annotations

import hashlib
import tempfile
import uuid
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import xxhash
from numpy.typing import NDArray

from acd_core.audio import Floats
from acd_core.engine import Index, Storage
from acd_core.neural.features import to_vectors
from acd_core.neural.neighbours import Exact, Integers, Segment
from acd_core.neural.store import Store
from acd_core.sources import File

SCHEMA = """CREATE TABLE neural_segments (
    name TEXT PRIMARY KEY, stamp TEXT NOT NULL, checksum BLOB NOT NULL, stretches BLOB NOT NULL
)"""
# About 4.7 hours of audio. Up to here, exact search is the quicker.
MIN_SEGMENT_VECTORS = 32_768
# About 1,200 hours, which bounds the time that one build takes.
MAX_SEGMENT_VECTORS = 1 << 23
# A new segment takes in any that is not this many times larger, so that there are few to search.
MERGE_RATIO = 8
MAX_DEAD_SHARE = 0.25
_EXACT_VECTORS = 1 << 17


@dataclass(frozen=True)
class _Compact:
    """Exact search in a quarter of the memory, for the many vectors that an interrupted run leaves without a file."""

    descriptors: NDArray[np.int8]

    def search(self, queries: Floats, count: int) -> tuple[Integers, Floats]:
        return Exact(to_vectors(self.descriptors)).search(queries, count)


class Segments:
    """Each method takes `n_vectors`, which counts the vectors of every recording that it is to cover."""

    def __init__(self, storage: Storage, index: Index, store: Store) -> None:
        self._database, self._folder, self._index, self._store = storage.database, storage.folder, index, store
        self._opened: dict[str, Segment] = {}

    def all(self, n_vectors: Mapping[int, int]) -> list[Segment]:
        """Return segments that between them hold the recordings, and perhaps some that have been removed."""
        built = list(self._sound_segments().values())
        return [*built, *self.exact(_left_out(n_vectors, built))]

    def exact(self, n_vectors: Mapping[int, int]) -> Iterator[Segment]:
        for number, recordings in enumerate(_parts(n_vectors, _EXACT_VECTORS)):
            descriptors, stretches = self._sounding(recordings)
            yield Segment(_Compact(descriptors) if number else Exact(to_vectors(descriptors)), stretches)

    def settle(self, n_vectors: Mapping[int, int]) -> None:
        """Index the recordings that no sound segment holds."""
        live = np.fromiter(n_vectors, np.int64)
        kept = {
            name: segment
            for name, segment in self._sound_segments().items()
            if segment.lengths @ np.isin(segment.recordings, live) > (1 - MAX_DEAD_SHARE) * segment.size
        }
        built = []
        if (n_loose := sum(_left_out(n_vectors, kept.values()).values())) >= MIN_SEGMENT_VECTORS:
            for name in sorted(kept, key=lambda name: kept[name].size):
                if kept[name].size <= min(MERGE_RATIO * n_loose, MAX_SEGMENT_VECTORS - n_loose):
                    n_loose += kept.pop(name).size
            built = list(map(self._build, _parts(_left_out(n_vectors, kept.values()), MAX_SEGMENT_VECTORS)))
        for name, stamp in self._database.execute("SELECT name, stamp FROM neural_segments").fetchall():
            if name not in (*kept, *built):
                self._database.execute("DELETE FROM neural_segments WHERE name = ?", (name,))
            elif stamp != (now := _stamp(self._folder / name)) and self._is_sound(name):
                self._database.execute("UPDATE neural_segments SET stamp = ? WHERE name = ?", (now, name))
        for path in self._folder.glob("segment-*"):
            if path.name not in (*kept, *built):
                path.unlink()

    def _sound_segments(self) -> dict[str, Segment]:
        names = [name for (name,) in self._database.execute("SELECT name FROM neural_segments")]
        self._opened = {name: segment for name in names if (segment := self._opened.get(name) or self._open(name))}
        return self._opened

    def _open(self, name: str) -> Segment | None:
        try:
            # Annoy's files have no header, and a damaged one crashes the process.
            if not self._is_sound(name):
                return None
            neighbours = self._index.open(self._folder / name, self._store.n_dimensions)
        except OSError:
            return None
        (blob,) = self._database.execute("SELECT stretches FROM neural_segments WHERE name = ?", (name,)).fetchone()
        return Segment(neighbours, np.frombuffer(blob, "<i4").reshape(-1, 3).astype(np.int64))

    def _is_sound(self, name: str) -> bool:
        """Read the file only if it has been touched: a large one takes far longer than a query."""
        query = "SELECT stamp, checksum FROM neural_segments WHERE name = ?"
        stamp, checksum = self._database.execute(query, (name,)).fetchone()
        return bool(_stamp(self._folder / name) == stamp or _checksum(self._folder / name) == checksum)

    def _build(self, n_vectors: Mapping[int, int]) -> str:
        # The file counts only once its row is committed, so a crash leaves at worst a stray.
        path, stretches = self._folder / f"segment-{uuid.uuid4().hex[:12]}", []
        self._folder.mkdir(exist_ok=True)
        # The vectors may not fit in memory.
        with tempfile.TemporaryFile(dir=self._folder) as vectors:
            for descriptors, own in map(self._sounding, _parts(n_vectors, _EXACT_VECTORS)):
                vectors.write(to_vectors(descriptors).data)
                stretches.append(own.astype("<i4").tobytes())
            vectors.flush()
            try:
                self._index.build(np.memmap(vectors, np.float32, "r").reshape(-1, self._store.n_dimensions), path)
            except BaseException:
                path.unlink(missing_ok=True)
                raise
        row = (path.name, _stamp(path), _checksum(path), b"".join(stretches))
        self._database.execute("INSERT INTO neural_segments VALUES (?, ?, ?, ?)", row)
        return path.name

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


def _left_out(n_vectors: Mapping[int, int], segments: Iterable[Segment]) -> dict[int, int]:
    held = {recording for segment in segments for recording in segment.recordings.tolist()}
    return {recording: n_vectors[recording] for recording in sorted(n_vectors.keys() - held)}


def _parts(n_vectors: Mapping[int, int], most: int) -> list[dict[int, int]]:
    """Deal the recordings that have vectors into parts of about equal size, and at most about `most`."""
    total, n_before = sum(n_vectors.values()), 0
    parts: list[dict[int, int]] = [{} for _ in range(-(-total // most))]
    for recording, count in n_vectors.items():
        if count:
            parts[n_before * len(parts) // total][recording] = count
            n_before += count
    return list(filter(None, parts))


def _stamp(path: Path) -> str:
    return " ".join(map(str, File.at(path).stamp))


def _checksum(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).digest()
