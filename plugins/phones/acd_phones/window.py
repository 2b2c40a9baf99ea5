"""Scores some seconds of a query against every phone, and proposes lines from the factors that the decoder finds."""

from __future__ import annotations

import heapq
from collections.abc import Container, Iterator
from functools import cached_property

import numpy as np

from acd_classical.lines import MAX_TEMPO, MIN_TEMPO, Line, Run, SearchBudget, Window
from acd_core import Effort
from acd_core.audio import Doubles, Floats, Integers
from acd_phones.acoustics import free_path
from acd_phones.decoder import Factor, decode
from acd_phones.features import BANK, cepstra
from acd_phones.model import Model
from acd_phones.songs import Songs, as_text

# The values in this file were set by hand. More paths and larger budgets find fainter copies, and take longer.
_N_DECODER_PATHS = {Effort.LOW: 500, Effort.NORMAL: 2000, Effort.HIGH: 10_000}
_BUDGETS = {
    Effort.LOW: SearchBudget(n_tried=6, n_fitted=3),
    Effort.NORMAL: SearchBudget(n_tried=16, n_fitted=6),
    Effort.HIGH: SearchBudget(n_tried=48, n_fitted=16),
}
# The tempos nearest to 1 come first, so that they win ties.
_TEMPOS = np.array(sorted(np.arange(MIN_TEMPO, MAX_TEMPO, 0.01).round(2), key=lambda tempo: abs(tempo - 1)))
# The start of a phone supports a line if it lies within this distance of the line.
_TOLERANCE_FRAMES = 3
# A frame's agreement is 1 with its likeliest phone, and 0 with about this share of all phones. Unlike a log likelihood,
# the agreement has a lower bound, so one ruined frame cannot outweigh all the others.
_UNLIKE_SHARE = 0.85
# The likelihood at that share is estimated from at most this many phones, which is quicker than sorting them all.
_N_SAMPLED_PHONES = 256
# Differences in mean log likelihood that are larger than about this are compressed before the SVM sees them.
_LIKELIHOOD_SCALE = 4


class PhoneWindow(Window):
    """A window whose items are the query's frames. A frame agrees with a song if it sounds like the song's phone."""

    frame_s = BANK.frame_s

    def __init__(
        self, model: Model, songs: Songs, energies: Floats, among: Container[int] | None, effort: Effort
    ) -> None:
        self._model = model
        self._songs = songs
        self._contents = songs.contents()
        self._among = among
        self._n_paths = _N_DECODER_PATHS[effort]
        self.budget = _BUDGETS[effort]._replace(finds_all=among is None)
        self.frames = np.arange(len(energies))
        self.library_s = self._contents.total_size * self.frame_s
        self._features = cepstra(energies)
        self._log_likelihoods = model.phones.log_likelihoods(self._features)
        self._agreement = _agreement(self._log_likelihoods, np.flatnonzero(model.phones.weights.any(axis=0)))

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
        return float(np.append(self.measures(run), 1) @ self._model.detector)

    def measures(self, run: Run) -> Doubles:
        """Return the SVM's input: the run's evidence, and how the song's phones compare with two baselines."""
        frames, line = self.frames[run.items], run.line
        positions = np.rint(line.reference_frame + (frames - line.query_frame) * line.tempo).astype(np.int64)
        phones = self._songs.song(line.recording).by_frame.take(positions, mode="clip")
        own = self._log_likelihoods[frames, phones].mean()
        advantages = [(own - baseline[run.items].mean()) / _LIKELIHOOD_SCALE for baseline in self._baselines]
        return np.array([*run.evidence, *np.arcsinh(advantages)])

    @cached_property
    def _baselines(self) -> tuple[Floats, Floats]:
        """Each frame's log likelihood on the best path through any phones, and under the background model."""
        free = self._log_likelihoods[self.frames, free_path(self._log_likelihoods)]
        return free, self._model.background.log_likelihoods(self._features)[:, 0]

    def _line(self, factor: Factor) -> Line:
        """Return the line that best maps the starts of the factor's phones in the query to their starts in the song."""
        song = self._songs.song(factor.recording)
        song_frames = song.first_frames[song.text.index(as_text(factor.phones)) :][: len(factor.phones)]
        offsets = song_frames - _TEMPOS[:, None] * factor.first_frames
        support = np.maximum(_TOLERANCE_FRAMES - np.abs(offsets[:, :, None] - offsets[:, None]), 0).sum(axis=2)
        tempo, phone = np.unravel_index(support.argmax(), support.shape)
        return Line(factor.recording, int(factor.first_frames[phone]), int(song_frames[phone]), float(_TEMPOS[tempo]))


def _agreement(log_likelihoods: Floats, used_phones: Integers) -> Floats:
    """Rescale each frame's log likelihoods to run from 0, for the unlike phones, to 1 for the likeliest phone."""
    sample = np.sort(log_likelihoods[:, used_phones[:: len(used_phones) // _N_SAMPLED_PHONES + 1]])
    unlike = sample[:, [int(_UNLIKE_SHARE * (sample.shape[1] - 1))]]
    best = log_likelihoods.max(axis=1, keepdims=True)
    agreement: Floats = np.maximum(1 - (best - log_likelihoods) / (best - unlike + 1), 0)
    return agreement
