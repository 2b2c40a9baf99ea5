"""Fits the calibration's linear term to a few labels."""

from __future__ import annotations

import numpy as np
from scipy import optimize, special

from acd_core.audio import Doubles
from acd_core.neural.calibration import Calibration

# The share of labels taken to be wrong: real collections hold duplicates that nobody has marked.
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
    """Fit a model whose log odds are added to `offsets`. The stiffnesses hold it near 0, in standard deviations."""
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
