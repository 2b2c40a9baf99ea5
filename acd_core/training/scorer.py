"""The scorer, which tells a copy from a sound that is merely alike, and its two training objectives.

The scorer adds up the log odds of two networks. Perceptrons weigh a run's measures, and are trained first. Convolutions
then learn, from the run's cells, to correct what the perceptrons still get wrong.

The layer sizes and the other values in this file were set by hand.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from acd_core.audio import Floats
from acd_core.neural.evidence import N_MEASURES
from acd_core.neural.fitting import LABEL_NOISE
from acd_core.neural.history import CONTRAST, TEMPLATE
from acd_core.neural.track import INSIDE, N_CELL_PLANES, SIGN
from acd_core.training.randomness import BatchRandom

# Cells are kept in 8 bits, in steps of this size.
CELL_STEP = 1 / 50
# Each measure is clipped to these quantiles, so that the networks are never asked about values that they have not seen.
_LIMIT_QUANTILES = [0.0005, 0.9995]
# The log odds of several perceptrons are averaged, because each one is overconfident in different places.
_N_MEMBERS, _N_HIDDEN = 6, 64
_N_PATTERNS = 32
# In training, each measure gets noise of this many standard deviations, so that no fine threshold on one is learnt.
_MEASURE_NOISE = 0.15
# A step of the convolutions draws its examples from this many lengths.
_N_LENGTHS = 8
# Most examples are so plain that the convolutions learn nothing from them. An example is drawn in proportion to the
# perceptrons' error plus this much, and its loss is scaled back by the same factor.
_LEAST_ERROR = 0.03


class Example(NamedTuple):
    """A run from a trial. Its cells are in steps of CELL_STEP."""

    cells: NDArray[np.int8]
    measures: Floats
    log_chances: float
    is_copy: bool
    weight: float


class Perceptrons(nn.Module):
    """Maps standardised measures (batch, N_MEASURES) to each member's log odds (_N_MEMBERS, batch)."""

    def __init__(self) -> None:
        super().__init__()
        shapes = list(pairwise([N_MEASURES, _N_HIDDEN, _N_HIDDEN, 1]))
        self.weights = nn.ParameterList(torch.randn(_N_MEMBERS, *shape) / (3 * shape[0]) ** 0.5 for shape in shapes)
        self.biases = nn.ParameterList(torch.zeros(_N_MEMBERS, 1, n_out) for _, n_out in shapes)

    def forward(self, values: Tensor) -> Tensor:
        for number, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            values = (torch.relu(values) if number else values) @ weight + bias
        return values[..., 0]


class Corrector(nn.Module):
    """Maps a run's cells and standardised measures to a correction of its log odds.

    It looks for the kinds of agreement that only a copy has, and for sound that only one side has. What it finds is
    averaged inside the run and around it.
    """

    def __init__(self) -> None:
        super().__init__()
        # There is no batch norm, because the examples of one batch have the same length, and so are not typical.
        self.patterns = nn.Sequential(
            nn.Conv2d(N_CELL_PLANES + 2, _N_PATTERNS, (2, 4), (2, 4)),
            nn.ReLU(),
            nn.Conv2d(_N_PATTERNS, _N_PATTERNS, 3, (1, 2), 1),
            nn.ReLU(),
            nn.Conv2d(_N_PATTERNS, _N_PATTERNS, 3, 2, 1),
            nn.ReLU(),
        )
        self.moments = nn.Sequential(nn.Conv1d(2 * _N_PATTERNS, _N_PATTERNS, 3, padding=1), nn.ReLU())
        self.hidden = nn.Sequential(nn.Linear(3 * _N_PATTERNS + N_MEASURES, _N_HIDDEN), nn.ReLU())
        # The untrained network corrects nothing.
        self.out = nn.Parameter(torch.zeros(_N_HIDDEN))

    def forward(self, cells: Tensor, standard: Tensor) -> Tensor:
        products = cells[:, [TEMPLATE, CONTRAST]] * cells[:, SIGN, None]
        patterns = self.patterns(torch.cat([cells, products], dim=1).contiguous(memory_format=torch.channels_last))
        moments = self.moments(torch.cat([patterns.mean(dim=3), patterns.amax(dim=3)], dim=1))
        inside = functional.avg_pool1d(functional.avg_pool1d(cells[:, INSIDE, None, :, 0], 2), 3, 2, 1)
        means = [(moments * share).sum(dim=2) / (share.sum(dim=2) + 0.1) for share in (inside, 1 - inside)]
        correction: Tensor = self.hidden(torch.cat([*means, moments.amax(dim=2), standard], dim=1)) @ self.out
        return correction


