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
from acd_core.dataset.queries import DISTRACTOR_SHARE
from acd_core.edits import Cutter, Studio, Take, draw_edits, edit, installed_transforms
from acd_core.excerpts import read_mono
from acd_core.neural.fitting import fit
from acd_core.odds import BASE_LIBRARY_S
from acd_core.training.toolkit import BatchRandom, Trainer, run_name
from acd_learning.vectors import Vectors
from acd_pretrained.encoder import Encoder
from acd_pretrained.heads import serialise

MIN_RECORDINGS = 12
# Of each clip: one easy and one hard, in turn.
N_COPIES = 4
MARGIN, BATCH = 0.3, 256
# One recording in so many is kept from the dense layers, to calibrate on.
HELD_BACK_EVERY = 4
# Noise, in standard deviations of each input. A few thousand copies are easily learnt by heart.
JITTER = 0.5


@dataclass(frozen=True)
class Plan:
    # With none, the encoder's own vectors are compared.
    n_steps: int = 500
    clips_per_file: int = 2
    seed: int = 0


def train(
    names: list[str], encoder: Encoder, plan: Plan, work: Path, tally: Tally, say: Callable[[str], None]
) -> bytes:
    """Return the model file. The encoder stays on whichever device it is."""
    n_inputs = encoder.n_dimensions
    method = f"{KIND} {encoder.digest} {plan.clips_per_file} {plan.seed}"
    found = Vectors(work / "vectors.sqlite", method, _Copier(encoder, names, plan).embed).of_files(names, tally)
    # Files with the same bytes would be each other's rivals.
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
        lesson = _Triplets(head, clips[~held_back], owners[~held_back])
        checkpoint = work / f"{run_name(plan, clips.numpy().tobytes())}.pt"
        Trainer(lesson, plan.n_steps, BATCH, plan.seed, torch.device("cpu")).finish(checkpoint, "the head", tally, say)
    odds = _calibrate(head.eval(), clips[held_back], owners[held_back], say)
    return serialise(KIND, encoder, head.state_dict(), rate_hz=encoder.rate_hz, n_inputs=n_inputs, **odds)


@dataclass(frozen=True)
class _Copier:
    encoder: Encoder
    names: Sequence[str]
    plan: Plan

    def embed(self, name: str) -> Floats:
        """Return the vectors of the file's first clips, each followed by those of its copies."""
        rng = np.random.default_rng([self.plan.seed, zlib.crc32(Path(name).name.encode(errors="replace"))])
        studio, vectors = Studio(rng, lambda: self._other(rng), lambda: self._other(rng)), []
        for samples in self._clips(name, self.plan.clips_per_file):
            take = Take(self._cutter.padded(samples), self.encoder.rate_hz, 0.0, len(samples) / self.encoder.rate_hz)
            edits = [draw_edits(installed_transforms(), rng, hard=bool(number % 2)) for number in range(N_COPIES)]
            versions = [take, *(edit(take, each, studio)[0] for each in edits)]
            vectors += [self.encoder.embed(take.sounding(version.samples).samples) for version in versions]
        return np.array(vectors, np.float32)

    @property
    def _cutter(self) -> Cutter:
        return Cutter(WINDOW_S, self.encoder.rate_hz, -60)

    def _clips(self, name: str, count: int) -> list[Floats]:
        return [samples for _, samples in islice(self._cutter.cut(read_mono(name, self.encoder.rate_hz)), count)]

    def _other(self, rng: np.random.Generator) -> Floats:
        """Return a clip to mix in. The file that it is for has one, so this ends."""
        while True:
            with suppress(DecodeError):
                if clips := self._clips(self.names[int(rng.integers(len(self.names)))], 1):
                    return clips[0]


class _Triplets(nn.Module):
    """A copy must be nearer to its original, by the margin, than to the nearest clip of any other recording."""

    def __init__(self, head: Head, clips: Tensor, owners: Tensor) -> None:
        super().__init__()
        self.head, self._clips, self._owners, self._spread = head, clips, owners, clips.std(dim=(0, 1))

    def forward(self, random: BatchRandom) -> Tensor:
        chosen, version = random.choice(torch.ones(len(self._clips))), 1 + random.choice(torch.ones(N_COPIES))
        inputs = torch.cat([self._clips[chosen, 0], self._clips[chosen, version]])
        noise = torch.randn(inputs.shape, generator=random.generator) * self._spread * JITTER
        originals, copies = self.head(inputs + noise).chunk(2)
        cosines, owners = copies @ originals.T, self._owners[chosen]
        rivals = cosines.masked_fill(owners[:, None] == owners, -1).amax(dim=1)
        return torch.relu(rivals - cosines.diagonal() + MARGIN).mean()


def _calibrate(head: Head, clips: Tensor, owners: Tensor, say: Callable[[str], None]) -> dict[str, float]:
    """Each copy is a query twice: with its original among the references, and as a distractor without it."""
    with torch.no_grad():
        vectors = head(clips.flatten(0, 1)).unflatten(0, clips.shape[:2])
    cosines = torch.einsum("qcd,rd->cqr", vectors[:, 1:], vectors[:, 0])
    own = cosines.diagonal(dim1=1, dim2=2).flatten().numpy()
    rival = cosines.masked_fill(owners[:, None] == owners, -1).amax(dim=2).flatten().numpy()
    say(f"Among {len(clips):,} clips held back, {np.mean(own > rival):.0%} of copies are nearest to their original")
    best, right = np.concatenate([np.maximum(own, rival), rival]), np.pad(own > rival, (0, len(own)))
    weights = np.repeat([1 - DISTRACTOR_SHARE, DISTRACTOR_SHARE], len(own))
    # An hour holds more rivals than these clips do.
    luck = np.full(len(best), math.log(BASE_LIBRARY_S / (len(clips) * WINDOW_S)))
    fitted = fit(closeness(best)[:, None], right.astype(float), weights, luck, stiffness=0.01)
    return {"slope": max(fitted.weights[0], 0.1), "bias": fitted.bias}
