"""The built-in engine: a network's descriptors retrieve candidates, and sketches verify them."""

from __future__ import annotations

import hashlib
from collections.abc import Collection, Iterable, Mapping
from functools import cache, cached_property, partial

import pluggy

from acd_core.audio import Sound
from acd_core.engine import Alignment, Boundary, ClipDescriptor, Descriptor, Engine, Index, Storage
from acd_core.errors import UsageError
from acd_core.neural import segments, store
from acd_core.neural.features import STORED_HOPS, Features, extract
from acd_core.neural.frontend import FRAME_S, spectrogram
from acd_core.neural.matcher import AudioMatcher, match_features
from acd_core.neural.model import shipped_model
from acd_core.neural.neighbours import search
from acd_core.neural.retrieve import References
from acd_core.neural.segments import VectorSegments
from acd_core.neural.store import Store
from acd_core.plugins import DEFAULT_INDEX
from acd_core.records import Effort
from acd_core.tally import Tally

_SCHEMA = (
    "CREATE TABLE neural_model (model BLOB NOT NULL)",
    "CREATE TABLE neural_index (name TEXT NOT NULL)",
    *store.SCHEMA,
    segments.SCHEMA,
)
# Against so few recordings, reading their vectors is quicker than sifting the whole index for them.
_FEW_RECORDINGS = 48


class NeuralEngine(Engine):
    def __init__(self, storage: Storage, plugins: pluggy.PluginManager) -> None:
        self._storage, self._database, self._plugins = storage, storage.database, plugins
        self._indexes: dict[str, VectorSegments] = {}

    @cached_property
    def descriptor(self) -> Descriptor:
        descriptor: Descriptor | None = self._plugins.hook.acd_descriptor(model=self.model())
        if descriptor is None:
            raise UsageError("the model is not one that `acd train` or an installed plugin made")
        if isinstance(descriptor, ClipDescriptor):
            raise UsageError("the model describes whole clips, and needs a new library with the cosine engine")
        return descriptor

    @cached_property
    def _store(self) -> Store:
        return Store(self._database, self.descriptor.n_dimensions, STORED_HOPS * self.descriptor.hop_frames)

    @property
    def _segments(self) -> VectorSegments:
        if (name := self.index()) not in self._indexes:
            self._indexes = {name: VectorSegments(self._storage, self._find_index(name), self._store)}
        return self._indexes[name]

    def create(self, model: bytes | None) -> None:
        for statement in _SCHEMA:
            self._database.execute(statement)
        self._database.execute("INSERT INTO neural_model VALUES (?)", (shipped_model() if model is None else model,))
        self._database.execute("INSERT INTO neural_index VALUES (?)", (DEFAULT_INDEX,))
        _ = self.descriptor  # Refuse a bad model before the library exists.

    def analyse(self, sounds: Iterable[Sound]) -> tuple[bytes, bytes]:
        return extract(self.descriptor, spectrogram(sounds))

    def store(self, recording: int, analysis: tuple[bytes, bytes]) -> None:
        self._store.put(recording, Features.unpack(*analysis, self.descriptor.n_dimensions))

    def forget(self, recording: int) -> None:
        self._store.delete(recording)

    def settle(self, tally: Tally) -> None:
        self._segments.settle()

    def index(self) -> str:
        return str(self._database.execute("SELECT name FROM neural_index").fetchone()[0])

    def use_index(self, name: str) -> None:
        if name != self.index():
            self._find_index(name)
            self._database.execute("UPDATE neural_index SET name = ?", (name,))
            self._database.execute("DELETE FROM neural_segments")

    def matcher(self, among: Collection[int] | None, effort: Effort) -> AudioMatcher:
        references = partial(self.references, among)
        if among is not None:
            return AudioMatcher(self.descriptor, cache(references), effort, glancing=False)
        # This may be a stream, which sees what is added while it runs.
        return AudioMatcher(self.descriptor, references, effort)

    def match_stored(self, recording: int, among: Collection[int]) -> list[Alignment]:
        if recording not in self._segments.contents().sizes:
            return []
        return match_features(self.descriptor, self.references(among), self._store.features(recording))

    def is_current(self, model: bytes | None) -> bool:
        return self.model() == (shipped_model() if model is None else model)

    def facts(self) -> Mapping[str, str | int | float]:
        return {
            "model": hashlib.sha256(self.model()).hexdigest()[:16],
            "model_is_shipped": self.is_current(None),
            "descriptors": sum(self._store.n_vectors().values()),
            "index": self.index(),
            "index_segments": self._database.execute("SELECT count(*) FROM neural_segments").fetchone()[0],
        }

    def references(self, among: Collection[int] | None) -> References:
        contents = self._segments.contents()
        searched = contents.segments
        if among is not None and len(among) <= _FEW_RECORDINGS:
            searched = list(self._segments.in_memory({each: contents.sizes.get(each, 0) for each in among}))
        return References(
            search=partial(search, searched, wanted=contents.wanted(among)),
            store=self._store,
            duration_s=contents.total_size * self._store.window_frames * FRAME_S,
        )

    def boundary(self) -> Boundary:
        return Boundary(**self.descriptor.calibration.get("boundary", {}))

    def model(self) -> bytes:
        return bytes(self._database.execute("SELECT model FROM neural_model").fetchone()[0])

    def _find_index(self, name: str) -> Index:
        index: Index | None = self._plugins.hook.acd_index(name=name)
        if index is None:
            raise UsageError(f"no installed plugin has an index called {name!r}")
        return index
