"""Ranks a library's files by how much they sound like a query. None of them need be a copy of it."""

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
from acd_core.decoding.sources import AudioLike, File, PathLike, absolute, as_clip
from acd_core.plugins import installed_plugins
from acd_core.windows import Windows
from acd_learning.vectors import Vectors
from acd_similar.choices import Distance
from acd_similar.model import Model, distances
from acd_similar.texture import RATE_HZ, WINDOW_S

FILE_NAME = "similar.sqlite"
_REAL_TIMES = 250


@dataclass(frozen=True)
class Neighbour:
    query: str
    rank: int
    file: str
    distance: float


class Similar:
    """The library as it is now. Files that were not described before are read once, which `tally` shows."""

    def __init__(self, library: Library, model: PathLike | None = None, *, tally: Tally | None = None) -> None:
        decoder_process.prepare()
        self._model, entries = Model(model), library.entries()
        describer = _Describer(self._model, {entry.path: entry for entry in entries})
        kept = library.directory / FILE_NAME if os.access(library.directory, os.W_OK) else None
        vectors = Vectors(kept, self._model.name, describer.describe).of(
            {entry.path: entry.samples_hash for entry in entries},
            tally or Tally(),
            jobs=library.jobs,
            cost_s=fmean([WINDOW_S, *(max(WINDOW_S, entry.duration_s) for entry in entries)]) / _REAL_TIMES,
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
        """Return the nearest files but the query itself. Raise DecodeError if it is silent or cannot be read."""
        source = File.at(absolute(query)) if isinstance(query, str | os.PathLike) else as_clip(query, sample_rate_hz)
        windows = Windows(RATE_HZ, WINDOW_S, WINDOW_S).cut(listen(source.audio(installed_plugins()).blocks))
        if not len(vector := self._model.describe(window.samples for window in windows)):
            raise DecodeError("it is silent")
        apart = distances(vector, self._vectors.reshape(-1, len(vector)), Distance(distance))
        others = (row for row in np.argsort(apart, kind="stable") if self._names[row] != source.name)
        ranked = enumerate(islice(others, count), 1)
        return [Neighbour(source.name, rank, self._names[row], float(apart[row])) for rank, row in ranked]


@dataclass(frozen=True)
class _Describer:
    model: Model
    entries: Mapping[str, Entry]

    def describe(self, name: str) -> Floats:
        if self.entries[name].modified_ns is None:
            raise DecodeError("it was added from memory, and this needs its audio")
        # Its vector is kept under the hash of what was indexed.
        if self.entries[name].has_changed():
            raise DecodeError("it has changed: run `acd index` on it")
        return self.model.describe_file(name)
