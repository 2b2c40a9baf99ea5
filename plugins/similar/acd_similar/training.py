"""Trains the twins, which share their weights, with the paper's margin loss."""

from __future__ import annotations

import json
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from acd_core import Tally
from acd_core.audio import Floats
from acd_core.excerpts import read_windows
from acd_core.training.toolkit import BatchRandom, Trainer, run_name, to_onnx
from acd_learning.classes import Example
from acd_learning.vectors import Vectors
from acd_similar.choices import Pairs
from acd_similar.model import METADATA_KEY, METHOD
from acd_similar.sets import describe_classes, heard
from acd_similar.texture import N_BANDS, N_FRAMES, RATE_HZ, WINDOW_S, band_power, texture

MARGIN, BATCH = 1.0, 128
N_HIDDEN, N_DIMENSIONS = 128, 32
MAX_WINDOWS, N_VARIANTS = 4, 8
# Noise, in standard deviations of each statistic, so that no class comes to rest on a few of them.
JITTER = 0.5


@dataclass(frozen=True)
class Plan:
    pairs: Pairs = Pairs.UNBALANCED
    n_steps: int = 300
    seed: int = 0


class Twin(nn.Module):
    mean: Tensor
    spread: Tensor

    def __init__(self, textures: Tensor) -> None:
        super().__init__()
        self.register_buffer("mean", textures.mean(dim=0))
        self.register_buffer("spread", textures.std(dim=0) + 1e-3)
        self.layers = nn.Sequential(nn.Linear(len(self.mean), N_HIDDEN), nn.ReLU(), nn.Linear(N_HIDDEN, N_DIMENSIONS))

    def forward(self, textures: Tensor) -> Tensor:
        vectors: Tensor = self.layers((textures - self.mean) / self.spread)
        return vectors


def margin_loss(distances: Tensor, alike: Tensor) -> Tensor:
    """Pull a pair of one class together, and push any other pair out to the margin."""
    return torch.where(alike, distances, torch.relu(MARGIN - distances)).square().mean() / 2


def train(examples: Sequence[Example], plan: Plan, work: Path, tally: Tally, say: Callable[[str], None]) -> bytes:
    """Return the ONNX file."""
    vectors = Vectors(work / "vectors.sqlite", f"{METADATA_KEY} {METHOD}", _variants)
    found = vectors.of_files([example.path for example in examples], tally)
    examples, width = heard(examples, found), len(texture(np.ones((N_FRAMES, N_BANDS), np.float32)))
    textures = np.concatenate([found[example.path] for example in examples]).reshape(-1, width)
    rows = [example for example in examples for _ in range(len(found[example.path]) // width)]
    names, classes = np.unique([row.label for row in rows], return_inverse=True)
    _, recordings = np.unique([row.recording for row in rows], return_inverse=True)
    say(f"Training on {len(examples):,} files of {len(names):,} classes: {describe_classes(examples)}")
    torch.manual_seed(plan.seed)
    lesson = _Siamese(*map(torch.tensor, (textures, classes, recordings)), pairs=plan.pairs)
    checkpoint = work / f"{run_name(plan, *(each.tobytes() for each in (textures, classes, recordings)))}.pt"
    Trainer(lesson, plan.n_steps, BATCH, plan.seed, torch.device("cpu")).finish(checkpoint, "the twins", tally, say)
    model = onnx.load_from_string(to_onnx(lesson.twin, "texture", width, ["vectors"]))
    onnx.helper.set_model_props(model, {METADATA_KEY: json.dumps({"method": METHOD, "classes": names.tolist()})})
    return bytes(model.SerializeToString())


class _Siamese(nn.Module):
    def __init__(self, textures: Tensor, classes: Tensor, recordings: Tensor, *, pairs: Pairs) -> None:
        super().__init__()
        self.twin, self._pairs = Twin(textures), pairs
        self._textures, self._classes, self._recordings = textures, classes, recordings
        self._shares = 1 / classes.bincount()[classes]

    def forward(self, random: BatchRandom) -> Tensor:
        chosen = random.choice(self._shares)
        noise = (
            torch.randn(random.batch_size, len(self.twin.mean), generator=random.generator) * self.twin.spread * JITTER
        )
        vectors, classes = self.twin(self._textures[chosen] + noise), self._classes[chosen]
        alike = classes[:, None] == classes
        # Two clips of one take are alike for the wrong reason.
        used = (self._recordings[chosen, None] != self._recordings[chosen]) | ~alike
        if self._pairs == Pairs.BALANCED:
            used &= alike | (random.uniform(0, 1, (1, random.batch_size))[:, 0] < (used & alike).sum() / (~alike).sum())
        return margin_loss(torch.cdist(vectors, vectors)[used], alike[used])


def _variants(name: str) -> Floats:
    """Return the texture of each of the first windows, and as if it came from other sources in other places."""
    powers = map(band_power, islice(read_windows(name, RATE_HZ, WINDOW_S), MAX_WINDOWS))
    return np.array([texture(variant) for power in powers for variant in (power, *_varied(power))], np.float32)


def _varied(power: Floats) -> list[Floats]:
    rng, bands, variants = np.random.default_rng(zlib.crc32(power.tobytes())), np.arange(N_BANDS), []
    for _ in range(N_VARIANTS):
        frames = (np.arange(N_FRAMES) * 2 ** rng.uniform(-0.3, 0.3)).astype(int) % N_FRAMES
        moved = power[frames][:, (bands + rng.integers(-3, 4)).clip(0, N_BANDS - 1)]
        coloured = moved * 10 ** np.interp(bands, np.linspace(0, N_BANDS, 5), rng.uniform(-0.8, 0.8, 5))
        hiss = rng.gamma(3, 1 / 3, power.shape) * np.exp(-bands * rng.uniform(0, 0.1)) * 10 ** rng.uniform(-5, -1.5)
        variants.append((coloured + hiss * coloured.mean()).astype(np.float32))
    return variants
