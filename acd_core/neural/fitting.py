"""Logistic regression that tolerates a few wrong labels. It fits the calibration's linear term, among other things."""

from __future__ import annotations

import numpy as np
from scipy import optimize, special

from acd_core.audio import Doubles
from acd_core.neural.calibration import Calibration

# The share of true copies that is taken to be labelled as no copy, since real collections hold duplicates that nobody
# has marked. The opposite mistake is taken to be a tenth as common. Set by hand: at 0, one wrong label on a sure match
# could outweigh all the others.
LABEL_NOISE = 1e-3


def fit(
    features: Doubles,
    labels: Doubles,
    weights: Doubles,
    offsets: Doubles,
    *,
    stiffness: float = 1.0,
    bias_stiffness: float = 0.0,
) -> Calibration:
    """Fit weights and a bias whose log odds are added to `offsets`. `weights` says how much each example counts.

    `stiffness` is the L2 penalty on the weights of the standardised features, and `bias_stiffness` that on the bias.
    """
    mean, spread = features.mean(axis=0), features.std(axis=0) + 1e-3
    x = np.column_stack([np.ones(len(features)), (features - mean) / spread])
    penalties = np.array([bias_stiffness, *[stiffness] * len(mean)])

    def loss(slopes: Doubles) -> tuple[float, Doubles]:
        sure = special.expit(x @ slopes + offsets)
        probability = LABEL_NOISE / 10 + (1 - 1.1 * LABEL_NOISE) * sure
        likelihood = np.where(labels, probability, 1 - probability)
        pulls = weights * np.where(labels, -1, 1) / likelihood * (1 - 1.1 * LABEL_NOISE) * sure * (1 - sure)
        return penalties @ slopes**2 - weights @ np.log(likelihood), pulls @ x + 2 * penalties * slopes

    bias, *standard = optimize.minimize(loss, np.zeros(x.shape[1]), jac=True, method="L-BFGS-B").x
    raw = np.array(standard) / spread
    return Calibration(weights=raw.tolist(), bias=float(bias - raw @ mean))
