"""Active learning: trains on a seed set, and then in rounds on what a system chooses from a pool.

Every stage resumes where an interrupted run stopped.
"""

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
from acd_learning.classes import first_with_same_audio, require_agreement
from acd_pretrained.encoder import Encoder
from acd_spoof.detector import Detector, Head, cached_features, features_of, log_odds
from acd_spoof.sets import CLASSES, SPOOF, require_both
from acd_spoof.systems import System

# These values were set by hand.
# Fine-tuning passes crops of this length through the encoder, which takes far more memory than cached features do.
CROP_S = 4.0
FINE_TUNING_BATCH_SIZE = 16
FROZEN_BATCH_SIZE = 256
# The linear layer needs an L2 penalty, because the encoder has more dimensions than most sets have examples.
WEIGHT_PENALTY = 0.01

# The class of each file.
Labels = Mapping[str, str]


@dataclass(frozen=True)
class Plan:
    system: System = System.NEGATIVE_ENERGY
    # An active system takes this share of the pool in all, spread evenly over the rounds.
    share: float = 0.5
    n_rounds: int = 8
    steps_per_round: int = 300
    fine_tune: bool = False
    seed: int = 0


@dataclass(frozen=True)
class Round:
    """The files that one round took from the pool to train on, and those that it discarded."""

    added: list[str]
    dropped: list[str] = field(default_factory=list)
    # This is measured on the test set after the round's training, and is None if there is no test set.
    equal_error_rate: float | None = None


class Learner:
    """One run of active learning, on the encoder's device. A plan with `fine_tune` changes the encoder in place.

    Raise InputError if a set lacks a class, or if the test set shares audio with the seed set or the pool.
    """

    def __init__(
        self, encoder: Encoder, seed: Labels, pool: Labels, test: Labels, plan: Plan, work: Path, tally: Tally
    ) -> None:
        require_both("seed", seed)
        self._labels = {**(pool if plan.system is not System.BASE else {}), **seed, **test}
        self._features = cached_features(encoder, list(self._labels), work, tally)
        firsts = first_with_same_audio(self._features, self._features)
        trained_on = {firsts[name] for name in (*seed, *pool) if name in firsts}
        if leak := next((name for name in test if firsts.get(name) in trained_on), None):
            raise InputError(f"{leak} is in the test set, and also among what is learnt from")
        require_agreement({name: self._labels[name] for name in firsts}, self._features)

        # Files that could not be read have no features, so the sets are checked again without them.
        seed = {name: label for name, label in seed.items() if name in self._features}
        self._test = {name: label for name, label in test.items() if name in self._features}
        require_both("seed", seed)
        if test:
            require_both("test", self._test)
        self._seed = list(seed)
        self.pool = [name for name in pool if name in self._features and name not in seed]

        self._plan = plan
        self._tally = tally
        self._device = encoder.network.device
        all_features = np.array(list(self._features.values()))
        self._folder = work / run_name(plan, self._labels, self._seed, self.pool, all_features.tobytes())
        seed_features = torch.tensor(np.array([self._features[name] for name in seed]))
        head = Head(seed_features.shape[1])
        head.mean = seed_features.mean(dim=0)
        # The spread has a floor, so that a feature which hardly varies in a small seed set is not magnified.
        head.spread = seed_features.std(dim=0) + seed_features.std(dim=0).mean() / 10 + 1e-6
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
            rounds[-1] = Round(chosen.added, chosen.dropped, self._test_error())
            replace_file(journal, json.dumps(list(map(asdict, rounds))).encode())
            self._checkpoint(len(rounds) - 1).unlink(missing_ok=True)
            yield rounds[-1]

    def logits(self, names: list[str]) -> dict[str, list[float]]:
        """Return the detector's current logits for files of the three sets."""
        if not self._plan.fine_tune:
            return {name: self.detector.logits(self._features[name]) for name in names}
        # The encoder has been trained, so the cached features are out of date.
        tracked = self._tally.track(names, "Listening", len(names))
        return {name: self.detector.logits(features_of(self.detector.encoder, name)) for name in tracked}

    def _next(self, rounds: list[Round]) -> Round | None:
        """Choose the files for the round that follows `rounds`, or return None if the run is over."""
        plan = self._plan
        if not rounds:
            return Round(self.pool if plan.system is System.TOP else [])
        used = {name for each in rounds for name in (*each.added, *each.dropped)}
        remaining = [name for name in self.pool if name not in used]
        n_wanted = math.ceil(plan.share * len(self.pool))
        count = min(math.ceil(n_wanted / plan.n_rounds), n_wanted - sum(len(each.added) for each in rounds))
        if not (plan.system.is_active and remaining and count > 0):
            return None
        return Round(*plan.system.choose(self.logits(remaining), count, plan.seed))

    def _trainer(self, rounds: list[Round]) -> Trainer:
        plan = self._plan
        names = self._seed + [name for each in rounds for name in each.added]
        classes = torch.tensor([CLASSES.index(self._labels[name]) for name in names], device=self._device)
        if plan.fine_tune:
            source: nn.Module = _EncodedCrops(self.detector.encoder, names)
        else:
            features = np.array([self._features[name] for name in names])
            source = _CachedFeatures(torch.tensor(features, device=self._device))
        objective = _ClassifierObjective(source, self.detector.head, classes)
        batch_size = FINE_TUNING_BATCH_SIZE if plan.fine_tune else FROZEN_BATCH_SIZE
        n_steps = plan.steps_per_round
        if plan.system is System.TOP:
            # This system has only one round, so it gets as many steps as an active system takes in all.
            n_steps *= 1 + plan.n_rounds
        seed = plan.seed * 1000 + len(rounds)
        return Trainer(objective, n_steps, batch_size, seed, self._device, pretrained=source.parameters())

    def _checkpoint(self, n_rounds: int) -> Path:
        return self._folder / f"{n_rounds}.pt"

    def _test_error(self) -> float | None:
        if not self._test:
            return None
        scores = np.array(list(map(log_odds, self.logits(list(self._test)).values())))
        return equal_error_rate(scores, np.array(list(self._test.values())) == SPOOF)


