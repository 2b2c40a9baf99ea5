"""What a plugin needs to train a model of its own. It is the only module of this package that plugins may import.

- `Trainer` minimises an objective, shows its progress, and resumes from a checkpoint.
- `BatchRandom` is the seeded source of random numbers that the trainer passes to the objective at each step.
- `run_name` names a checkpoint after a run's inputs, and `torch_device` checks the user's choice of device.
- `fit_log_odds` turns a model's measures into log odds, and `to_onnx` exports a network to run without torch.

An objective is a module that holds the network and its data, and returns the loss of one batch:

    class Objective(torch.nn.Module):
        def __init__(self, inputs, targets):
            super().__init__()
            self.network = torch.nn.Linear(inputs.shape[1], 1)
            self._inputs, self._targets = inputs, targets

        def forward(self, random):
            chosen = random.choice(torch.ones(len(self._inputs)))
            return (self.network(self._inputs[chosen]) - self._targets[chosen]).square().mean()

    trainer = Trainer(Objective(inputs, targets), n_steps=300, batch_size=64, seed=0, device=torch_device("cpu"))
    trainer.finish(work / "line.pt", "the line", Tally(), print)

This module imports torch, so import it inside the command that trains.
"""

from __future__ import annotations

from collections.abc import Sequence

from acd_core.audio import Doubles
from acd_core.training.randomness import BatchRandom
from acd_core.training.tracing import to_onnx
from acd_core.training.trainer import Trainer, run_name, torch_device

__all__ = ["BatchRandom", "Trainer", "fit_log_odds", "run_name", "to_onnx", "torch_device"]


def fit_log_odds(
    features: Doubles, labels: Doubles, example_weights: Doubles, offsets: Doubles, *, penalty: float
) -> tuple[Sequence[float], float]:
    """Fit a logistic regression that tolerates a few wrong labels, and return its slopes and its bias.

    `features` is shaped (n_examples, n_features), and each label is 1 or 0. An example's log odds are modelled as
    `features @ slopes + bias + offsets`. `penalty` is an L2 penalty on the slopes of the standardised features.
    """
    # SciPy's optimisers are slow to import, and most users of this module never fit odds.
    from acd_core.neural.fitting import fit

    fitted = fit(features, labels, example_weights, offsets, stiffness=penalty)
    return fitted.weights, fitted.bias
