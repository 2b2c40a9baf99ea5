"""The engine that stores each recording as a string of phones.

A new library has no phones yet. Its first recordings wait in a table of band energies, until `settle` learns the phones
from them and transcribes them.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Set
from dataclasses import replace

import numpy as np

from acd_classical.bands import SILENT_POWER
from acd_classical.lines import MIN_ITEMS, Window
from acd_classical.matcher import WindowMatcher
from acd_core import Effort, Engine, LibraryError, Sound, Storage, Tally
from acd_core.audio import Floats
from acd_core.engine import Damage
from acd_phones import songs
from acd_phones.acoustics import Transcription
from acd_phones.features import BANK, N_BANDS, cepstra
from acd_phones.model import Model
from acd_phones.songs import Songs
from acd_phones.window import PhoneWindow

_SCHEMA = (
    "CREATE TABLE phone_model (model BLOB NOT NULL)",
    "CREATE TABLE phone_waiting (recording INTEGER PRIMARY KEY, log_energies BLOB NOT NULL)",
    *songs.SCHEMA,
)
# These values were set by hand. More training audio gives phones that suit more kinds of sound, and takes longer.
# Phones are learnt from at most an hour of audio, taken in pieces of 20 s from all over the first recordings.
MAX_TRAINING_S = 3600.0
PIECE_FRAMES = 1000
# Phones that were learnt from under half of that are worth learning again once the library is this many times as long
# as their training audio.
OUTGROWN_RATIO = 4
# A waiting recording has a 16-bit float for each band of each frame.
_WAITING_FRAME_BYTES = 2 * N_BANDS


class PhoneEngine(Engine):
    """Matches with phones that it learns from the library's first recordings, or is given as a model."""

    def __init__(self, storage: Storage) -> None:
        self._database = storage.database
        self._songs = Songs(storage)
        self._loaded: Model | None = None

    @property
    def _model(self) -> Model | None:
        if self._loaded is None and (model := self.model()):
            self._loaded = Model.load(model)
        return self._loaded

    def create(self, model: bytes | None) -> None:
        for statement in _SCHEMA:
            self._database.execute(statement)
        if model is not None:
            # Load the model now, so that no library is made with a model that cannot be used.
            Model.load(model)
            self._database.execute("INSERT INTO phone_model VALUES (?)", (model,))

    def model(self) -> bytes | None:
        return next((bytes(model) for (model,) in self._database.execute("SELECT model FROM phone_model")), None)

    def is_current(self, model: bytes | None) -> bool:
        return not self._is_outgrown() if model is None else model == self.model()

    def analyse(self, sounds: Iterable[Sound]) -> Transcription | bytes:
        """Return the recording's transcription, or its packed log energies if there are no phones yet."""
        energies = BANK.energies(sounds)
        if self._model:
            return _transcribed(self._model, energies)
        return np.log(energies + 1e-15).astype("<f2").tobytes()

    def store(self, recording: int, analysis: Transcription | bytes) -> None:
        if isinstance(analysis, bytes):
            self._database.execute("INSERT INTO phone_waiting VALUES (?, ?)", (recording, analysis))
        else:
            self._songs.put(recording, analysis)

    def forget(self, recording: int) -> None:
        self._songs.delete(recording)
        self._database.execute("DELETE FROM phone_waiting WHERE recording = ?", (recording,))

    def settle(self, tally: Tally) -> None:
        if waiting := self._waiting():
            self._learn(waiting, tally)
        self._songs.settle()
        if self._is_outgrown():
            tally.warn("the phones were learnt from a small part of this library: `acd upgrade` learns them again")

    def matcher(self, among: Collection[int] | None, effort: Effort) -> WindowMatcher:
        if self._waiting():
            raise LibraryError("the library has no phones yet: `acd index` was interrupted, or needs more varied sound")

        def open_window(energies: Floats) -> Window | None:
            if not self._model or np.count_nonzero(energies.sum(axis=1) > SILENT_POWER) < MIN_ITEMS:
                return None
            return PhoneWindow(self._model, self._songs, energies, among, effort)

        return WindowMatcher(BANK, open_window)

    def check(self, recordings: Set[int]) -> Damage:
        return self._songs.check(recordings - self._waiting().keys(), self.forget)

    def facts(self) -> Mapping[str, str | int | float]:
        if not (model := self._model):
            return {"phones": 0}
        transducers = [segment.transducer for segment in self._songs.contents().segments]
        return {
            "phones": int(model.phones.weights.any(axis=0).sum()),
            "trained_s": round(model.trained_s, 1),
            "edit_distances": " ".join(f"{distance:.3f}" for distance in model.edit_distances),
            "transducer_states": sum(len(each.arcs) - 1 for each in transducers),
            "transducer_arcs": sum(len(each.phones) + len(each.songs) for each in transducers),
        }

    def _is_outgrown(self) -> bool:
        if not self._model or self._model.trained_s > MAX_TRAINING_S / 2:
            return False
        return sum(self._songs.sizes().values()) * BANK.frame_s > OUTGROWN_RATIO * self._model.trained_s

    def _waiting(self) -> dict[int, int]:
        """Count the frames of each recording that has no transcription yet."""
        query = f"SELECT recording, length(log_energies) / {_WAITING_FRAME_BYTES} FROM phone_waiting"
        return dict(self._database.execute(query))

    def _energies(self, recording: int) -> Floats:
        query = "SELECT log_energies FROM phone_waiting WHERE recording = ?"
        (blob,) = self._database.execute(query, (recording,)).fetchone()
        return np.exp(np.frombuffer(blob, "<f2").astype(np.float32)).reshape(-1, N_BANDS)

    def _learn(self, waiting: Mapping[int, int], tally: Tally) -> None:
        """Learn the phones and the detector, and transcribe the waiting recordings. On failure they keep waiting."""
        # These modules import scikit-learn, which takes a second and is needed nowhere else.
        from acd_phones import detector, training

        pieces = [
            detector.Piece(recording, first, self._energies(recording)[first : first + PIECE_FRAMES].copy())
            for recording, first in _training_starts(waiting)
        ]
        features = [cepstra(piece.energies) for piece in pieces]
        phones, distances = training.learn(features, tally)
        model = Model(
            phones=phones,
            background=training.background(features),
            detector=np.empty(0),
            trained_s=sum(map(len, features)) * BANK.frame_s,
            edit_distances=np.array(distances),
        )
        # An earlier attempt that failed may have transcribed the same recordings with other phones.
        self._songs.song.cache_clear()
        for recording in tally.track(waiting, "Transcribing", len(waiting)):
            self._songs.put(recording, _transcribed(model, self._energies(recording)))
        self._songs.settle()
        if (plane := detector.fit(model, self._songs, pieces, tally)) is None:
            for recording in waiting:
                self._songs.delete(recording)
            tally.warn("there is too little sound to learn phones from, or it is too uniform: add more")
        else:
            self._database.execute("INSERT INTO phone_model VALUES (?)", (replace(model, detector=plane).dump(),))
            self._database.execute("DELETE FROM phone_waiting")


def _training_starts(n_frames_by_recording: Mapping[int, int]) -> list[tuple[int, int]]:
    """Return the recording and first frame of evenly spaced pieces, which add up to at most about MAX_TRAINING_S."""
    starts = [
        (recording, first)
        for recording, n_frames in n_frames_by_recording.items()
        for first in range(0, n_frames, PIECE_FRAMES)
    ]
    share = min(1, MAX_TRAINING_S / (sum(n_frames_by_recording.values()) * BANK.frame_s))
    chosen = np.linspace(0, len(starts) - 1, max(1, round(share * len(starts)))).round().astype(int)
    return [starts[n] for n in chosen]


def _transcribed(model: Model, energies: Floats) -> Transcription:
    return Transcription.of(model.phones.transcribe(cepstra(energies)))
