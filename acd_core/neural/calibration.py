"""Turns the evidence for a run into the probability that the run is a copy."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from acd_core.audio import Doubles
from acd_core.neural.evidence import N_EVIDENCE
from acd_core.odds import probability

# A fit cannot learn odds much greater than its number of examples, but a long query in a large library needs such odds.
# So log odds above LIKELY_LOG_ODDS are raised further, in proportion to EXTRAPOLATION_RATE and to how far the run's
# significance (its agreement times the root of its length) exceeds CHANCE_SIGNIFICANCE. That level is meant to be
# beyond the reach of sounds that are merely alike. All three were set by hand.
LIKELY_LOG_ODDS = 2.0
CHANCE_SIGNIFICANCE = 2.7
EXTRAPOLATION_RATE = 0.6

Matrix = Sequence[Sequence[float]]


@dataclass(frozen=True)
class Calibration:
    """A small perceptron, fitted to queries of which one in five held a copy. With no layers it gives even odds."""

    # The least and the greatest value of each measure in the fit. Evidence is clipped to this range.
    limits: Matrix = ()
    # Each layer has a row for each input and a last row for the bias. All layers but the last are rectified.
    layers: Sequence[Matrix] = ()
    # These three are fitted to a user's labels: a linear term in the evidence, and the fields of a Boundary.
    weights: Sequence[float] = (0.0,) * N_EVIDENCE
    bias: float = 0.0
    boundary: Mapping[str, float] = field(default_factory=dict)

    def log_odds(self, measures: Sequence[float]) -> float:
        """Return the log odds of a copy. `measures` is a run's evidence, followed by the log of the query's chances."""
        evidence = np.array(measures[:-1])
        fitted = self._perceptron(evidence)
        excess = max(math.exp(evidence[0]) - CHANCE_SIGNIFICANCE, 0)
        extrapolated = max(fitted - LIKELY_LOG_ODDS, 0) * excess * EXTRAPOLATION_RATE
        return fitted + extrapolated + float(evidence @ self.weights) + self.bias - measures[-1]

    def probability(self, measures: Sequence[float]) -> float:
        return probability(self.log_odds(measures))

    def _perceptron(self, evidence: Doubles) -> float:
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
