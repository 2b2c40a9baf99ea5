"""Embeds clips and their edited copies once, trains the dense layers on triplets, and calibrates the cosine."""

from __future__ import annotations

import math
import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from acd_clap import KIND
from acd_clap.descriptor import WINDOW_S, Head, closeness
from acd_core import DecodeError, InputError, Tally
from acd_core.audio import Floats
from acd_core.edits import Cutter, Studio, Take, draw_edits, edit, installed_transforms
from acd_core.excerpts import read_mono
from acd_core.odds import BASE_LIBRARY_S
from acd_core.training.toolkit import BatchRandom, Trainer, fit_log_odds, run_name
from acd_learning.vectors import VectorCache
from acd_pretrained.encoder import Encoder
from acd_pretrained.heads import serialise

# Scores assume that four queries in five copy nothing, as in the paper's test sets.
DISTRACTOR_SHARE = 0.8

# The remaining values were set by hand.
# One recording in HELD_BACK_EVERY is kept out of training for the calibration, which needs a few of them.
MIN_RECORDINGS = 12
HELD_BACK_EVERY = 4
# Each clip gets this many edited copies, which are easy and hard in turn.
N_COPIES = 4
# The triplet loss wants a copy's cosine with its original to exceed that with any other clip by this margin.
MARGIN = 0.3
BATCH_SIZE = 256
# Noise of this many standard deviations is added to each input. Without it, a few thousand copies are easily memorised.
JITTER = 0.5
# A clip begins and ends with a sample above this level, as in a dataset.
SILENCE_DB = -60
# The calibration's slope has a slight penalty and a floor, so that a higher cosine always gives a higher score.
SLOPE_PENALTY = 0.01
MIN_SLOPE = 0.1


@dataclass(frozen=True)
class Plan:
    # With no steps there are no dense layers, and the encoder's own vectors are compared.
    n_steps: int = 500
    clips_per_file: int = 2
    seed: int = 0


