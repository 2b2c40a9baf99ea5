"""The built-in engine: a network's descriptors retrieve candidates, and sketches verify them."""

from __future__ import annotations

import hashlib
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache, partial

import numpy as np
import pluggy

from acd_core.audio import Floats, Sound
from acd_core.engine import Alignment, Boundary, Descriptor, Engine, Storage
from acd_core.errors import UsageError
from acd_core.neural import segments
from acd_core.neural.features import STORED_HOPS, Features, extract, to_vectors
from acd_core.neural.frontend import FRAME_S, spectrogram
from acd_core.neural.matcher import AudioMatcher, match_features
from acd_core.neural.model import shipped_model
from acd_core.neural.retrieve import References
from acd_core.neural.segments import Segment, Segments
from acd_core.records import Effort

_SCHEMA = (
    "CREATE TABLE neural_model (model BLOB NOT NULL)",
    """CREATE TABLE neural_recordings (
        id INTEGER PRIMARY KEY, n_vectors INTEGER NOT NULL, descriptors BLOB NOT NULL, sketch BLOB NOT NULL
    )""",
    # Lets the sizes be listed without reading past the blobs.
    "CREATE INDEX neural_sizes ON neural_recordings (id, n_vectors)",
    segments.SCHEMA,
)
_CACHED_RECORDINGS = 1024
# Against so few recordings, reading their vectors is quicker than sifting the whole index for them.
_FEW_RECORDINGS = 16


@dataclass(frozen=True)
class _Contents:
    version: tuple[int, int]
    n_vectors: dict[int, int]
    total_vectors: int
    segments: list[Segment]


class NeuralEngine(Engine):
    def __init__(self, storage: Storage, plugins: pluggy.PluginManager) -> None:
        self._storage, self._database, self._plugins = storage, storage.database, plugins
        self._contents: _Contents | None = None
        self._features = lru_cache(_CACHED_RECORDINGS)(self._read_features)

    @cached_property
    def descriptor(self) -> Descriptor:
        descriptor: Descriptor | None = self._plugins.hook.acd_descriptor(model=self.model())
        if descriptor is None:
            raise UsageError("the model is not one that `acd train` or an installed plugin made")
        return descriptor

    @cached_property
    def _segments(self) -> Segments:
        def vectors_of(recording: int) -> Floats:
            return to_vectors(self._read_features(recording).descriptors)

        return Segments(self._storage, self._plugins.hook.acd_index(), self.descriptor.n_dimensions, vectors_of)

    def create(self, model: bytes | None) -> None:
        for statement in _SCHEMA:
            self._database.execute(statement)
        self._database.execute("INSERT INTO neural_model VALUES (?)", (shipped_model() if model is None else model,))
        _ = self.descriptor  # Refuse a bad model before the library exists.

    def analyse(self, sounds: Iterable[Sound]) -> tuple[bytes, bytes]:
        return extract(self.descriptor, spectrogram(sounds))

    def store(self, recording: int, analysis: tuple[bytes, bytes]) -> None:
        descriptors = Features.unpack(*analysis, self.descriptor.n_dimensions).descriptors
        row = (recording, int(np.count_nonzero(descriptors.any(axis=1))), *analysis)
        self._database.execute("INSERT INTO neural_recordings VALUES (?, ?, ?, ?)", row)

    def forget(self, recording: int) -> None:
        self._database.execute("DELETE FROM neural_recordings WHERE id = ?", (recording,))

    def settle(self) -> None:
        self._segments.settle(self._n_vectors())

    def matcher(self, among: Collection[int] | None, effort: Effort) -> AudioMatcher:
        references = partial(self.references, among)
        # Against the whole library, a long query sees what is added while it runs.
        return AudioMatcher(self.descriptor, references if among is None else cache(references), effort)

    def match_stored(self, recording: int, among: Collection[int]) -> list[Alignment]:
        references = self.references(among)
        assert self._contents
        if recording not in self._contents.n_vectors:
            return []
        return match_features(self.descriptor, references, self._features(recording))

    def is_current(self, model: bytes | None) -> bool:
        return self.model() == (shipped_model() if model is None else model)

    def facts(self) -> Mapping[str, str | int | float]:
        return {
            "model": hashlib.sha256(self.model()).hexdigest()[:16],
            "model_is_shipped": self.is_current(None),
            "descriptors": sum(self._n_vectors().values()),
            "index_segments": self._database.execute("SELECT count(*) FROM neural_segments").fetchone()[0],
        }

    def references(self, among: Collection[int] | None) -> References:
        # The first number moves with other connections' writes, the second with this one's.
        version = self._database.execute("PRAGMA data_version").fetchone()[0], self._database.total_changes
        if self._contents is None or self._contents.version != version:
            n_vectors = self._n_vectors()
            self._contents = _Contents(version, n_vectors, sum(n_vectors.values()), self._segments.all(n_vectors))
        contents = self._contents
        searched = contents.segments
        if among is not None and len(among) <= _FEW_RECORDINGS:
            searched = [self._segments.exact(each for each in among if each in contents.n_vectors)]
        window_frames = STORED_HOPS * self.descriptor.hop_frames
        return References(
            search=partial(segments.search, searched, wanted=contents.n_vectors if among is None else among),
            features=self._features,
            window_frames=window_frames,
            duration_s=contents.total_vectors * window_frames * FRAME_S,
        )

    def boundary(self) -> Boundary:
        return Boundary(**self.descriptor.calibration.get("boundary", {}))

    def model(self) -> bytes:
        return bytes(self._database.execute("SELECT model FROM neural_model").fetchone()[0])

    def _n_vectors(self) -> dict[int, int]:
        return dict(self._database.execute("SELECT id, n_vectors FROM neural_recordings"))

    def _read_features(self, recording: int) -> Features:
        query = "SELECT descriptors, sketch FROM neural_recordings WHERE id = ?"
        descriptors, sketch = self._database.execute(query, (recording,)).fetchone() or (b"", b"")
        return Features.unpack(descriptors, sketch, self.descriptor.n_dimensions)
