"""The examiner, which corrects a brief match's log odds from the fine structure of both sides, and its objective.

The layer sizes and the other values in this file were set by hand.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from acd_core.audio import Floats
from acd_core.neural.examiner import N_FACTS
from acd_core.neural.fine_structure import N_BANDS, N_PLANES
from acd_core.training.randomness import BatchRandom
from acd_core.training.scorer import noisy_loss

# The corrections of several members are averaged, because each one is overconfident in different places.
_N_MEMBERS, _N_PATTERNS, _N_HIDDEN = 4, 32, 48
# A step draws its examples from this many lengths.
_N_LENGTHS = 4
# A trial has far more copies than a real collection, and far fewer other sounds. So true matches count for less.
_COPY_WEIGHT = 0.15
# A large library needs far greater odds than these trials do. So a copy also costs a little for falling short of them.
_SURE_LOG_ODDS, _SURE_WEIGHT = 9.0, 0.02
# In training, each input gets this much noise, so that no fine threshold on one is learnt.
_PLANE_NOISE, _FACT_NOISE = 0.04, 0.15


class Examination(NamedTuple):
    """A match from a trial, with the examiner's two inputs and the log odds that the search gave it."""

    planes: Floats
    facts: Floats
    log_odds: float
    is_copy: bool


class _Member(nn.Module):
    """Finds patterns in the patches, and weighs their mean, their mean where it attends, and their greatest."""

    def __init__(self) -> None:
        super().__init__()
        self.band_biases = nn.Parameter(torch.zeros(N_BANDS, _N_PATTERNS))
        self.patches = nn.Linear(N_PLANES, _N_PATTERNS)
        self.around = nn.Conv2d(_N_PATTERNS, _N_PATTERNS, 3, padding=1)
        self.attention = nn.Linear(_N_PATTERNS, 1)
        self.hidden = nn.Sequential(nn.Linear(3 * _N_PATTERNS + N_FACTS, _N_HIDDEN), nn.ReLU(), nn.Linear(_N_HIDDEN, 1))

    def forward(self, planes: Tensor, facts: Tensor) -> Tensor:
        own = torch.relu(3 * self.patches(planes.permute(0, 2, 3, 1)) + self.band_biases)
        patterns = (own + torch.relu(self.around(own.permute(0, 3, 1, 2)).permute(0, 2, 3, 1))).flatten(1, 2)
        attended = (patterns * torch.softmax(self.attention(patterns), dim=1)).sum(dim=1)
        correction: Tensor = self.hidden(
            torch.cat([patterns.mean(dim=1), attended, patterns.amax(dim=1), facts], dim=1)
        )
        return correction[:, 0]


class Examiner(nn.Module):
    """Maps planes (batch, N_PLANES, n_patches, N_BANDS) and facts (batch, N_FACTS) to a change of the log odds."""

    def __init__(self) -> None:
        super().__init__()
        self.members = nn.ModuleList(_Member() for _ in range(_N_MEMBERS))

    def forward(self, planes: Tensor, facts: Tensor) -> Tensor:
        return torch.stack([member(planes, facts) for member in self.members]).mean(dim=0)


class ExaminerObjective(nn.Module):
    """Draws a batch for each of the examiner's members, and returns their mean loss."""

    def __init__(self, examiner: Examiner, examinations: Sequence[Examination]) -> None:
        super().__init__()
        self.network = examiner
        by_length = defaultdict(list)
        for each in examinations:
            by_length[each.planes.shape[1]].append(each)
        # Each group has a tensor for each field of its examinations.
        self._groups = [
            [torch.tensor(np.array(column)).float() for column in zip(*group, strict=True)]
            for group in by_length.values()
        ]
        self._sizes = torch.tensor(list(map(len, by_length.values()))).float()

    def forward(self, random: BatchRandom) -> Tensor:
        within = random.resized(random.batch_size // _N_LENGTHS)
        losses = [
            self._loss(member, self._groups[group], within)
            for member in self.network.members
            for group in random.resized(_N_LENGTHS).choice(self._sizes).tolist()
        ]
        return torch.stack(losses).mean()

    def _loss(self, member: nn.Module, group: list[Tensor], random: BatchRandom) -> Tensor:
        chosen = random.choice(torch.ones(len(group[0])))
        planes, facts, log_odds, labels = (column[chosen] for column in group)
        planes, facts = (
            each + noise * torch.randn(each.shape, generator=random.generator)
            for each, noise in ((planes, _PLANE_NOISE), (facts, _FACT_NOISE))
        )
        corrected = log_odds + member(planes, facts)
        losses = noisy_loss(corrected, labels) + _SURE_WEIGHT * labels * noisy_loss(corrected - _SURE_LOG_ODDS, labels)
        return (losses * torch.where(labels > 0, _COPY_WEIGHT, 1)).mean()
