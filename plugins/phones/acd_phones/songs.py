"""The library's transcriptions, and the transducers over them."""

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
# About 23 hours, or a million phones, which bounds the memory that one build takes.
MAX_SEGMENT_FRAMES = 1 << 22


class Song(NamedTuple):
    # A character for each phone, so that a factor can be found in it.
    text: str
    first_frames: Integers
    by_frame: Integers


class Book(NamedTuple):
    transducer: Transducer
    recordings: list[int]


def as_text(phones: Integers) -> str:
    return phones.astype("<u2").tobytes().decode("utf-16-le")


class Songs(Segments[Book]):
    def __init__(self, storage: Storage) -> None:
        super().__init__(storage, _TABLE, min_size=1, max_size=MAX_SEGMENT_FRAMES)
        # A recording's number is never used again, so what is remembered cannot go stale.
        self.song = lru_cache(256)(self._song)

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
        self._book(sizes).transducer.save(path)
        return np.array([(recording, 0, n_frames) for recording, n_frames in sizes.items()])

    def open(self, path: Path, stretches: Integers) -> Book:
        return Book(Transducer.load(path), stretches[:, 0].tolist())

    def in_memory(self, sizes: Sizes) -> Iterable[Book]:
        return list(map(self._book, deal(sizes, MAX_SEGMENT_FRAMES)))

    def _book(self, sizes: Sizes) -> Book:
        return Book(Transducer.build([self.transcription(recording).phones for recording in sizes]), list(sizes))

    def _song(self, recording: int) -> Song:
        phones, n_frames = self.transcription(recording)
        return Song(as_text(phones), np.cumsum(n_frames) - n_frames, phones.repeat(n_frames))