class Scorer(nn.Module):
    """Maps a run's cells (batch, N_CELL_PLANES, n_rows, 128) and measures (batch, N_MEASURES) to its log odds."""

    limits: Tensor
    scales: Tensor

    def __init__(self, examples: Sequence[Example]) -> None:
        """Take the range and the scale of each measure from the `examples`."""
        super().__init__()
        measures = np.stack([example.measures for example in examples])
        limits = np.quantile(measures, _LIMIT_QUANTILES, axis=0)
        clipped = measures.clip(*limits)
        self.register_buffer("limits", torch.tensor(limits).float())
        self.register_buffer("scales", torch.tensor(np.stack([clipped.mean(0), clipped.std(0) + 1e-3])).float())
        self.perceptrons = Perceptrons()
        self.corrector = Corrector()

    def standardised(self, measures: Tensor) -> Tensor:
        return (measures.clamp(self.limits[0], self.limits[1]) - self.scales[0]) / self.scales[1]

    def forward(self, cells: Tensor, measures: Tensor) -> Tensor:
        standard = self.standardised(measures)
        log_odds: Tensor = self.perceptrons(standard).mean(dim=0) + self.corrector(cells, standard)
        return log_odds


def noisy_loss(log_odds: Tensor, labels: Tensor) -> Tensor:
    """Return each example's log loss. The probability stops short of 0 and 1, to limit the cost of a wrong label."""
    probability = LABEL_NOISE / 10 + (1 - 1.1 * LABEL_NOISE) * torch.sigmoid(log_odds)
    return functional.binary_cross_entropy(probability, labels, reduction="none")


class _Table:
    """The examples without their cells, with a tensor for each field."""

    def __init__(self, scorer: Scorer, examples: Sequence[Example]) -> None:
        _, *columns = zip(*examples, strict=True)
        measures, self.log_chances, self.labels, self.weights = (
            torch.tensor(np.array(each)).float() for each in columns
        )
        self.standard = scorer.standardised(measures)

    def noisy(self, chosen: Tensor, random: BatchRandom) -> Tensor:
        """Return the standardised measures of the `chosen` examples, with noise."""
        standard = self.standard[chosen]
        return standard + _MEASURE_NOISE * torch.randn(standard.shape, generator=random.generator)

    def losses(self, log_odds: Tensor, chosen: Tensor) -> Tensor:
        return noisy_loss(log_odds - self.log_chances[chosen], self.labels[chosen])


class PerceptronsObjective(nn.Module):
    """Draws a batch for each of the scorer's perceptrons, and returns their mean loss."""

    def __init__(self, scorer: Scorer, examples: Sequence[Example]) -> None:
        super().__init__()
        self.network = scorer.perceptrons
        self._table = _Table(scorer, examples)

    def forward(self, random: BatchRandom) -> Tensor:
        chosen = random.resized(_N_MEMBERS * random.batch_size).choice(self._table.weights).view(_N_MEMBERS, -1)
        return self._table.losses(self.network(self._table.noisy(chosen, random)), chosen).mean()


class CorrectorObjective(nn.Module):
    """Draws examples, most of them hard for the scorer's perceptrons, and returns the loss after the correction."""

    def __init__(self, scorer: Scorer, examples: Sequence[Example]) -> None:
        super().__init__()
        self.network = scorer.corrector
        self._cells = [example.cells for example in examples]
        self._table = table = _Table(scorer, examples)
        with torch.no_grad():
            self._log_odds = scorer.perceptrons(table.standard).mean(dim=0)
        self._emphases = (torch.sigmoid(self._log_odds - table.log_chances) - table.labels).abs() + _LEAST_ERROR
        by_length = defaultdict(list)
        for number, cells in enumerate(self._cells):
            by_length[cells.shape[1]].append(number)
        self._groups = list(map(torch.tensor, by_length.values()))
        self._weights = [(table.weights * self._emphases)[group] for group in self._groups]
        self._group_weights = torch.stack([weights.sum() for weights in self._weights])

    def forward(self, random: BatchRandom) -> Tensor:
        groups = random.resized(_N_LENGTHS).choice(self._group_weights).tolist()
        within = random.resized(random.batch_size // _N_LENGTHS)
        return torch.stack([self._loss(group, within) for group in groups]).mean()

    def _loss(self, group: int, random: BatchRandom) -> Tensor:
        chosen = self._groups[group][random.choice(self._weights[group])]
        cells = torch.from_numpy(np.stack([self._cells[number] for number in chosen.tolist()]))
        # Moving the cells up or down by a few bins makes a new example at no cost.
        moved = cells.roll(int(random.resized(1).uniform(-6, 6)), dims=3) * CELL_STEP
        log_odds = self._log_odds[chosen] + self.network(moved, self._table.noisy(chosen, random))
        return (self._table.losses(log_odds, chosen) / self._emphases[chosen]).mean()
