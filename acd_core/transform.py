"""Defines a transform: an edit of a waveform that keeps track of where the original audio went."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np

from acd_core.audio import Floats
from acd_core.pairs import Spans


@dataclass(frozen=True)
class Take:
    """Mono audio that is being edited into a query, with a record of where the copy lies in it.

    From `start_s` to `end_s`, the samples play the original from `original_start_s` on, at `tempo` times its speed and
    transposed by `semitones`.
    """

    samples: Floats
    rate_hz: int
    start_s: float
    end_s: float
    original_start_s: float = 0.0
    tempo: float = 1.0
    semitones: float = 0.0

    @property
    def spans(self) -> Spans:
        """The start and end of the copy in the take, and then in the original, in seconds."""
        original_s = (self.end_s - self.start_s) * self.tempo
        return self.start_s, self.end_s, self.original_start_s, self.original_start_s + original_s

    @property
    def rms(self) -> float:
        """The root-mean-square level of the copy itself, without whatever lies around it."""
        inside = self.samples[round(self.start_s * self.rate_hz) : round(self.end_s * self.rate_hz) + 1]
        return float(np.sqrt(np.mean(np.square(inside))))

    def sounding(self, samples: Floats) -> Take:
        """Return the take with new samples in which the copy has not moved. They are cut or padded to its length."""
        n_samples = len(self.samples)
        fitted = np.pad(samples[:n_samples], (0, max(0, n_samples - len(samples)))).astype(np.float32)
        return replace(self, samples=fitted, end_s=min(self.end_s, n_samples / self.rate_hz))


@dataclass(frozen=True)
class Studio:
    """What a transform may use besides its take: random numbers, and unrelated audio to mix in.

    Each call of `other` or `speech` returns another clip, at the take's sample rate.
    """

    rng: np.random.Generator
    other: Callable[[], Floats]
    speech: Callable[[], Floats]


class Stage(IntEnum):
    """The order in which transforms are applied: tempo and pitch, position, timbre, added sound, and a codec."""

    WARP = 0
    PLACE = 1
    COLOUR = 2
    OVERLAY = 3
    ENCODE = 4


@dataclass(frozen=True)
class Transform:
    """One kind of edit. `apply` takes a take, an amount and a studio, and returns the edited take.

    The amount is drawn from the `easy` or the `hard` range, and is negated half of the time if `either_way` is set.
    """

    apply: Callable[[Take, float, Studio], Take]
    easy: tuple[float, float]
    hard: tuple[float, float]
    stage: Stage = Stage.COLOUR
    either_way: bool = False
    # A query gets at most one transform of each family. A transform without a family is in a family of its own.
    family: str = ""
