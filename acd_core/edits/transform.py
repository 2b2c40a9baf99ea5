"""What a transform is, and how some are drawn and applied."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cache

import numpy as np

from acd_core.audio import Floats
from acd_core.pairs import Spans
from acd_core.plugins import installed_plugins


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


Edit = tuple[str, Transform, float]


@cache
def installed_transforms() -> dict[str, Transform]:
    return {name: each for found in reversed(installed_plugins().hook.acd_transforms()) for name, each in found.items()}


def draw_edits(transforms: Mapping[str, Transform], rng: np.random.Generator, *, hard: bool) -> list[Edit]:
    """Choose one or two easy edits, or two or three hard ones."""
    families = defaultdict(list)
    for name in rng.permutation(sorted(transforms)).tolist():
        families[transforms[name].family or name].append(name)
    edits = []
    for name, *_ in list(families.values())[: rng.integers(1, 3) + hard]:
        transform = transforms[name]
        low, high = sorted(transform.hard if hard else transform.easy)
        amount = rng.uniform(low, high)
        edits.append((name, transform, float(f"{amount * (rng.choice([-1, 1]) if transform.either_way else 1):.4g}")))
    return sorted(edits, key=lambda each: each[1].stage)


def edit(take: Take, edits: Sequence[Edit], studio: Studio) -> tuple[Take, str]:
    """Return the edited take, and the edits as `name=amount`."""
    for _, transform, amount in edits:
        take = transform.apply(take, amount, studio)
    return take, " ".join(f"{name}={amount:g}" for name, _, amount in edits)
