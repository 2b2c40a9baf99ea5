"""From the evidence for a run to the probability that it is a copy."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from acd_core.audio import Doubles
from acd_core.neural.evidence import N_EVIDENCE
from acd_core.odds import probability

# No fit can see odds far beyond its number of examples, yet a long query in a large library needs them. So a likely
# run grows surer with its first measure, once that is more than like sounds reach.
LIKELY_LOG_ODDS, ENOUGH_STANDING, SURER_RATE = 2.0, 2.7, 0.6

Matrix = Sequence[Sequence[float]]


@dataclass(frozen=True)
class Calibration:
    """A small perceptron, fitted where one query in five held a copy. With no layers it gives even odds."""

    # The least and the greatest of each measure that it was fitted on. It is not trusted outside them.
    limits: Matrix = ()
    # Each has a row for each input and a last one for the bias. All but the last are rectified.
    layers: Sequence[Matrix] = ()
    # What people's labels have changed: a linear term in the evidence, and the fields of a Boundary.
    weights: Sequence[float] = (0.0,) * N_EVIDENCE
    bias: float = 0.0
    boundary: Mapping[str, float] = field(default_factory=dict)

    def log_odds(self, measures: Sequence[float]) -> float:
        """Take a run's `evidence`, followed by the log of its chances."""
        evidence = np.array(measures[:-1])
        perceived = self._perceive(evidence)
        surer = max(perceived - LIKELY_LOG_ODDS, 0) * max(math.exp(evidence[0]) - ENOUGH_STANDING, 0) * SURER_RATE
        return perceived + surer + float(evidence @ self.weights) + self.bias - measures[-1]

    def probability(self, measures: Sequence[float]) -> float:
        return probability(self.log_odds(measures))

    def _perceive(self, evidence: Doubles) -> float:
        if not self.layers:
            return 0.0
        limits, *hidden, last = self._arrays
        values = evidence.clip(*limits)
        for layer in hidden:
            values = np.maximum(values @ layer[:-1] + layer[-1], 0)
        return float(values @ last[:-1, 0] + last[-1, 0])

    @cached_property
    def _arrays(self) -> list[Doubles]:
        return [np.array(matrix) for matrix in (self.limits, *self.layers)]
