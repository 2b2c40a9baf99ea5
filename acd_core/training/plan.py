"""How long, how and where a model is trained."""

from __future__ import annotations

from dataclasses import dataclass

import torch

from acd_core.training.contrastive import Contrastive
from acd_core.training.corpus import Corpus
from acd_core.training.network import Network
from acd_core.training.restorer import Restorer, Restoring
from acd_core.training.sampler import Sampler
from acd_core.training.trainer import Trainer, torch_device

# The restorer is taught in every cell, so it needs far fewer steps than the descriptor.
RESTORER_STEPS_SHARE = 0.2


@dataclass(frozen=True)
class Plan:
    n_steps: int
    batch: int
    n_queries: int
    seed: int = 0
    device: str | None = None

    def trainers(self, corpus: Corpus) -> tuple[Network, Restorer, dict[str, Trainer]]:
        """Return two new networks, and their trainers by the name of their checkpoint."""
        torch.manual_seed(self.seed)
        device = torch_device(self.device)
        network, restorer, sampler = Network(), Restorer(), Sampler(corpus, device)
        lessons = {
            "restorer": (Restoring(restorer, sampler, corpus, device), RESTORER_STEPS_SHARE, 0.5),
            "descriptor": (Contrastive(network, sampler), 1, 1),
        }
        trainers = {
            name: Trainer(lesson, round(steps * self.n_steps), round(size * self.batch), self.seed, device)
            for name, (lesson, steps, size) in lessons.items()
        }
        return network, restorer, trainers
