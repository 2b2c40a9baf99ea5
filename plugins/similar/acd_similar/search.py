"""Ranks a library's files by how much they sound like a query, whether or not any of them is a copy of it."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import islice
from statistics import fmean

import numpy as np

from acd_core import DecodeError, Entry, Library, Tally
from acd_core.audio import Floats, listen
from acd_core.decoding import decoder_process
from acd_core.windows import Windows
from acd_learning.files import AudioLike, PathLike, open_audio
from acd_learning.vectors import VectorCache
from acd_similar.choices import Distance
from acd_similar.model import Model, distances
from acd_similar.texture import RATE_HZ, WINDOW_S

# The vectors are cached in this file in the library's folder.
FILE_NAME = "similar.sqlite"
# One core describes roughly this many seconds of audio in a second. The figure only decides whether to start workers.
_AUDIO_S_PER_S = 250


@dataclass(frozen=True)
class Neighbour:
    """One result of a search. The nearest file has rank 1."""

    query: str
    rank: int
    file: str
    distance: float


class Similar:
    """Searches the files that a library holds when this object is made.

    Files that have not been described before are read once, with their progress shown on `tally`.
    """

    def __init__(self, library: Library, model: PathLike | None = None, *, tally: Tally | None = None) -> None:
        decoder_process.prepare()
        self._model = Model(model)
        entries = library.entries()
        describer = _Describer(self._model, {entry.path: entry for entry in entries})
        cache_path = library.directory / FILE_NAME if os.access(library.directory, os.W_OK) else None
        vectors = VectorCache(cache_path, self._model.name, describer.describe).of(
            {entry.path: entry.samples_hash for entry in entries},
            tally or Tally(),
            jobs=library.jobs,
            cost_s=fmean([WINDOW_S, *(max(WINDOW_S, entry.duration_s) for entry in entries)]) / _AUDIO_S_PER_S,
        )
        self._names = [name for name, vector in vectors.items() if len(vector)]
        self._vectors = np.array([vectors[name] for name in self._names])

    def search(
        self,
        query: AudioLike,
        count: int = 10,
        *,
        distance: Distance = Distance.EUCLIDEAN,
        sample_rate_hz: int | None = None,
    ) -> list[Neighbour]:
        """Return the `count` nearest files other than the query. Raise DecodeError if it is silent or unreadable."""
        name, audio = open_audio(query, sample_rate_hz)
        windows = Windows(RATE_HZ, WINDOW_S, WINDOW_S).cut(listen(audio.blocks))
        vector = self._model.describe(window.samples for window in windows)
        if not len(vector):
            raise DecodeError("it is silent")
        to_files = distances(vector, self._vectors.reshape(-1, len(vector)), Distance(distance))
        others = (row for row in np.argsort(to_files, kind="stable") if self._names[row] != name)
        ranked = enumerate(islice(others, count), 1)
        return [Neighbour(name, rank, self._names[row], float(to_files[row])) for rank, row in ranked]


@dataclass(frozen=True)
class _Describer:
    model: Model
    entries: Mapping[str, Entry]

    def describe(self, name: str) -> Floats:
        if self.entries[name].is_clip:
            raise DecodeError("it was added from memory, and this needs its audio")
        # The vector would be cached under the hash of the audio that was indexed, so the file must still hold that
        # audio.
        if self.entries[name].has_changed():
            raise DecodeError("it has changed: run `acd index` on it")
        return self.model.describe_file(name)
