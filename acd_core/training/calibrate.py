"""Fits the score: learns from trials on held-out audio which evidence means a copy."""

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

COPY_PRIOR = 0.2
MIN_EXAMPLES = 5
# Several perceptrons are fitted and their log odds averaged, since each is rash in its own way.
N_MEMBERS, WIDTH = 4, 32
N_STEPS, BATCH = 2500, 512
STIFFNESS = 2.0


def calibrate(outcomes: Sequence[Outcome], seed: int) -> Calibration:
    n_true = sum(each.is_copy for each in outcomes)
    if min(n_true, len(outcomes) - n_true) < MIN_EXAMPLES:
        raise UsageError(
            f"too little to calibrate on ({n_true} true and {len(outcomes) - n_true} false candidates): "
            "use more audio, steps or queries"
        )
    measures = np.array([each.measures for each in outcomes])
    limits = np.quantile(measures[:, :-1], [0.0005, 0.9995], axis=0)
    evidence = measures[:, :-1].clip(*limits)
    mean, spread = evidence.mean(axis=0), evidence.std(axis=0) + 1e-3
    # Half the queries hold copies, and are weighted to stand for the prior.
    weights = [2 * (COPY_PRIOR if each.holds_copy else 1 - COPY_PRIOR) for each in outcomes]
    columns = (evidence - mean) / spread, measures[:, -1], [each.is_copy for each in outcomes], weights
    torch.manual_seed(seed)
    first, last = _fit(*(torch.tensor(np.array(column), dtype=torch.float32) for column in columns))

    # The members side by side are one wider perceptron, with the scaling folded into its first layer.
    first = np.hstack(list(first))
    first[:-1] /= spread[:, None]
    first[-1] -= mean @ first[:-1]
    layers = first, np.vstack([*last[:, :-1], last[:, -1].sum(axis=0)]) / N_MEMBERS
    return Calibration(limits.round(5).tolist(), [layer.round(5).tolist() for layer in layers])


def _fit(
    evidence: torch.Tensor, chances: torch.Tensor, labels: torch.Tensor, weights: torch.Tensor
) -> list[np.ndarray]:
    """Return each layer, shaped (N_MEMBERS, n_inputs + 1, n_outputs)."""
    shapes = pairwise([N_EVIDENCE, WIDTH, 1])
    layers = [nn.Parameter(torch.randn(N_MEMBERS, n_in + 1, n_out) / n_in**0.5) for n_in, n_out in shapes]
    optimiser = torch.optim.Adam(layers, lr=0.02)
    for step in range(N_STEPS):
        chosen = torch.randint(len(labels), (N_MEMBERS, BATCH))
        hidden = torch.relu(evidence[chosen] @ layers[0][:, :-1] + layers[0][:, -1:])
        log_odds = (hidden @ layers[1][:, :-1] + layers[1][:, -1:])[..., 0] - chances[chosen]
        probability = LABEL_NOISE / 10 + (1 - 1.1 * LABEL_NOISE) * torch.sigmoid(log_odds)
        losses = nn.functional.binary_cross_entropy(probability, labels[chosen], weights[chosen])
        penalty = sum(layer[:, :-1].square().sum() for layer in layers) / N_MEMBERS
        optimiser.zero_grad()
        (losses + STIFFNESS * penalty / len(labels)).backward()  # type: ignore[no-untyped-call]
        optimiser.param_groups[0]["lr"] = 0.02 * (1 - step / N_STEPS)
        optimiser.step()
    return [layer.detach().double().numpy() for layer in layers]
