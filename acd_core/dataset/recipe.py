"""The settings that a dataset is built with. They are stored in its manifest."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Recipe:
    length_s: float = 4.0
    rate_hz: int = 16_000
    silence_db: float = -60.0
    # None takes every clip of a source; and as many queries as the paper, or fewer if the references are few.
    clips_per_source: int | None = None
    n_queries: int | None = None
    preset: str = "paper"
    # The names to draw from; by default, all.
    transforms: Sequence[str] = ()
    seed: int = 0
