"""The settings that a dataset is built with. They are stored in its manifest."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Recipe:
    length_s: float = 4.0
    rate_hz: int = 16_000
    # A clip begins and ends with a sample above this level.
    silence_db: float = -60.0
    # None takes every clip of a source.
    clips_per_source: int | None = None
    # The size of each query set. None gives as many queries as the paper has, or fewer if the references are few.
    n_queries: int | None = None
    preset: str = "paper"
    # The names of the transforms to draw from. If there are none, all installed transforms are used.
    transforms: Sequence[str] = ()
    seed: int = 0