class _CachedFeatures(nn.Module):
    """Looks up the frozen encoder's features of each chosen file."""

    def __init__(self, features: Tensor) -> None:
        super().__init__()
        self._features = features

    def forward(self, chosen: Tensor, random: BatchRandom) -> Tensor:
        return self._features[chosen]


class _EncodedCrops(nn.Module):
    """Encodes a random crop of each chosen file. A short file is repeated to fill its crop."""

    def __init__(self, encoder: Encoder, names: list[str]) -> None:
        super().__init__()
        self.encoder = encoder
        self._names = names

    def forward(self, chosen: Tensor, random: BatchRandom) -> Tensor:
        places = random.uniform(0, 1).flatten().tolist()
        features: Tensor = self.encoder(list(map(self._crop, chosen.tolist(), places)))
        return features

    def _crop(self, number: int, place: float) -> Floats:
        rate_hz = self.encoder.rate_hz
        samples = np.concatenate(list(read_windows(self._names[number], rate_hz, 60)))
        n_samples = round(CROP_S * rate_hz)
        return np.resize(samples[round(place * max(0, len(samples) - n_samples)) :], n_samples)


class _ClassifierObjective(nn.Module):
    """Draws a batch of files, gets their features from `source`, and returns the head's cross-entropy on them."""

    def __init__(self, source: nn.Module, head: Head, classes: Tensor) -> None:
        super().__init__()
        self.source = source
        self.head = head
        self._classes = classes
        # Both classes are drawn equally often, whatever their sizes.
        self._shares = 1 / classes.bincount()[classes]

    def forward(self, random: BatchRandom) -> Tensor:
        chosen = random.choice(self._shares)
        loss = functional.cross_entropy(self.head(self.source(chosen, random)), self._classes[chosen])
        return loss + WEIGHT_PENALTY * self.head.linear.weight.square().sum()
