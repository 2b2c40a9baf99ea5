"""The table of every recording's features, laid out so that a few seconds of one can be read without the rest."""

from __future__ import annotations

import sqlite3
from collections.abc import Sequence
from functools import cache, lru_cache

import numpy as np
import xxhash
from numpy.typing import NDArray

from acd_core.neural.features import Features
from acd_core.neural.sketch import ROW_BYTES, ROW_FRAMES, Sketch, window

SCHEMA = (
    """CREATE TABLE neural_recordings (
        id INTEGER PRIMARY KEY, n_vectors INTEGER NOT NULL, n_rows INTEGER NOT NULL, checksum BLOB NOT NULL,
        windows BLOB NOT NULL
    )""",
    # This index lets the sizes be listed without reading the pages that hold the blobs.
    "CREATE INDEX neural_sizes ON neural_recordings (id, n_vectors)",
)
# The features of this many recordings stay in memory. The number was set by hand, and trades memory for reads.
_CACHED_RECORDINGS = 64
# The first blobs to be read whole stay in memory too, up to this size, which is 12 hours. Opening a blob for each
# excerpt would otherwise take a twentieth of the time of a query in a small library.
_MAX_HELD_BYTES = 16 << 20


def _checksum(n_rows: int, windows: bytes) -> bytes:
    return xxhash.xxh3_64_digest(windows, seed=n_rows)


class Store:
    """Keeps each recording as one blob of windows. A window is its descriptor, followed by its rows of the sketch."""

    def __init__(self, database: sqlite3.Connection, n_dimensions: int, window_frames: int) -> None:
        self._database, self.n_dimensions, self.window_frames = database, n_dimensions, window_frames
        self._window_rows = window_frames // ROW_FRAMES
        self._window_bytes = n_dimensions + self._window_rows * ROW_BYTES
        self._held: dict[int, bytes] = {}
        self._held_bytes = 0
        self.features = lru_cache(_CACHED_RECORDINGS)(self._features)
        self.n_rows = cache(self._n_rows)

    def put(self, recording: int, features: Features) -> None:
        n_windows = len(features.descriptors)
        rows = window(features.sketch.packed, 0, n_windows * self._window_rows)
        windows = np.hstack([features.descriptors.view(np.uint8), rows.reshape(n_windows, -1)])
        n_vectors = int(np.count_nonzero(features.descriptors.any(axis=1)))
        blob = windows.tobytes()
        values = (recording, n_vectors, len(features.sketch), _checksum(len(features.sketch), blob), blob)
        self._database.execute("INSERT INTO neural_recordings VALUES (?, ?, ?, ?, ?)", values)

    def delete(self, recording: int) -> None:
        self._held_bytes -= len(self._held.pop(recording, b""))
        self._database.execute("DELETE FROM neural_recordings WHERE id = ?", (recording,))

    def damaged(self) -> set[int]:
        """Return the recordings whose features no longer match their checksum."""
        rows = self._database.execute("SELECT id, n_rows, checksum, windows FROM neural_recordings")
        return {recording for recording, n_rows, checksum, blob in rows if _checksum(n_rows, blob) != checksum}

    def n_vectors(self) -> dict[int, int]:
        """Count each recording's windows that are not silent."""
        return dict(self._database.execute("SELECT id, n_vectors FROM neural_recordings"))

    def excerpts(
        self, recordings: Sequence[int], firsts: Sequence[int], n_windows: int
    ) -> tuple[NDArray[np.int8], NDArray[np.uint8]]:
        """Return `n_windows` of each recording's descriptors and packed sketch, starting at its entry in `firsts`.

        Windows that lie outside a recording are filled with zeros.
        """
        size, parts = self._window_bytes, []
        for recording, first in zip(recordings, firsts, strict=True):
            start, stop = max(first, 0) * size, max(first + n_windows, 0) * size
            if (held := self._held.get(recording)) is not None:
                inside = held[start:stop]
            else:
                with self._database.blobopen("neural_recordings", "windows", recording, readonly=True) as blob:
                    inside = bytes(blob[start:stop])
            if len(inside) < n_windows * size:
                inside = (bytes(min(max(-first, 0), n_windows) * size) + inside).ljust(n_windows * size, b"\0")
            parts.append(inside)
        return self._split(np.frombuffer(b"".join(parts), np.uint8).reshape(len(parts), n_windows, size))

    def descriptors(self, recording: int) -> NDArray[np.int8]:
        return self._read(recording)[1][:, : self.n_dimensions].view(np.int8)

    def sketch(self, recording: int) -> Sketch:
        """Return a recording's sketch, and leave the cache of features alone."""
        return self._features(recording).sketch

    def _n_rows(self, recording: int) -> int:
        query = "SELECT n_rows FROM neural_recordings WHERE id = ?"
        return next((int(n_rows) for (n_rows,) in self._database.execute(query, (recording,))), 0)

    def _features(self, recording: int) -> Features:
        n_rows, windows = self._read(recording)
        descriptors, packed = self._split(windows[None])
        return Features(descriptors[0].copy(), Sketch(packed[0, :n_rows]))

    def _read(self, recording: int) -> tuple[int, NDArray[np.uint8]]:
        query = "SELECT n_rows, windows FROM neural_recordings WHERE id = ?"
        n_rows, blob = self._database.execute(query, (recording,)).fetchone() or (0, b"")
        if recording not in self._held and self._held_bytes + len(blob) <= _MAX_HELD_BYTES:
            self._held[recording] = blob
            self._held_bytes += len(blob)
        return n_rows, np.frombuffer(blob, np.uint8).reshape(-1, self._window_bytes)

    def _split(self, windows: NDArray[np.uint8]) -> tuple[NDArray[np.int8], NDArray[np.uint8]]:
        packed = windows[..., self.n_dimensions :].reshape(len(windows), -1, ROW_BYTES)
        return windows[..., : self.n_dimensions].view(np.int8), packed
