"""Stores the library's transcriptions, and the transducers that are built from them."""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from acd_core import Storage
from acd_core.audio import Integers
from acd_core.segments import Segments, Sizes, deal, schema
from acd_phones.acoustics import Transcription
from acd_phones.transducer import Transducer

_TABLE = "phone_segments"
SCHEMA = (
    "CREATE TABLE phone_recordings (recording INTEGER PRIMARY KEY, n_frames INTEGER NOT NULL, phones BLOB NOT NULL, "
    "lengths BLOB NOT NULL)",
    schema(_TABLE),
)
# One transducer covers up to about 23 hours, or a million phones. The limit was set by hand, to bound the memory that
# one build takes.
MAX_SEGMENT_FRAMES = 1 << 22
# The transcriptions of this many recordings stay in memory.
_CACHED_RECORDINGS = 256


class Song(NamedTuple):
    """One recording's transcription, in the forms that matching needs."""

    # The phones as `as_text` gives them.
    text: str
    # The frame at which each phone begins.
    first_frames: Integers
    # The phone of each frame.
    by_frame: Integers


class Segment(NamedTuple):
    """A transducer, and the number of the recording that each of its songs stands for."""

    transducer: Transducer
    recordings: list[int]


def as_text(phones: Integers) -> str:
    """Return a character for each phone, so that `str.index` can find a factor in a song."""
    return phones.astype("<u2").tobytes().decode("utf-16-le")


class Songs(Segments[Segment]):
    """Keeps each recording's transcription in SQLite, and transducers of them in the engine's folder."""

    def __init__(self, storage: Storage) -> None:
        super().__init__(storage, _TABLE, min_size=1, max_size=MAX_SEGMENT_FRAMES)
        # A recording's number is never used again, so the cache cannot go stale.
        self.song = lru_cache(_CACHED_RECORDINGS)(self._song)

    def put(self, recording: int, transcription: Transcription) -> None:
        phones, n_frames = transcription
        row = (recording, int(n_frames.sum()), phones.astype("<u2").tobytes(), n_frames.astype("<u4").tobytes())
        self._database.execute("INSERT INTO phone_recordings VALUES (?, ?, ?, ?)", row)

    def delete(self, recording: int) -> None:
        self._database.execute("DELETE FROM phone_recordings WHERE recording = ?", (recording,))

    def transcription(self, recording: int) -> Transcription:
        query = "SELECT phones, lengths FROM phone_recordings WHERE recording = ?"
        phones, lengths = self._database.execute(query, (recording,)).fetchone()
        return Transcription(
            np.frombuffer(phones, "<u2").astype(np.int64), np.frombuffer(lengths, "<u4").astype(np.int64)
        )

    def sizes(self) -> Sizes:
        return dict(self._database.execute("SELECT recording, n_frames FROM phone_recordings"))

    def build(self, sizes: Sizes, path: Path) -> Integers:
        self._segment(sizes).transducer.save(path)
        return np.array([(recording, 0, n_frames) for recording, n_frames in sizes.items()])

    def open(self, path: Path, stretches: Integers) -> Segment:
        return Segment(Transducer.load(path), stretches[:, 0].tolist())

    def in_memory(self, sizes: Sizes) -> Iterable[Segment]:
        return list(map(self._segment, deal(sizes, MAX_SEGMENT_FRAMES)))

    def _segment(self, sizes: Sizes) -> Segment:
        return Segment(Transducer.build([self.transcription(recording).phones for recording in sizes]), list(sizes))

    def _song(self, recording: int) -> Song:
        phones, n_frames = self.transcription(recording)
        return Song(as_text(phones), np.cumsum(n_frames) - n_frames, phones.repeat(n_frames))
