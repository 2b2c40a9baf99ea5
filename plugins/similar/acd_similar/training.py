"""Trains a Siamese network, whose two twins share their weights, with the paper's margin loss."""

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
from acd_learning.vectors import VectorCache
from acd_similar.choices import Pairs
from acd_similar.model import METADATA_KEY, METHOD
from acd_similar.sets import audible_examples, describe_classes
from acd_similar.texture import N_BANDS, N_FRAMES, RATE_HZ, WINDOW_S, band_power, texture

# Sounds of different classes are pushed at least this far apart. The value only sets the scale of the vectors.
MARGIN = 1.0

# The remaining values, and the random ranges in this file, were set by hand.
BATCH_SIZE = 128
N_HIDDEN = 128
N_DIMENSIONS = 32
# Training uses at most this many windows of a file, so that long files do not dominate, and augments each this often.
MAX_WINDOWS = 4
N_VARIANTS = 8
# Noise of this many standard deviations is added to each statistic, so that no class depends on only a few of them.
JITTER = 0.5


@dataclass(frozen=True)
class Plan:
    pairs: Pairs = Pairs.UNBALANCED
    n_steps: int = 300
    seed: int = 0


class Twin(nn.Module):
    """Maps textures to vectors, after standardising them by the mean and the spread of the training `textures`."""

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
    """Return the loss that pulls each pair of one class together, and pushes any other pair out to the margin."""
    return torch.where(alike, distances, torch.relu(MARGIN - distances)).square().mean() / 2


def train(examples: Sequence[Example], plan: Plan, work: Path, tally: Tally, say: Callable[[str], None]) -> bytes:
    """Train on `examples` and return the ONNX file. The textures and the checkpoint are kept in `work`."""
    cache = VectorCache(work / "vectors.sqlite", f"{METADATA_KEY} {METHOD}", _training_textures)
    found = cache.of_files([example.path for example in examples], tally)
    examples = audible_examples(examples, found)
    width = len(texture(np.ones((N_FRAMES, N_BANDS), np.float32)))
    textures = np.concatenate([found[example.path] for example in examples]).reshape(-1, width)
    rows = [example for example in examples for _ in range(len(found[example.path]) // width)]
    names, classes = np.unique([row.label for row in rows], return_inverse=True)
    _, recordings = np.unique([row.recording for row in rows], return_inverse=True)
    say(f"Training on {len(examples):,} files of {len(names):,} classes: {describe_classes(examples)}")
    torch.manual_seed(plan.seed)
    objective = _SiameseObjective(*map(torch.tensor, (textures, classes, recordings)), pairs=plan.pairs)
    checkpoint = work / f"{run_name(plan, *(each.tobytes() for each in (textures, classes, recordings)))}.pt"
    trainer = Trainer(objective, plan.n_steps, BATCH_SIZE, plan.seed, torch.device("cpu"))
    trainer.finish(checkpoint, "the twins", tally, say)
    model = onnx.load_from_string(to_onnx(objective.twin, "texture", width, ["vectors"]))
    onnx.helper.set_model_props(model, {METADATA_KEY: json.dumps({"method": METHOD, "classes": names.tolist()})})
    return bytes(model.SerializeToString())


class _SiameseObjective(nn.Module):
    """Draws a batch of textures, and returns the margin loss over the pairs within it."""

    def __init__(self, textures: Tensor, classes: Tensor, recordings: Tensor, *, pairs: Pairs) -> None:
        super().__init__()
        self.twin = Twin(textures)
        self._pairs = pairs
        self._textures = textures
        self._classes = classes
        self._recordings = recordings
        # Every class is drawn equally often, whatever its size.
        self._shares = 1 / classes.bincount()[classes]

    def forward(self, random: BatchRandom) -> Tensor:
        chosen = random.choice(self._shares)
        noise = (
            torch.randn(random.batch_size, len(self.twin.mean), generator=random.generator) * self.twin.spread * JITTER
        )
        vectors = self.twin(self._textures[chosen] + noise)
        classes = self._classes[chosen]
        alike = classes[:, None] == classes
        # Two clips of one recording are alike for reasons other than their class, so such a pair is not used.
        used = (self._recordings[chosen, None] != self._recordings[chosen]) | ~alike
        if self._pairs == Pairs.BALANCED:
            kept_share = (used & alike).sum() / (~alike).sum()
            used &= alike | (random.uniform(0, 1, (1, random.batch_size))[:, 0] < kept_share)
        return margin_loss(torch.cdist(vectors, vectors)[used], alike[used])


def _training_textures(name: str) -> Floats:
    """Return the texture of each of a file's first windows, each followed by those of its augmented variants."""
    powers = map(band_power, islice(read_windows(name, RATE_HZ, WINDOW_S), MAX_WINDOWS))
    return np.array([texture(variant) for power in powers for variant in (power, *_augmented(power))], np.float32)


def _augmented(power: Floats) -> list[Floats]:
    """Return variants of a window that are stretched, transposed, equalised and given hiss."""
    rng = np.random.default_rng(zlib.crc32(power.tobytes()))
    bands = np.arange(N_BANDS)
    variants = []
    for _ in range(N_VARIANTS):
        frames = (np.arange(N_FRAMES) * 2 ** rng.uniform(-0.3, 0.3)).astype(int) % N_FRAMES
        moved = power[frames][:, (bands + rng.integers(-3, 4)).clip(0, N_BANDS - 1)]
        coloured = moved * 10 ** np.interp(bands, np.linspace(0, N_BANDS, 5), rng.uniform(-0.8, 0.8, 5))
        hiss = rng.gamma(3, 1 / 3, power.shape) * np.exp(-bands * rng.uniform(0, 0.1)) * 10 ** rng.uniform(-5, -1.5)
        variants.append((coloured + hiss * coloured.mean()).astype(np.float32))
    return variants
