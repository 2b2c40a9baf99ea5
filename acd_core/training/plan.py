"""How long, how and where a model is trained."""

from __future__ import annotations

from dataclasses import dataclass

import torch

from acd_core.errors import UsageError
from acd_core.training.contrastive import Contrastive
from acd_core.training.corpus import Corpus
from acd_core.training.network import Network
from acd_core.training.restorer import Restorer, Restoring
from acd_core.training.sampler import Sampler
from acd_core.training.trainer import Trainer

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
        device = self.torch_device()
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

    def torch_device(self) -> torch.device:
        if self.device not in (None, "cpu", "cuda"):
            raise UsageError(f"the device is cpu or cuda, not {self.device!r}")
        if self.device == "cuda" and not torch.cuda.is_available():
            raise UsageError("torch finds no CUDA device")
        return torch.device(self.device or ("cuda" if torch.cuda.is_available() else "cpu"))
