"""Turns the evidence for a run into the probability that the run is a copy."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from acd_core.neural.evidence import LOG_LENGTH, LOG_SIGNIFICANCE, N_MEASURES, RIVAL_SHARE
from acd_core.odds import probability

# A run's evidence is its measures, the log odds that the scorer gives it, and the examiner's correction to those.
N_EVIDENCE = N_MEASURES + 2
# This is the correction of a run that has not been examined.
UNEXAMINED = 0.0

# See `odds.Chances`. The scorer's odds for false matches were no higher among 7,000 hours than among 3, but a library
# of one voice would fare worse than that. So this was set by hand, half way between 0 and 1.
LIBRARY_EXPONENT = 0.5

# The scorer cannot learn odds much greater than its number of examples, but a long query in a large library needs such
# odds. So two terms are added to its log odds. All of their values were set by hand.
# Log odds above LIKELY_LOG_ODDS are raised in proportion to how far the run's significance exceeds a level that sounds
# which are merely alike seldom reach.
LIKELY_LOG_ODDS = 2.0
CHANCE_SIGNIFICANCE = 2.7
EXTRAPOLATION_RATE = 0.6
# The scorer has seen few long runs. Like sounds can agree for some seconds by chance, but for longer only if they are
# steady or repetitive, and then they fit at wrong lags too. So a long run gains for the significance that no wrong lag
# explains, beyond LASTING_CHANCE. The gain comes in gradually between the two lengths.
LASTING_S = 6.0, 11.0
LASTING_CHANCE = 1.4
LASTING_RATE = 2.5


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
        *_, scored, examined, log_chances = evidence
        fitted = math.sumprod(evidence[:-1], self.weights) + self.bias
        return scored + _extrapolation(scored, evidence) + examined + fitted - log_chances

    def probability(self, evidence: Sequence[float]) -> float:
        return probability(self.log_odds(evidence))


def _extrapolation(scored: float, evidence: Sequence[float]) -> float:
    significance, length_s = math.exp(evidence[LOG_SIGNIFICANCE]), math.exp(evidence[LOG_LENGTH])
    likely = max(scored - LIKELY_LOG_ODDS, 0) * max(significance - CHANCE_SIGNIFICANCE, 0)
    unexplained = max(significance * (1 - evidence[RIVAL_SHARE]) - LASTING_CHANCE, 0)
    return EXTRAPOLATION_RATE * likely + LASTING_RATE * unexplained * float(np.interp(length_s, LASTING_S, (0, 1)))
