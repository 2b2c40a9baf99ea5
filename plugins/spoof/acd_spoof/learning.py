"""Trains on a seed set, then in rounds on what a system chooses from a pool. Every stage resumes."""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from acd_core import InputError, Tally
from acd_core.audio import Floats
from acd_core.excerpts import read_windows
from acd_core.scoring import equal_error_rate
from acd_core.support.files import replace_file
from acd_core.training.toolkit import BatchRandom, Trainer, run_name
from acd_learning.classes import require_agreement, twins
from acd_pretrained.encoder import Encoder
from acd_spoof.detector import Detector, Head, features_of, log_odds, remembered_features
from acd_spoof.sets import CLASSES, SPOOF, require_both
from acd_spoof.systems import System

CROP_S = 4.0
FROZEN_BATCH, FINE_TUNING_BATCH = 256, 16
# The encoder has more dimensions than most sets have examples.
STIFFNESS = 0.01

Labels = Mapping[str, str]


@dataclass(frozen=True)
class Plan:
    system: System = System.NEGATIVE_ENERGY
    # How much of the pool an active system takes in all, and in how many rounds.
    share: float = 0.5
    n_rounds: int = 8
    steps_per_round: int = 300
    fine_tune: bool = False
    seed: int = 0


@dataclass(frozen=True)
class Round:
    added: list[str]
    dropped: list[str] = field(default_factory=list)
    # On the test set, after this round's training.
    equal_error_rate: float | None = None


class Learner:
    """One run, on the encoder's device. With `fine_tune` it changes the encoder."""

    def __init__(
        self, encoder: Encoder, seed: Labels, pool: Labels, test: Labels, plan: Plan, work: Path, tally: Tally
    ) -> None:
        require_both("seed", seed)
        self._labels = {**(pool if plan.system is not System.BASE else {}), **seed, **test}
        self._features = remembered_features(encoder, list(self._labels), work, tally)
        firsts = twins(self._features, self._features)
        taught = {firsts[name] for name in (*seed, *pool) if name in firsts}
        if leak := next((name for name in test if firsts.get(name) in taught), None):
            raise InputError(f"{leak} is in the test set, and also among what is learnt from")
        require_agreement({name: self._labels[name] for name in firsts}, self._features)
        seed, self._test = ({name: each[name] for name in each if name in self._features} for each in (seed, test))
        require_both("seed", seed)
        if test:
            require_both("test", self._test)
        self._seed, self.pool = list(seed), [name for name in pool if name in self._features and name not in seed]
        self._plan, self._tally, self._device = plan, tally, encoder.network.device
        heard = np.array(list(self._features.values()))
        self._folder = work / run_name(plan, self._labels, self._seed, self.pool, heard.tobytes())
        known = torch.tensor(np.array([self._features[name] for name in seed]))
        head = Head(known.shape[1])
        head.mean, head.spread = known.mean(dim=0), known.std(dim=0) + known.std(dim=0).mean() / 10 + 1e-6
        self.detector = Detector(encoder, head.to(self._device))

    def run(self, say: Callable[[str], None]) -> Iterator[Round]:
        """Yield each round as it ends, beginning with any that an earlier run finished."""
        self._folder.mkdir(exist_ok=True)
        journal = self._folder / "rounds.json"
        rounds = [Round(**each) for each in json.loads(journal.read_text())] if journal.exists() else []
        if rounds:
            self._trainer(rounds).resume(self._checkpoint(len(rounds)))
        yield from list(rounds)
        while chosen := self._next(rounds):
            rounds.append(chosen)
            self._trainer(rounds).finish(self._checkpoint(len(rounds)), f"round {len(rounds) - 1}", self._tally, say)
            rounds[-1] = Round(chosen.added, chosen.dropped, self._error())
            replace_file(journal, json.dumps(list(map(asdict, rounds))).encode())
            self._checkpoint(len(rounds) - 1).unlink(missing_ok=True)
            yield rounds[-1]

    def logits(self, names: list[str]) -> dict[str, list[float]]:
        if not self._plan.fine_tune:
            return {name: self.detector.logits(self._features[name]) for name in names}
        heard = self._tally.track(names, "Listening", len(names))
        return {name: self.detector.logits(features_of(self.detector.encoder, name)) for name in heard}

    def _next(self, rounds: list[Round]) -> Round | None:
        plan = self._plan
        if not rounds:
            return Round(self.pool if plan.system is System.TOP else [])
        gone = {name for each in rounds for name in (*each.added, *each.dropped)}
        left, wanted = [name for name in self.pool if name not in gone], math.ceil(plan.share * len(self.pool))
        count = min(math.ceil(wanted / plan.n_rounds), wanted - sum(len(each.added) for each in rounds))
        if not (plan.system.is_active and left and count > 0):
            return None
        return Round(*plan.system.choose(self.logits(left), count, plan.seed))

    def _trainer(self, rounds: list[Round]) -> Trainer:
        plan, names = self._plan, self._seed + [name for each in rounds for name in each.added]
        classes = torch.tensor([CLASSES.index(self._labels[name]) for name in names], device=self._device)
        if plan.fine_tune:
            source: nn.Module = _Crops(self.detector.encoder, names)
        else:
            source = _Cached(torch.tensor(np.array([self._features[name] for name in names]), device=self._device))
        lesson = _Lesson(source, self.detector.head, classes)
        batch = FINE_TUNING_BATCH if plan.fine_tune else FROZEN_BATCH
        # Top has one round, and as many steps in it as the others take in all.
        n_steps = plan.steps_per_round * (1 + plan.n_rounds * (plan.system is System.TOP))
        seed = plan.seed * 1000 + len(rounds)
        return Trainer(lesson, n_steps, batch, seed, self._device, pretrained=source.parameters())

    def _checkpoint(self, n_rounds: int) -> Path:
        return self._folder / f"{n_rounds}.pt"

    def _error(self) -> float | None:
        if not self._test:
            return None
        scores = np.array(list(map(log_odds, self.logits(list(self._test)).values())))
        return equal_error_rate(scores, np.array(list(self._test.values())) == SPOOF)


