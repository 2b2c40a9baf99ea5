"""The acoustic model, which is a mixture of Gaussians for each phone, and the transcription of recordings with it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numba import njit

from acd_core.audio import Floats, Integers

# A change of phone costs this much log likelihood. The cost was set by hand, and gives about twelve phones a second. A
# smaller cost gives longer transcriptions, which a small edit changes more easily.
SWITCH_COST = 12.0
# A recording is transcribed in parts of about 40 s, to bound the memory that its likelihoods take.
_FRAMES_AT_ONCE = 2048


class Transcription(NamedTuple):
    """A recording's phones in order, and how many frames each lasts."""

    phones: Integers
    n_frames: Integers

    @classmethod
    def of(cls, by_frame: Integers) -> Transcription:
        """Return the transcription of a path that gives the phone of every frame."""
        firsts = np.flatnonzero(np.diff(by_frame, prepend=-1))
        return cls(by_frame[firsts], np.diff(firsts, append=len(by_frame)))


@dataclass(frozen=True)
class Mixtures:
    """A mixture of diagonal Gaussians for each phone.

    The means and variances are shaped (n_components, n_phones, n_features), and the weights (n_components, n_phones).
    A component of weight 0 is not in use.
    """

    means: Floats
    variances: Floats
    weights: Floats

    @cached_property
    def _terms(self) -> Floats:
        """The coefficients whose dot product with a frame's `_monomials` is the frame's log likelihood.

        They are shaped (n_components, n_phones, 2 * n_features + 1).
        """
        constants = -0.5 * (self.means**2 / self.variances + np.log(2 * np.pi * self.variances)).sum(axis=2)
        constants += np.where(self.weights > 0, np.log(self.weights + 1e-20), -1e6)
        return np.dstack([-0.5 / self.variances, self.means / self.variances, constants]).astype(np.float32)

    def log_likelihoods(self, features: Floats) -> Floats:
        """Return each frame's log likelihood under each phone, shaped (n_frames, n_phones).

        The likeliest component is used in place of the sum over the mixture, as is usual in speech decoders.
        """
        monomials = _monomials(features)
        best: Floats = monomials @ self._terms[0].T
        for terms in self._terms[1:]:
            np.maximum(best, monomials @ terms.T, out=best)
        return best

    def components(self, features: Floats, phones: Integers) -> Integers:
        """Return, for each frame, the component of the frame's phone that fits the frame best."""
        monomials = _monomials(features)
        best: Integers = np.argmax([np.einsum("ij,ij->i", monomials, terms[phones]) for terms in self._terms], axis=0)
        return best

    def transcribe(self, features: Floats) -> Integers:
        """Return each frame's phone on the best path, where any phone may follow any other."""
        parts = np.array_split(features, len(features) // _FRAMES_AT_ONCE + 1)
        return np.concatenate([free_path(self.log_likelihoods(part)) for part in parts])


def _monomials(features: Floats) -> Floats:
    """Return each frame's squared features, its features and a 1, side by side."""
    return np.hstack([features**2, features, np.ones((len(features), 1), np.float32)])


@njit(cache=True)
def free_path(log_likelihoods: Floats) -> Integers:
    """Return each frame's phone on the Viterbi path, where any phone may follow any other at SWITCH_COST."""
    n_frames, n_phones = log_likelihoods.shape
    scores = np.zeros(n_phones, np.float32)
    best_phones = np.zeros(n_frames, np.int64)
    switched = np.empty((n_frames, n_phones), np.bool_)
    for frame in range(n_frames):
        # Scores are kept relative to the best one, so that 32-bit floats are exact enough.
        best_score = scores[best_phones[max(frame - 1, 0)]]
        for phone in range(n_phones):
            stay = scores[phone] - best_score
            switched[frame, phone] = stay < -SWITCH_COST
            scores[phone] = max(stay, np.float32(-SWITCH_COST)) + log_likelihoods[frame, phone]
        best_phones[frame] = scores.argmax()
    path = best_phones.copy()
    for frame in range(n_frames - 1, 0, -1):
        path[frame - 1] = best_phones[frame - 1] if switched[frame, path[frame]] else path[frame]
    return path
