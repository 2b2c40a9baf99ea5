"""Fits the calibration: a perceptron that learns, from trials on held-out audio, which evidence means a copy."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import nn

from acd_core.errors import UsageError
from acd_core.neural.calibration import Calibration
from acd_core.neural.evidence import N_EVIDENCE
from acd_core.neural.fitting import LABEL_NOISE
from acd_core.training.trials import Outcome

# Scores assume that one query in five holds a copy, as in a dataset.
COPY_PRIOR = 0.2

# The remaining values were set by hand.
# The fit is refused with fewer true, or fewer false, candidates than this.
MIN_EXAMPLES = 5
# Several perceptrons are fitted and their log odds are averaged, because each one is overconfident in different places.
N_MEMBERS = 4
N_HIDDEN = 32
N_STEPS = 2500
BATCH_SIZE = 512
LEARNING_RATE = 0.02
# A larger L2 penalty gives smoother and more cautious scores.
WEIGHT_PENALTY = 2.0
# Each measure is clipped to these quantiles, so that the perceptron is never asked about values that it has not seen.
_LIMIT_QUANTILES = [0.0005, 0.9995]


def calibrate(outcomes: Sequence[Outcome], seed: int) -> Calibration:
    """Fit a calibration to the outcomes of trials. Raise UsageError if there are too few of either kind."""
    n_true = sum(each.is_copy for each in outcomes)
    if min(n_true, len(outcomes) - n_true) < MIN_EXAMPLES:
        raise UsageError(
            f"too little to calibrate on ({n_true} true and {len(outcomes) - n_true} false candidates): "
            "use more audio, steps or queries"
        )
    measures = np.array([each.measures for each in outcomes])
    # The last measure is the log of the query's chances of a false match, which is subtracted and not learnt.
    limits = np.quantile(measures[:, :-1], _LIMIT_QUANTILES, axis=0)
    evidence = measures[:, :-1].clip(*limits)
    mean, spread = evidence.mean(axis=0), evidence.std(axis=0) + 1e-3
    # Half of the trials' queries hold a copy, so the outcomes are weighted to match the prior.
    weights = [2 * (COPY_PRIOR if each.holds_copy else 1 - COPY_PRIOR) for each in outcomes]
    columns = (evidence - mean) / spread, measures[:, -1], [each.is_copy for each in outcomes], weights
    torch.manual_seed(seed)
    first, last = _fit(*(torch.tensor(np.array(column), dtype=torch.float32) for column in columns))

    # Placed side by side, the members make one wider perceptron. The standardisation is folded into its first layer.
    first = np.hstack(list(first))
    first[:-1] /= spread[:, None]
    first[-1] -= mean @ first[:-1]
    layers = first, np.vstack([*last[:, :-1], last[:, -1].sum(axis=0)]) / N_MEMBERS
    return Calibration(limits.round(5).tolist(), [layer.round(5).tolist() for layer in layers])


def _fit(
    evidence: torch.Tensor, chances: torch.Tensor, labels: torch.Tensor, weights: torch.Tensor
) -> list[np.ndarray]:
    """Return the two layers, each shaped (N_MEMBERS, n_inputs + 1, n_outputs) with the bias as its last input."""
    shapes = pairwise([N_EVIDENCE, N_HIDDEN, 1])
    layers = [nn.Parameter(torch.randn(N_MEMBERS, n_in + 1, n_out) / n_in**0.5) for n_in, n_out in shapes]
    optimiser = torch.optim.Adam(layers, lr=LEARNING_RATE)
    for step in range(N_STEPS):
        chosen = torch.randint(len(labels), (N_MEMBERS, BATCH_SIZE))
        hidden = torch.relu(evidence[chosen] @ layers[0][:, :-1] + layers[0][:, -1:])
        log_odds = (hidden @ layers[1][:, :-1] + layers[1][:, -1:])[..., 0] - chances[chosen]
        # The probability stops short of 0 and 1, so that a wrong label cannot cost without limit.
        probability = LABEL_NOISE / 10 + (1 - 1.1 * LABEL_NOISE) * torch.sigmoid(log_odds)
        losses = nn.functional.binary_cross_entropy(probability, labels[chosen], weights[chosen])
        penalty = sum(layer[:, :-1].square().sum() for layer in layers) / N_MEMBERS
        optimiser.zero_grad()
        (losses + WEIGHT_PENALTY * penalty / len(labels)).backward()  # type: ignore[no-untyped-call]
        optimiser.param_groups[0]["lr"] = LEARNING_RATE * (1 - step / N_STEPS)
        optimiser.step()
    return [layer.detach().double().numpy() for layer in layers]
