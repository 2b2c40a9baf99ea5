"""The settings of a training run, and the network and the trainer that they call for."""

from __future__ import annotations

from dataclasses import dataclass

import torch

from acd_core.training.contrastive import ContrastiveObjective
from acd_core.training.corpus import Corpus
from acd_core.training.network import Network
from acd_core.training.sampler import Sampler
from acd_core.training.trainer import Trainer, torch_device


@dataclass(frozen=True)
class Plan:
    # The descriptor's number of steps, and the number of crops in each.
    n_steps: int
    batch: int
    # The calibration is fitted on this many queries. With none, the scorer's odds are left as they are.
    n_queries: int
    seed: int = 0
    # None chooses CUDA if it is available.
    device: str | None = None

    def trainer(self, corpus: Corpus) -> tuple[Network, Trainer]:
        """Return an untrained descriptor, and its trainer."""
        torch.manual_seed(self.seed)
        device = torch_device(self.device)
        network = Network()
        objective = ContrastiveObjective(network, Sampler(corpus, device))
        return network, Trainer(objective, self.n_steps, self.batch, self.seed, device)
