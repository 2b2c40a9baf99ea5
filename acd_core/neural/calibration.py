"""Turns the evidence for a run into the probability that the run is a copy."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

from acd_core.neural.evidence import N_MEASURES
from acd_core.odds import probability

# A run's evidence is its measures, and then the log odds that the scorer gives it.
N_EVIDENCE = N_MEASURES + 1

# A fit cannot learn odds much greater than its number of examples, but a long query in a large library needs such odds.
# So log odds above LIKELY_LOG_ODDS are raised further, in proportion to EXTRAPOLATION_RATE and to how far the run's
# significance (its agreement times the root of its length) exceeds CHANCE_SIGNIFICANCE. That level is meant to be
# beyond the reach of sounds that are merely alike. All three were set by hand.
LIKELY_LOG_ODDS = 2.0
CHANCE_SIGNIFICANCE = 2.7
EXTRAPOLATION_RATE = 0.6


@dataclass(frozen=True)
class Calibration:
    """A model's correction to the scorer's log odds, which is fitted by `acd train` and to a user's labels."""

    # A linear term in the evidence.
    weights: Sequence[float] = (0.0,) * N_EVIDENCE
    bias: float = 0.0
    # The fields of a Boundary.
    boundary: Mapping[str, float] = field(default_factory=dict)

    @classmethod
    def of(cls, settings: Mapping[str, Any]) -> Calibration:
        """Read a model's `calibration`. A model of format 1 has fewer weights, and a scorer that is left unused."""
        known = {each.name: settings[each.name] for each in fields(cls) if each.name in settings}
        weights = known.pop("weights", ())
        return cls([*weights, *[0.0] * (N_EVIDENCE - len(weights))], **known)

    def log_odds(self, evidence: Sequence[float]) -> float:
        """Return the log odds of a copy. `evidence` is a run's, followed by the log of the query's chances."""
        log_significance, *_, scored, chances = evidence
        excess = max(math.exp(log_significance) - CHANCE_SIGNIFICANCE, 0)
        extrapolated = max(scored - LIKELY_LOG_ODDS, 0) * excess * EXTRAPOLATION_RATE
        return scored + extrapolated + math.sumprod(evidence[:-1], self.weights) + self.bias - chances

    def probability(self, evidence: Sequence[float]) -> float:
        return probability(self.log_odds(evidence))
