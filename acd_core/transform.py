"""What a transform is: an edit of a waveform that keeps track of where the original audio went."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np

from acd_core.audio import Floats
from acd_core.pairs import Spans


@dataclass(frozen=True)
class Take:
    """A query in the making. From `start_s` to `end_s` it plays its original from `original_start_s` on."""

    samples: Floats
    rate_hz: int
    start_s: float
    end_s: float
    original_start_s: float = 0.0
    tempo: float = 1.0
    semitones: float = 0.0

    @property
    def spans(self) -> Spans:
        original_s = (self.end_s - self.start_s) * self.tempo
        return self.start_s, self.end_s, self.original_start_s, self.original_start_s + original_s

    @property
    def rms(self) -> float:
        """The level of the copy, without the silence around it."""
        inside = self.samples[round(self.start_s * self.rate_hz) : round(self.end_s * self.rate_hz) + 1]
        return float(np.sqrt(np.mean(np.square(inside))))

    def sounding(self, samples: Floats) -> Take:
        """Return the take with other samples in the same places, cut or padded to its length."""
        n_samples = len(self.samples)
        fitted = np.pad(samples[:n_samples], (0, max(0, n_samples - len(samples)))).astype(np.float32)
        return replace(self, samples=fitted, end_s=min(self.end_s, n_samples / self.rate_hz))


@dataclass(frozen=True)
class Studio:
    """What a transform may draw on. Each function returns another clip of unrelated audio, at the take's rate."""

    rng: np.random.Generator
    other: Callable[[], Floats]
    speech: Callable[[], Floats]


class Stage(IntEnum):
    """The order in which transforms are applied."""

    WARP = 0
    PLACE = 1
    COLOUR = 2
    OVERLAY = 3
    ENCODE = 4


@dataclass(frozen=True)
class Transform:
    """`apply` is given an amount from the `easy` or the `hard` range, negated half the time if `either_way`."""

    apply: Callable[[Take, float, Studio], Take]
    easy: tuple[float, float]
    hard: tuple[float, float]
    stage: Stage = Stage.COLOUR
    either_way: bool = False
    # A query gets at most one of a family.
    family: str = ""
