"""The settings of a training run, and the networks and trainers that they call for."""

from __future__ import annotations

from dataclasses import dataclass

import torch

from acd_core.training.contrastive import ContrastiveObjective
from acd_core.training.corpus import Corpus
from acd_core.training.network import Network
from acd_core.training.restorer import Restorer, RestorerObjective
from acd_core.training.sampler import Sampler
from acd_core.training.trainer import Trainer, torch_device

# The restorer gets a target for every cell of the spectrogram, so it needs far less training than the descriptor. These
# shares of the descriptor's steps and batch size were set by hand.
RESTORER_STEPS_SHARE = 0.2
RESTORER_BATCH_SHARE = 0.5


@dataclass(frozen=True)
class Plan:
    # The descriptor's number of steps, and the number of crops in each.
    n_steps: int
    batch: int
    # The calibration is fitted on this many queries.
    n_queries: int
    seed: int = 0
    # None chooses CUDA if it is available.
    device: str | None = None

    def trainers(self, corpus: Corpus) -> tuple[Network, Restorer, dict[str, Trainer]]:
        """Return the two untrained networks, and a trainer for each under the name of its checkpoint."""
        torch.manual_seed(self.seed)
        device = torch_device(self.device)
        network = Network()
        restorer = Restorer()
        sampler = Sampler(corpus, device)
        trainers = {
            "restorer": Trainer(
                RestorerObjective(restorer, sampler, corpus, device),
                round(RESTORER_STEPS_SHARE * self.n_steps),
                round(RESTORER_BATCH_SHARE * self.batch),
                self.seed,
                device,
            ),
            "descriptor": Trainer(ContrastiveObjective(network, sampler), self.n_steps, self.batch, self.seed, device),
        }
        return network, restorer, trainers
