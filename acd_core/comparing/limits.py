"""How far each measure of a close comparison may go in a plain re-encode. recipes/close_limits.py fits them."""

from __future__ import annotations

import json
import math
from functools import cache
from importlib import resources

import numpy as np
from numpy.typing import ArrayLike, NDArray

# Sounds shorter than this have limits of their own, since a codec's errors do not average out in them.
BRIEF_S = 10.0


@cache
def _fitted() -> dict[str, dict[str, float]]:
    limits: dict[str, dict[str, float]] = json.loads(resources.files(__package__).joinpath("limits.json").read_text())
    return limits


class Limits:
    """Checks one comparison's measures, and notes the highest value of each, which is what the limits are fitted to."""

    def __init__(self, length_s: float) -> None:
        self.values = dict(_fitted()["brief" if length_s < BRIEF_S else "long"])
        self.peaks: dict[str, float] = {}

    def exceeded(self, measure: str, values: ArrayLike) -> NDArray[np.bool_]:
        self.peaks[measure] = float(np.max(values, initial=self.peaks.get(measure, -math.inf)))
        return np.greater(values, self.values[measure])
