"""The built-in engine: a network's descriptors retrieve candidates, and sketches verify them."""

from __future__ import annotations

import hashlib
import tempfile
from collections.abc import Collection, Iterable, Mapping, Set
from functools import cache, cached_property, partial
from pathlib import Path

import numpy as np
import pluggy
import xxhash

from acd_core.audio import Sound
from acd_core.engine import Alignment, AnyOf, Boundary, ClipDescriptor, Damage, Descriptor, Engine, Index, Storage
from acd_core.errors import LibraryError, UsageError
from acd_core.neural import segments, store
from acd_core.neural.calibration import Calibration
from acd_core.neural.examiner import NeuralExaminer
from acd_core.neural.features import STORED_HOPS, Features, extract
from acd_core.neural.frontend import FRAME_S, spectrogram
from acd_core.neural.matcher import AudioMatcher, match_features
from acd_core.neural.model import shipped_model
from acd_core.neural.neighbours import search
from acd_core.neural.retrieve import References
from acd_core.neural.scan import Scan, Scanner
from acd_core.neural.segments import VectorSegments
from acd_core.neural.store import Store
from acd_core.neural.stream import StreamMatcher
from acd_core.plugins import DEFAULT_INDEX
from acd_core.records import Effort
from acd_core.tally import Tally

_SCHEMA = (
    "CREATE TABLE neural_model (model BLOB NOT NULL)",
    "CREATE TABLE neural_index (name TEXT NOT NULL, model_hash BLOB NOT NULL)",
    *store.SCHEMA,
    segments.SCHEMA,
)
# A search among up to this many recordings reads their vectors, which is quicker than filtering the results of the
# whole index. The value was set by hand.
_FEW_RECORDINGS = 48
# One link joins a file to its group of duplicates. The second keeps it there if the user marks the first as wrong.
_ENOUGH_HOLDERS = 2
_hash = xxhash.xxh3_128_digest


