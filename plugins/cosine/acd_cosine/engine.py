"""The engine for models that describe whole clips.

Audio is cut into windows that overlap by half, and each window becomes one unit vector. A window of a query matches the
stored windows that are nearest by cosine. Nothing verifies a match, so its times are only as exact as the windows.
"""

from __future__ import annotations

import hashlib
from collections.abc import Collection, Iterable, Iterator, Mapping, Set
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pluggy

from acd_core import Alignment, Effort, Engine, Sound, Storage, UsageError
from acd_core.audio import Doubles, Floats, Integers
from acd_core.engine import ClipDescriptor, Damage, extend_tracks
from acd_core.odds import EVEN_ODDS_SCORE, Chances, least_score, probability
from acd_core.windows import Window, Windows

_SCHEMA = (
    "CREATE TABLE cosine_model (model BLOB NOT NULL)",
    "CREATE TABLE cosine_windows (recording INTEGER NOT NULL, start_s REAL NOT NULL, end_s REAL NOT NULL, vector BLOB)",
    "CREATE INDEX cosine_windows_by_recording ON cosine_windows (recording)",
)
# One stored window: its start and end in seconds, and its vector as 16-bit floats.
type Row = tuple[float, float, bytes]


@dataclass(frozen=True)
class _Stored:
    """The stored windows in memory, one row for each."""

    recordings: Integers
    spans_s: Doubles
    vectors: Floats

    def among(self, recordings: Collection[int]) -> _Stored:
        rows = np.isin(self.recordings, list(recordings))
        return _Stored(self.recordings[rows], self.spans_s[rows], self.vectors[rows])


class CosineEngine(Engine):
    """Keeps every window's vector in SQLite, and searches them all in memory."""

    def __init__(self, storage: Storage, plugins: pluggy.PluginManager) -> None:
        self._storage = storage
        self._database = storage.database
        self._plugins = plugins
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
        # Try the model now, so that no library is made with a model that cannot run.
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
        """Return the stored windows, which are read again only when the library has changed."""
        if (version := self._storage.version()) not in self._loaded:
            rows = self._database.execute("SELECT * FROM cosine_windows").fetchall()
            stored = _Stored(
                recordings=np.array([recording for recording, *_ in rows], np.int64),
                spans_s=np.array([(start_s, end_s) for _, start_s, end_s, _ in rows]).reshape(-1, 2),
                vectors=np.array([np.frombuffer(vector, "<f2") for *_, vector in rows], np.float32),
            )
            self._loaded = {version: stored}
        return self._loaded[version]


def _windows(descriptor: ClipDescriptor) -> Windows:
    return Windows(descriptor.rate_hz, descriptor.window_s, descriptor.window_s / 2)


class _Matcher:
    """Matches each window of a query, and joins consecutive windows that go on through one reference."""

    def __init__(self, descriptor: ClipDescriptor, stored: _Stored, among: Collection[int] | None) -> None:
        self._descriptor = descriptor
        self._windows = _windows(descriptor)
        self._library_s = len(stored.recordings) * descriptor.window_s / 2
        self._stored = stored if among is None else stored.among(among)
        self._chances = Chances()
        self._tracks: list[Alignment] = []

    def feed(self, sound: Sound) -> list[Alignment]:
        return [done for window in self._windows.feed(sound) for done in self._follow(window)]

    def flush(self) -> list[Alignment]:
        return [done for window in self._windows.flush() for done in self._follow(window)] + self.ongoing()

    def ongoing(self) -> list[Alignment]:
        return list(self._tracks)

    def _follow(self, window: Window) -> list[Alignment]:
        """Extend the tracks with this window's matches, and return the tracks that it does not continue."""
        ended, self._tracks = extend_tracks(self._tracks, self._nearest(window), self._continues)
        self._chances.note(ended)
        return ended

    def _continues(self, piece: Alignment, track: Alignment) -> bool:
        slip_s = (piece.reference_end_s - track.reference_end_s) - (piece.query_end_s - track.query_end_s)
        is_touching = piece.query_start_s <= track.query_end_s and abs(slip_s) <= self._descriptor.window_s / 2
        # An unlikely match must not lengthen a likely one.
        return is_touching and (piece.score >= EVEN_ODDS_SCORE) == (track.score >= EVEN_ODDS_SCORE)

    def _nearest(self, window: Window) -> Iterator[Alignment]:
        """Yield the best window of the nearest recording, and of any others that are likely copies too."""
        if not len(self._stored.recordings):
            return
        cosines = self._stored.vectors @ self._descriptor.describe_clip(window.samples)
        seen: set[int] = set()
        chances = self._chances.log(window.end_s, self._library_s)
        for row in np.argsort(-cosines):
            score = probability(self._descriptor.log_odds(float(cosines[row])) - chances)
            if score < (EVEN_ODDS_SCORE if seen else least_score(self._library_s)):
                return
            if (recording := int(self._stored.recordings[row])) not in seen:
                seen.add(recording)
                start_s, end_s = self._stored.spans_s[row].tolist()
                yield Alignment(recording, score, window.start_s, window.end_s, start_s, end_s)
