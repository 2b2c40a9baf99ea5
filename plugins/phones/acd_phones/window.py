"""Some seconds of a query, scored against every phone."""

from __future__ import annotations

import heapq
from collections.abc import Container, Iterator
from functools import cached_property

import numpy as np

from acd_classical.lines import MAX_TEMPO, MIN_TEMPO, Breadth, Line, Run, Window
from acd_core import Effort
from acd_core.audio import Doubles, Floats, Integers
from acd_phones.acoustics import free_path
from acd_phones.decoder import Factor, decode
from acd_phones.features import BANK, cepstra
from acd_phones.model import Model
from acd_phones.songs import Songs, as_text

# How many paths the decoder keeps, how many songs it proposes, and how many of those are fitted.
_BREADTHS = {Effort.LOW: (500, 6, 3), Effort.NORMAL: (2000, 16, 6), Effort.HIGH: (10_000, 48, 16)}
_TEMPOS = np.array(sorted(np.arange(MIN_TEMPO, MAX_TEMPO, 0.01).round(2), key=lambda tempo: abs(tempo - 1)))
_TOLERANCE_FRAMES = 3
# A frame agrees fully with its likeliest phone, and not at all with this share of them. So no ruined frame can
# outweigh the rest.
_UNLIKE_SHARE = 0.85


class PhoneWindow(Window):
    frame_s = BANK.frame_s

    def __init__(
        self, model: Model, songs: Songs, energies: Floats, among: Container[int] | None, effort: Effort
    ) -> None:
        self._model, self._songs, self._contents, self._among = model, songs, songs.contents(), among
        self._n_paths, n_tried, n_fitted = _BREADTHS[effort]
        self.breadth = Breadth(n_tried, n_fitted, finds_all=among is None)
        self.frames, self.library_s = np.arange(len(energies)), self._contents.total_size * self.frame_s
        self._features = cepstra(energies)
        self._log_likelihoods = model.phones.log_likelihoods(self._features)
        used = np.flatnonzero(model.phones.weights.any(axis=0))
        sample = np.sort(self._log_likelihoods[:, used[:: len(used) // 256 + 1]])
        best = self._log_likelihoods.max(axis=1, keepdims=True)
        unlike = sample[:, [int(_UNLIKE_SHARE * (sample.shape[1] - 1))]]
        self._agreement: Floats = np.maximum(1 - (best - self._log_likelihoods) / (best - unlike + 1), 0)

    def lines(self) -> Iterator[Line]:
        wanted = self._contents.wanted(self._among)
        found = [
            decode(fst, recordings, wanted, self._agreement, self._n_paths)
            for fst, recordings in self._contents.segments
        ]
        return map(self._line, heapq.merge(*found, key=lambda factor: -factor.gain))

    def n_frames(self, recording: int) -> int:
        return self._contents.sizes.get(recording, 0)

    def agreement(self, recording: int, items: slice, reference_frames: Integers) -> Floats:
        phones = self._songs.song(recording).by_frame.take(reference_frames)
        return np.asarray(self._agreement.take(phones + self.frames[items] * self._agreement.shape[1]))

    def log_odds(self, run: Run) -> float:
        return float(np.append(self.scores(run), 1) @ self._model.detector)

    def scores(self, run: Run) -> Doubles:
        """Return what the SVM sees: the run's evidence, and how its path compares with the two that know no song."""
        frames, line = self.frames[run.items], run.line
        places = np.rint(line.reference_frame + (frames - line.query_frame) * line.tempo).astype(np.int64)
        own = self._log_likelihoods[frames, self._songs.song(line.recording).by_frame.take(places, mode="clip")].mean()
        free, background = (each[run.items].mean() for each in self._unconstrained)
        return np.array([*run.evidence, *np.arcsinh([(own - free) / 4, (own - background) / 4])])

    @cached_property
    def _unconstrained(self) -> tuple[Floats, Floats]:
        free = self._log_likelihoods[self.frames, free_path(self._log_likelihoods)]
        return free, self._model.background.log_likelihoods(self._features)[:, 0]

    def _line(self, factor: Factor) -> Line:
        """Return the line on which the most phones begin in both the query and the song."""
        song = self._songs.song(factor.recording)
        theirs = song.first_frames[song.text.index(as_text(factor.phones)) :][: len(factor.phones)]
        offsets = theirs - _TEMPOS[:, None] * factor.first_frames
        support = np.maximum(_TOLERANCE_FRAMES - np.abs(offsets[:, :, None] - offsets[:, None]), 0).sum(axis=2)
        tempo, phone = np.unravel_index(support.argmax(), support.shape)
        return Line(factor.recording, int(factor.first_frames[phone]), int(theirs[phone]), float(_TEMPOS[tempo]))
