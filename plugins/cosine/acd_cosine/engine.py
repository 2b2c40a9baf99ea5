"""The engine for descriptors of whole clips: the nearest stored windows, by cosine alone, with no verification."""

from __future__ import annotations

import hashlib
from collections.abc import Collection, Iterable, Iterator, Mapping, Set
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pluggy

from acd_core.audio import Doubles, Floats, Integers, Sound
from acd_core.engine import Alignment, ClipDescriptor, Damage, Engine, Storage
from acd_core.errors import UsageError
from acd_core.odds import EVEN_ODDS_SCORE, Chances, least_score, probability
from acd_core.records import Effort
from acd_core.windows import Window, Windows

_SCHEMA = (
    "CREATE TABLE cosine_model (model BLOB NOT NULL)",
    "CREATE TABLE cosine_windows (recording INTEGER NOT NULL, start_s REAL NOT NULL, end_s REAL NOT NULL, vector BLOB)",
    "CREATE INDEX cosine_windows_by_recording ON cosine_windows (recording)",
)
Row = tuple[float, float, bytes]


@dataclass(frozen=True)
class _Stored:
    recordings: Integers
    spans_s: Doubles
    vectors: Floats


class CosineEngine(Engine):
    def __init__(self, storage: Storage, plugins: pluggy.PluginManager) -> None:
        self._storage, self._database, self._plugins = storage, storage.database, plugins
        self._loaded: dict[tuple[int, int], _Stored] = {}

    @cached_property
    def _descriptor(self) -> ClipDescriptor:
        if not isinstance(descriptor := self._plugins.hook.acd_descriptor(model=self.model()), ClipDescriptor):
            raise UsageError("the cosine engine needs a --model that describes whole clips, as from `acd clap train`")
        return descriptor

    def create(self, model: bytes | None) -> None:
        for statement in _SCHEMA:
            self._database.execute(statement)
        self._database.execute("INSERT INTO cosine_model VALUES (?)", (model or b"",))
        # Refuse a model that cannot run before the library exists.
        self._descriptor.describe_clip(np.zeros(self._descriptor.rate_hz, np.float32))

    def analyse(self, sounds: Iterable[Sound]) -> list[Row]:
        return [
            (start_s, end_s, self._descriptor.describe_clip(samples).astype("<f2").tobytes())
            for start_s, end_s, samples in _windows(self._descriptor).cut(sounds)
        ]

    def store(self, recording: int, analysis: list[Row]) -> None:
        rows = [(recording, *row) for row in analysis]
        self._database.executemany("INSERT INTO cosine_windows VALUES (?, ?, ?, ?)", rows)

    def forget(self, recording: int) -> None:
        self._database.execute("DELETE FROM cosine_windows WHERE recording = ?", (recording,))

    def check(self, recordings: Set[int]) -> Damage:
        for stray in set(self._stored().recordings.tolist()) - recordings:
            self.forget(stray)
        return Damage()

    def matcher(self, among: Collection[int] | None, effort: Effort) -> _Matcher:
        return _Matcher(self._descriptor, self._stored(), among)

    def is_current(self, model: bytes | None) -> bool:
        return model in (None, self.model())

    def model(self) -> bytes:
        return bytes(self._database.execute("SELECT model FROM cosine_model").fetchone()[0])

    def facts(self) -> Mapping[str, str | int | float]:
        return {"model": hashlib.sha256(self.model()).hexdigest()[:16], "descriptors": len(self._stored().recordings)}

    def _stored(self) -> _Stored:
        if (version := self._storage.version()) not in self._loaded:
            rows = self._database.execute("SELECT * FROM cosine_windows").fetchall()
            vectors = np.array([np.frombuffer(row[3], "<f2") for row in rows], np.float32)
            spans_s = np.array([row[1:3] for row in rows]).reshape(-1, 2)
            self._loaded = {version: _Stored(np.array([row[0] for row in rows], np.int64), spans_s, vectors)}
        return self._loaded[version]


def _windows(descriptor: ClipDescriptor) -> Windows:
    return Windows(descriptor.rate_hz, descriptor.window_s, descriptor.window_s / 2)


class _Matcher:
    def __init__(self, descriptor: ClipDescriptor, stored: _Stored, among: Collection[int] | None) -> None:
        self._descriptor, self._windows = descriptor, _windows(descriptor)
        self._library_s = len(stored.recordings) * descriptor.window_s / 2
        rows = slice(None) if among is None else np.isin(stored.recordings, list(among))
        self._stored = _Stored(*(column[rows] for column in vars(stored).values()))
        self._chances, self._open = Chances(), dict[int, Alignment]()

    def feed(self, sound: Sound) -> list[Alignment]:
        return [done for window in self._windows.feed(sound) for done in self._follow(window)]

    def flush(self) -> list[Alignment]:
        return [done for window in self._windows.flush() for done in self._follow(window)] + self.ongoing()

    def ongoing(self) -> list[Alignment]:
        return list(self._open.values())

    def _follow(self, window: Window) -> list[Alignment]:
        """Join windows that go on through one reference, and return the runs that this one ends."""
        ended, self._open = self._open, {each.recording: each for each in self._nearest(window)}
        for recording in ended.keys() & self._open.keys():
            earlier, later = ended[recording], self._open[recording]
            slip_s = (later.reference_end_s - earlier.reference_end_s) - (later.query_end_s - earlier.query_end_s)
            touching = later.query_start_s <= earlier.query_end_s and abs(slip_s) <= self._descriptor.window_s / 2
            # A long shot must not lengthen a real copy.
            if touching and (later.score >= EVEN_ODDS_SCORE) == (earlier.score >= EVEN_ODDS_SCORE):
                self._open[recording] = ended.pop(recording).joined(later)
        self._chances.note(ended.values())
        return list(ended.values())

    def _nearest(self, window: Window) -> Iterator[Alignment]:
        """Yield the best window of the nearest recording, and of any others that are likely copies too."""
        if not len(self._stored.recordings):
            return
        cosines, seen = self._stored.vectors @ self._descriptor.describe_clip(window.samples), set[int]()
        chances = self._chances.log(window.end_s, self._library_s)
        for row in np.argsort(-cosines):
            score = probability(self._descriptor.log_odds(float(cosines[row])) - chances)
            if score < (EVEN_ODDS_SCORE if seen else least_score(self._library_s)):
                return
            if (recording := int(self._stored.recordings[row])) not in seen:
                seen.add(recording)
                start_s, end_s = self._stored.spans_s[row].tolist()
                yield Alignment(recording, score, window.start_s, window.end_s, start_s, end_s)