class _Cached(nn.Module):
    def __init__(self, features: Tensor) -> None:
        super().__init__()
        self._features = features

    def forward(self, chosen: Tensor, random: BatchRandom) -> Tensor:
        return self._features[chosen]


class _Crops(nn.Module):
    """Encodes a random part of each chosen file. A short one is repeated to fill it."""

    def __init__(self, encoder: Encoder, names: list[str]) -> None:
        super().__init__()
        self.encoder, self._names = encoder, names

    def forward(self, chosen: Tensor, random: BatchRandom) -> Tensor:
        places = random.uniform(0, 1).flatten().tolist()
        features: Tensor = self.encoder(list(map(self._crop, chosen.tolist(), places)))
        return features

    def _crop(self, number: int, place: float) -> Floats:
        rate_hz = self.encoder.rate_hz
        samples = np.concatenate(list(read_windows(self._names[number], rate_hz, 60)))
        n_samples = round(CROP_S * rate_hz)
        return np.resize(samples[round(place * max(0, len(samples) - n_samples)) :], n_samples)


class _Lesson(nn.Module):
    def __init__(self, source: nn.Module, head: Head, classes: Tensor) -> None:
        super().__init__()
        self.source, self.head, self._classes = source, head, classes
        # Both classes are drawn equally often, however the set leans.
        self._shares = 1 / classes.bincount()[classes]

    def forward(self, random: BatchRandom) -> Tensor:
        chosen = random.choice(self._shares)
        loss = functional.cross_entropy(self.head(self.source(chosen, random)), self._classes[chosen])
        return loss + STIFFNESS * self.head.linear.weight.square().sum()
