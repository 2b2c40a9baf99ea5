"""A mixture of Gaussians for each phone, and the transcription that they give a recording."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numba import njit

from acd_core.audio import Floats, Integers

# What a change of phone costs, in log likelihood. It gives about twelve phones a second.
SWITCH_COST = 12.0
_FRAMES_AT_ONCE = 2048


class Transcription(NamedTuple):
    phones: Integers
    n_frames: Integers

    @classmethod
    def of(cls, by_frame: Integers) -> Transcription:
        firsts = np.flatnonzero(np.diff(by_frame, prepend=-1))
        return cls(by_frame[firsts], np.diff(firsts, append=len(by_frame)))


@dataclass(frozen=True)
class Mixtures:
    """Diagonal Gaussians, shaped (n_components, n_phones, n_features). A component of weight 0 is not in use."""

    means: Floats
    variances: Floats
    weights: Floats

    @cached_property
    def _terms(self) -> Floats:
        """Shaped (n_components, n_phones, 2 * n_features + 1), so that a log likelihood is a dot product."""
        constants = -0.5 * (self.means**2 / self.variances + np.log(2 * np.pi * self.variances)).sum(axis=2)
        constants += np.where(self.weights > 0, np.log(self.weights + 1e-20), -1e6)
        return np.dstack([-0.5 / self.variances, self.means / self.variances, constants]).astype(np.float32)

    def log_likelihoods(self, features: Floats) -> Floats:
        """Return (n_frames, n_phones). A mixture's best component stands for its sum, as is usual in decoders."""
        powers = _powers(features)
        best: Floats = powers @ self._terms[0].T
        for terms in self._terms[1:]:
            np.maximum(best, powers @ terms.T, out=best)
        return best

    def components(self, features: Floats, phones: Integers) -> Integers:
        """Return the component of each frame's phone that fits it best."""
        powers = _powers(features)
        best: Integers = np.argmax([np.einsum("ij,ij->i", powers, terms[phones]) for terms in self._terms], axis=0)
        return best

    def transcribe(self, features: Floats) -> Integers:
        """Return each frame's phone on the best path, where any phone may follow any other."""
        parts = np.array_split(features, len(features) // _FRAMES_AT_ONCE + 1)
        return np.concatenate([free_path(self.log_likelihoods(part)) for part in parts])


def _powers(features: Floats) -> Floats:
    return np.hstack([features**2, features, np.ones((len(features), 1), np.float32)])


@njit(cache=True)
def free_path(log_likelihoods: Floats) -> Integers:
    n_frames, n_phones = log_likelihoods.shape
    scores, leaders = np.zeros(n_phones, np.float32), np.zeros(n_frames, np.int64)
    switched = np.empty((n_frames, n_phones), np.bool_)
    for frame in range(n_frames):
        # Scores are kept relative to the leader's, so that 32 bits suffice.
        lead = scores[leaders[max(frame - 1, 0)]]
        for phone in range(n_phones):
            stay = scores[phone] - lead
            switched[frame, phone] = stay < -SWITCH_COST
            scores[phone] = max(stay, np.float32(-SWITCH_COST)) + log_likelihoods[frame, phone]
        leaders[frame] = scores.argmax()
    path = leaders.copy()
    for frame in range(n_frames - 1, 0, -1):
        path[frame - 1] = leaders[frame - 1] if switched[frame, path[frame]] else path[frame]
    return path