def train(
    names: list[str], encoder: Encoder, plan: Plan, work: Path, tally: Tally, say: Callable[[str], None]
) -> bytes:
    """Train on the files `names` and return the model file. The embeddings and the checkpoint are kept in `work`."""
    n_inputs = encoder.n_dimensions
    method = f"{KIND} {encoder.digest} {plan.clips_per_file} {plan.seed}"
    cache = VectorCache(work / "vectors.sqlite", method, _Embedder(encoder, names, plan).embed)
    found = cache.of_files(names, tally)
    # Files with the same audio are kept once, because each would otherwise count as a wrong answer for the other.
    recordings = list({each.tobytes(): torch.tensor(each) for each in found.values() if len(each)}.values())
    if len(recordings) < MIN_RECORDINGS:
        raise InputError(
            f"training needs {MIN_RECORDINGS} recordings with sound, and these paths hold {len(recordings)}"
        )
    clips = torch.cat(recordings).reshape(-1, 1 + N_COPIES, n_inputs)
    owners = torch.repeat_interleave(torch.tensor([len(each) // clips[0].numel() for each in recordings]))
    held_back = owners % HELD_BACK_EVERY == 0
    torch.manual_seed(plan.seed)
    head = Head(n_inputs, dense=plan.n_steps > 0)
    if plan.n_steps:
        objective = _TripletObjective(head, clips[~held_back], owners[~held_back])
        checkpoint = work / f"{run_name(plan, clips.numpy().tobytes())}.pt"
        trainer = Trainer(objective, plan.n_steps, BATCH_SIZE, plan.seed, torch.device("cpu"))
        trainer.finish(checkpoint, "the head", tally, say)
    odds = _calibrate(head.eval(), clips[held_back], owners[held_back], say)
    return serialise(KIND, encoder, head.state_dict(), rate_hz=encoder.rate_hz, n_inputs=n_inputs, **odds)


@dataclass(frozen=True)
class _Embedder:
    encoder: Encoder
    names: Sequence[str]
    plan: Plan

    def embed(self, name: str) -> Floats:
        """Return the vectors of the file's first clips, each followed by those of its copies."""
        rng = np.random.default_rng([self.plan.seed, zlib.crc32(Path(name).name.encode(errors="replace"))])
        studio = Studio(rng, other=lambda: self._other(rng), speech=lambda: self._other(rng))
        vectors = []
        for samples in self._clips(name, self.plan.clips_per_file):
            take = Take(self._cutter.padded(samples), self.encoder.rate_hz, 0.0, len(samples) / self.encoder.rate_hz)
            edits = [draw_edits(installed_transforms(), rng, hard=bool(number % 2)) for number in range(N_COPIES)]
            versions = [take, *(edit(take, each, studio)[0] for each in edits)]
            vectors += [self.encoder.embed(take.sounding(version.samples).samples) for version in versions]
        return np.array(vectors, np.float32)

    @property
    def _cutter(self) -> Cutter:
        return Cutter(WINDOW_S, self.encoder.rate_hz, SILENCE_DB)

    def _clips(self, name: str, count: int) -> list[Floats]:
        return [samples for _, samples in islice(self._cutter.cut(read_mono(name, self.encoder.rate_hz)), count)]

    def _other(self, rng: np.random.Generator) -> Floats:
        """Return the first clip of a random file. The file being edited has a clip itself, so the search ends."""
        while True:
            with suppress(DecodeError):
                if clips := self._clips(self.names[int(rng.integers(len(self.names)))], 1):
                    return clips[0]


class _TripletObjective(nn.Module):
    """Wants each copy to be nearer to its original, by the margin, than to any clip of another recording.

    `clips` is shaped (n_clips, 1 + N_COPIES, n_inputs) with the original first, and `owners` numbers their recordings.
    """

    def __init__(self, head: Head, clips: Tensor, owners: Tensor) -> None:
        super().__init__()
        self.head = head
        self._clips = clips
        self._owners = owners
        self._spread = clips.std(dim=(0, 1))

    def forward(self, random: BatchRandom) -> Tensor:
        chosen = random.choice(torch.ones(len(self._clips)))
        version = 1 + random.choice(torch.ones(N_COPIES))
        inputs = torch.cat([self._clips[chosen, 0], self._clips[chosen, version]])
        noise = torch.randn(inputs.shape, generator=random.generator) * self._spread * JITTER
        originals, copies = self.head(inputs + noise).chunk(2)
        cosines = copies @ originals.T
        owners = self._owners[chosen]
        best_wrong = cosines.masked_fill(owners[:, None] == owners, -1).amax(dim=1)
        return torch.relu(best_wrong - cosines.diagonal() + MARGIN).mean()


def _calibrate(head: Head, clips: Tensor, owners: Tensor, say: Callable[[str], None]) -> dict[str, float]:
    """Return the slope and the bias that turn `closeness` into log odds.

    Each copy is a query twice: once with its original among the references, and once as a distractor without it.
    """
    with torch.no_grad():
        vectors = head(clips.flatten(0, 1)).unflatten(0, clips.shape[:2])
    cosines = torch.einsum("qcd,rd->cqr", vectors[:, 1:], vectors[:, 0])
    own = cosines.diagonal(dim1=1, dim2=2).flatten().numpy()
    wrong = cosines.masked_fill(owners[:, None] == owners, -1).amax(dim=2).flatten().numpy()
    say(f"Among {len(clips):,} clips held back, {np.mean(own > wrong):.0%} of copies are nearest to their original")
    best = np.concatenate([np.maximum(own, wrong), wrong])
    is_right = np.pad(own > wrong, (0, len(own)))
    weights = np.repeat([1 - DISTRACTOR_SHARE, DISTRACTOR_SHARE], len(own))
    # The odds must be those for a library of BASE_LIBRARY_S, which offers more wrong answers than these clips do.
    offsets = np.full(len(best), math.log(BASE_LIBRARY_S / (len(clips) * WINDOW_S)))
    slopes, bias = fit_log_odds(
        closeness(best)[:, None], is_right.astype(float), weights, offsets, penalty=SLOPE_PENALTY
    )
    return {"slope": max(slopes[0], MIN_SLOPE), "bias": bias}
