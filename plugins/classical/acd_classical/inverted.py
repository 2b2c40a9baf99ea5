"""An inverted file, which lists for each 32-bit code the recordings and frames that have it.

Each entry in such a list is called a posting.
"""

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

type Codes = NDArray[np.uint32]

_TABLE = "hashed_segments"
SCHEMA = (
    "CREATE TABLE hashed_recordings (recording INTEGER PRIMARY KEY, n_frames INTEGER NOT NULL, steps BLOB NOT NULL, "
    "codes BLOB NOT NULL)",
    schema(_TABLE),
)
# These limits were set by hand. Recordings get a file once there is about half an hour of them, and until then every
# process inverts them in memory. A file holds up to about 200 hours, since building takes 16 bytes for each code.
MIN_SEGMENT_FRAMES = 1 << 17
MAX_SEGMENT_FRAMES = 1 << 26
# A code that occurs more often than this in one file says little, so only its first postings are returned. This also
# limits the number of recordings that one passage can be found in.
MAX_POSTINGS_PER_CODE = 256
# The codes of this many recordings stay in memory.
_CACHED_RECORDINGS = 256


class Fingerprints(NamedTuple):
    """A recording's codes and the frame of each, in order of time. A frame may have any number of codes."""

    frames: Integers
    codes: Codes


class Hits(NamedTuple):
    """The postings that a look-up found, with one entry in each array for each posting."""

    # The index of the probe, or code looked up, that found the posting.
    probes: Integers
    # How many postings that probe's code has in all.
    list_lengths: Integers
    recordings: Integers
    frames: Integers


class Postings:
    """One inverted file, in memory or mapped from disk.

    The first of the two `rows` holds the codes, sorted. The second holds each code's position, which counts frames
    through all the recordings in `stretches` as if they were laid end to end.
    """

    def __init__(self, rows: Codes, stretches: Integers) -> None:
        self._codes, self._positions = rows
        self._recordings, _, lengths = stretches.T
        self._first_positions = np.cumsum(lengths) - lengths

    def look_up(self, probes: Codes) -> Hits:
        """Return the postings of every probe. The search is several times quicker if the probes are sorted."""
        starts = np.searchsorted(self._codes, probes)
        found = np.flatnonzero(self._codes.take(starts, mode="clip") == probes)
        list_lengths = np.searchsorted(self._codes, probes[found], side="right") - starts[found]
        counts = np.minimum(list_lengths, MAX_POSTINGS_PER_CODE)
        # This lists the range from each start to that start plus its count, without a loop.
        postings = np.repeat(starts[found] - np.cumsum(counts) + counts, counts) + np.arange(counts.sum())
        positions = self._positions[postings]
        owners = np.searchsorted(self._first_positions, positions, side="right") - 1
        return Hits(
            probes=found.repeat(counts),
            list_lengths=list_lengths.repeat(counts),
            recordings=self._recordings[owners],
            frames=positions - self._first_positions[owners],
        )


class InvertedFile(Segments[Postings]):
    """Keeps each recording's fingerprints in SQLite, and inverted files of them in the engine's folder."""

    def __init__(self, storage: Storage) -> None:
        super().__init__(storage, _TABLE, min_size=MIN_SEGMENT_FRAMES, max_size=MAX_SEGMENT_FRAMES)
        # A recording's number is never used again, so the cache cannot go stale.
        self.by_frame = lru_cache(_CACHED_RECORDINGS)(self._by_frame)

    def put(self, recording: int, fingerprints: Fingerprints) -> None:
        # The steps from each frame to the next are small numbers, which compress well.
        steps = zlib.compress(np.diff(fingerprints.frames, prepend=0).astype("<u4").tobytes(), level=1)
        n_frames = int(fingerprints.frames.max(initial=-1)) + 1
        row = (recording, n_frames, steps, fingerprints.codes.astype("<u4").tobytes())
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

    def _fingerprints(self, recording: int) -> Fingerprints:
        query = "SELECT steps, codes FROM hashed_recordings WHERE recording = ?"
        steps, codes = self._database.execute(query, (recording,)).fetchone()
        frames = np.frombuffer(zlib.decompress(steps), "<u4").cumsum(dtype=np.int64)
        return Fingerprints(frames, np.frombuffer(codes, "<u4"))

    def _by_frame(self, recording: int) -> tuple[Integers, Codes]:
        """Return `starts` and `codes`, such that the codes of frame n are `codes[starts[n] : starts[n + 1]]`."""
        frames, codes = self._fingerprints(recording)
        return np.cumsum(np.bincount(frames + 1)), codes

    def _inverted(self, sizes: Sizes) -> tuple[Codes, Integers]:
        """Return the rows and stretches for the `Postings` of these recordings."""

        # A code and its position share one 64-bit number, so that a single sort in place orders both.
        def postings() -> Iterator[NDArray[np.uint64]]:
            first_position = 0
            for recording, n_frames in sizes.items():
                frames, codes = self._fingerprints(recording)
                yield codes.astype(np.uint64) << np.uint64(32) | (frames + first_position).astype(np.uint64)
                first_position += n_frames

        packed = np.concatenate(list(postings()), dtype="<u8")
        packed.sort()
        rows = np.ascontiguousarray(packed.view("<u4").reshape(-1, 2).T[::-1])
        return rows, np.array([(recording, 0, n_frames) for recording, n_frames in sizes.items()])
