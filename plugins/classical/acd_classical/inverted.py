"""An inverted file: for each 32-bit code, the recordings and frames that have it."""

from __future__ import annotations

import zlib
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from acd_core import Storage
from acd_core.audio import Integers
from acd_core.segments import Segments, Sizes, deal, schema

Codes = NDArray[np.uint32]

_TABLE = "hashed_segments"
SCHEMA = (
    "CREATE TABLE hashed_recordings (recording INTEGER PRIMARY KEY, n_frames INTEGER NOT NULL, steps BLOB NOT NULL, "
    "codes BLOB NOT NULL)",
    schema(_TABLE),
)
# About half an hour and 200 hours. Building a file takes 16 bytes of memory for each code.
MIN_SEGMENT_FRAMES, MAX_SEGMENT_FRAMES = 1 << 17, 1 << 26
# A code that a file has more often than this says little, and only its first places are given.
MAX_PLACES = 256


class Prints(NamedTuple):
    """A recording's codes, at rising frames."""

    frames: Integers
    codes: Codes


class Hits(NamedTuple):
    """For each place that was found: the probe that found it, how many others that found, and where it is."""

    probes: Integers
    crowds: Integers
    recordings: Integers
    frames: Integers


class Postings:
    """Two rows: sorted codes, and the place of each among the frames of the `stretches`, laid end to end."""

    def __init__(self, rows: Codes, stretches: Integers) -> None:
        self._codes, self._places = rows
        self._recordings, _, lengths = stretches.T
        self._firsts = np.cumsum(lengths) - lengths

    def look_up(self, probes: Codes) -> Hits:
        """Sorted probes are found several times as quickly."""
        starts = np.searchsorted(self._codes, probes)
        found = np.flatnonzero(self._codes.take(starts, mode="clip") == probes)
        crowds = np.searchsorted(self._codes, probes[found], side="right") - starts[found]
        counts = np.minimum(crowds, MAX_PLACES)
        places = self._places[np.repeat(starts[found] - np.cumsum(counts) + counts, counts) + np.arange(counts.sum())]
        owners = np.searchsorted(self._firsts, places, side="right") - 1
        return Hits(
            found.repeat(counts), crowds.repeat(counts), self._recordings[owners], places - self._firsts[owners]
        )


class InvertedFile(Segments[Postings]):
    def __init__(self, storage: Storage) -> None:
        super().__init__(storage, _TABLE, min_size=MIN_SEGMENT_FRAMES, max_size=MAX_SEGMENT_FRAMES)
        # A recording's number is never used again, so what is remembered cannot go stale.
        self.by_frame = lru_cache(256)(self._by_frame)

    def put(self, recording: int, prints: Prints) -> None:
        steps = zlib.compress(np.diff(prints.frames, prepend=0).astype("<u4").tobytes(), level=1)
        row = (recording, int(prints.frames.max(initial=-1)) + 1, steps, prints.codes.astype("<u4").tobytes())
        self._database.execute("INSERT INTO hashed_recordings VALUES (?, ?, ?, ?)", row)

    def delete(self, recording: int) -> None:
        self._database.execute("DELETE FROM hashed_recordings WHERE recording = ?", (recording,))

    def sizes(self) -> Sizes:
        return dict(self._database.execute("SELECT recording, n_frames FROM hashed_recordings"))

    def build(self, sizes: Sizes, path: Path) -> Integers:
        rows, stretches = self._inverted(sizes)
        path.write_bytes(rows.data)
        return stretches

    def open(self, path: Path, stretches: Integers) -> Postings:
        return Postings(np.asarray(np.memmap(path, "<u4", "r")).reshape(2, -1), stretches)

    def in_memory(self, sizes: Sizes) -> Iterable[Postings]:
        return [Postings(*self._inverted(part)) for part in deal(sizes, MAX_SEGMENT_FRAMES)]

    def _prints(self, recording: int) -> Prints:
        query = "SELECT steps, codes FROM hashed_recordings WHERE recording = ?"
        steps, codes = self._database.execute(query, (recording,)).fetchone()
        return Prints(np.frombuffer(zlib.decompress(steps), "<u4").cumsum(dtype=np.int64), np.frombuffer(codes, "<u4"))

    def _by_frame(self, recording: int) -> tuple[Integers, Codes]:
        """Return where each frame's codes begin, and one more for the end; and the codes."""
        frames, codes = self._prints(recording)
        return np.cumsum(np.bincount(frames + 1)), codes

    def _inverted(self, sizes: Sizes) -> tuple[Codes, Integers]:
        def postings() -> Iterator[NDArray[np.uint64]]:
            first = 0
            for recording, n_frames in sizes.items():
                frames, codes = self._prints(recording)
                yield codes.astype(np.uint64) << np.uint64(32) | (frames + first).astype(np.uint64)
                first += n_frames

        (both := np.concatenate(list(postings()), dtype="<u8")).sort()
        rows = np.ascontiguousarray(both.view("<u4").reshape(-1, 2).T[::-1])
        return rows, np.array([(recording, 0, n_frames) for recording, n_frames in sizes.items()])