class NeuralEngine(Engine):
    """Keeps the model and each recording's features in SQLite, and the nearest-neighbour index in files beside it."""

    def __init__(self, storage: Storage, plugins: pluggy.PluginManager) -> None:
        self._storage, self._database, self._plugins = storage, storage.database, plugins
        self._indexes: dict[str, VectorSegments] = {}

    @cached_property
    def descriptor(self) -> Descriptor:
        if _hash(model := self.model()) != self._model_hash():
            raise LibraryError("the library's model is damaged: run `acd check`")
        descriptor: Descriptor | None = self._plugins.hook.acd_descriptor(model=model)
        if descriptor is None:
            raise UsageError("the model is not one that `acd train` or an installed plugin made")
        if isinstance(descriptor, ClipDescriptor):
            raise UsageError("the model describes whole clips, and needs a new library with the cosine engine")
        return descriptor

    @cached_property
    def _store(self) -> Store:
        return Store(self._database, self.descriptor.n_dimensions, STORED_HOPS * self.descriptor.hop_frames)

    @cached_property
    def _scanner(self) -> Scanner:
        return Scanner(self._store)

    @property
    def _segments(self) -> VectorSegments:
        if (name := self.index()) not in self._indexes:
            self._indexes = {name: VectorSegments(self._storage, self._find_index(name), self._store)}
        return self._indexes[name]

    def create(self, model: bytes | None) -> None:
        for statement in _SCHEMA:
            self._database.execute(statement)
        self._keep(shipped_model() if model is None else model, DEFAULT_INDEX)
        # Load the model now, so that no library is made with a model that cannot be used.
        _ = self.descriptor

    def analyse(self, sounds: Iterable[Sound]) -> tuple[bytes, bytes]:
        return extract(self.descriptor, spectrogram(sounds))

    def store(self, recording: int, analysis: tuple[bytes, bytes]) -> None:
        self._store.put(recording, Features.unpack(*analysis, self.descriptor.n_dimensions))

    def forget(self, recording: int) -> None:
        self._store.delete(recording)

    def settle(self, tally: Tally) -> None:
        self._segments.settle()

    def check(self, recordings: Set[int]) -> Damage:
        repairs = self._check_model()
        for recording in self._store.damaged():
            self.forget(recording)
        damage = self._segments.check(recordings, self.forget)
        # Build a tiny index, so that a faulty installation shows now and not when the library first needs an index.
        with tempfile.TemporaryDirectory() as folder:
            vectors = np.eye(self.descriptor.n_dimensions, dtype=np.float32)
            self._find_index(self.index()).build(vectors, Path(folder, "trial"))
        return Damage(damage.recordings, [*repairs, *damage.repairs])

    def index(self) -> str:
        return next((str(name) for (name,) in self._database.execute("SELECT name FROM neural_index")), DEFAULT_INDEX)

    def use_index(self, name: str) -> None:
        if name != self.index():
            self._find_index(name)
            self._database.execute("UPDATE neural_index SET name = ?", (name,))
            self._database.execute("DELETE FROM neural_segments")

    def matcher(self, among: Collection[int] | None, effort: Effort) -> AudioMatcher:
        references = partial(self.references, among)
        # A query of the whole library may be watched while the library changes, so its references are not cached.
        return AudioMatcher(self.descriptor, references if among is None else cache(references), effort)

    def stream_matcher(self, effort: Effort) -> StreamMatcher:
        return StreamMatcher(self.descriptor, partial(self.references, None), effort)

    def match_stored(self, recording: int, among: Collection[int]) -> list[Alignment]:
        if recording not in self._segments.contents().sizes:
            return []
        return match_features(self.descriptor, self.references(among), self._store.features(recording))

    def examiner(self) -> NeuralExaminer:
        return NeuralExaminer(Calibration.of(self.descriptor.calibration))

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
        """Return the recordings in `among`, or all, as they are stored at this moment."""
        contents = self._segments.contents()
        searched, sizes, scanner, wanted = contents.segments, contents.sizes, self._scanner, contents.wanted(among)
        total_size = contents.total_size
        if among is not None and len(among) <= _FEW_RECORDINGS:
            sizes = {each: contents.sizes[each] for each in among if each in contents.sizes}
            searched, scanner = list(self._segments.in_memory(sizes)), Scanner(self._store)
            total_size = sum(sizes.values())

        def scan_within(max_s: float) -> Scan | None:
            # The sizes are quick to check, but they leave out silence, which a scan has to go through.
            is_short = total_size * self._store.window_frames * FRAME_S <= max_s
            return partial(scanner.peaks, wanted=wanted) if is_short and scanner.hold(sizes, max_s) else None

        return References(
            search=partial(search, searched, wanted=wanted),
            scanner=scan_within,
            store=self._store,
            duration_s=contents.total_size * self._store.window_frames * FRAME_S,
            max_holders=_ENOUGH_HOLDERS if isinstance(among, AnyOf) else None,
        )

    def boundary(self) -> Boundary:
        return Boundary(**self.descriptor.calibration.get("boundary", {}))

    def model(self) -> bytes:
        return next((bytes(model) for (model,) in self._database.execute("SELECT model FROM neural_model")), b"")

    def _keep(self, model: bytes, index: str) -> None:
        for table, row in {"neural_model": (model,), "neural_index": (index, _hash(model))}.items():
            self._database.execute(f"DELETE FROM {table}")
            self._database.execute(f"INSERT INTO {table} VALUES ({', '.join('?' * len(row))})", row)

    def _model_hash(self) -> bytes | None:
        return next((bytes(known) for (known,) in self._database.execute("SELECT model_hash FROM neural_index")), None)

    def _check_model(self) -> list[str]:
        """Restore a damaged copy of the shipped model, and return a sentence about the repair if there was one."""
        actual, expected = _hash(self.model()), self._model_hash()
        if actual == expected:
            return []
        if _hash(shipped_model()) not in (actual, expected):
            raise LibraryError("the library's model is damaged, and is not the shipped one: run `acd upgrade`")
        self._keep(shipped_model(), self.index())
        return ["The model was damaged, and is restored"]

    def _find_index(self, name: str) -> Index:
        index: Index | None = self._plugins.hook.acd_index(name=name)
        if index is None:
            raise UsageError(f"no installed plugin has an index called {name!r}")
        return index
