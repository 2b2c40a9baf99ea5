"""Contrastive training: each moment of an edited crop must pick its original out of the batch."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from acd_core.neural.frontend import N_BINS
from acd_core.training import edits
from acd_core.training.corpus import QUIET_POWER, Corpus, power_table
from acd_core.training.edits import Dice
from acd_core.training.muon import Muon
from acd_core.training.network import HOP_FRAMES, Network

if TYPE_CHECKING:
    from acd_core.training.pairs import PairSampler

CROP_FRAMES = 104
# Made before the crop and thrown away, so that the crop hears the reverb of what came before.
LEAD_FRAMES = 12
SOURCE_FRAMES = 208
TEMPERATURE = 0.06
# The edits turn harsher after this share of the steps.
GENTLE_SHARE = 0.25
PAIRED_SHARE = 0.25
# As a share of the size of each layer's weights.
FINE_TUNING_RATE = 2e-3


@dataclass(frozen=True)
class Batch:
    originals: Tensor
    copies: Tensor
    # For each descriptor of a copy, the position of its original in descriptor hops.
    positions: Tensor
    usable: Tensor


class Sampler:
    """Draws crops and their edited copies."""

    def __init__(self, corpus: Corpus, device: torch.device) -> None:
        self._levels = torch.from_numpy(corpus.levels).to(device)
        self._power = torch.from_numpy(power_table()).to(device)
        self._starts = torch.from_numpy(corpus.bounds[:-1]).to(device)
        self._lengths = torch.from_numpy(np.diff(corpus.bounds)).to(device)

    def crops(self, n_frames: int, dice: Dice, favour: float = 0.75) -> Tensor:
        """Choose recordings by their length to the power of `favour`: under 1, short sounds count for more."""
        chosen = torch.multinomial(self._lengths**favour, dice.batch, replacement=True, generator=dice.generator)
        centres = self._starts[chosen] + (self._lengths[chosen] * dice.uniform(0, 1).flatten()).long()
        frames = centres[:, None] + dice.steps(n_frames).long() - n_frames // 2
        # Transposing by whole bins makes new originals for nothing.
        bins = (dice.steps(N_BINS) + dice.uniform(-4.5, 4.5).round()).abs()
        bins = torch.minimum(bins, 2 * (N_BINS - 1) - bins).long().expand(-1, n_frames, -1)
        return self._power[self._levels[frames % len(self._levels)].gather(2, bins).int()]

    def batch(self, dice: Dice, *, harsh: bool) -> Batch:
        sources = self.crops(SOURCE_FRAMES, dice)
        first = (SOURCE_FRAMES - CROP_FRAMES) // 2
        tempo, pitch_octaves = edits.draw_warp(dice)
        frames = dice.steps(LEAD_FRAMES + CROP_FRAMES)[:, None] - LEAD_FRAMES
        source_frames = SOURCE_FRAMES / 2 + dice.uniform(-8, 8) + (frames - CROP_FRAMES / 2) * tempo
        warped = edits.warp(sources, source_frames, pitch_octaves, dice)

        # Short recordings are mostly speech, and talk over music is the overlay that is hardest to see through.
        other = self.crops(len(frames), dice, favour=0.35 if harsh else 0.75)
        # Some copies start or stop inside the crop, with other audio around them.
        from_end = torch.where(dice.chance(0.5) > 0, frames, CROP_FRAMES - frames)
        copied = (from_end >= dice.uniform(0, CROP_FRAMES / 2)) | (dice.chance(0.88) > 0)
        copies = torch.where(copied, edits.degrade(warped, other, dice, harsh=harsh), other.roll(1, dims=0))

        centres = slice(LEAD_FRAMES, None, HOP_FRAMES)
        positions = (source_frames[:, centres, 0] - first) / HOP_FRAMES
        nearby_power = functional.avg_pool1d(warped.sum(dim=2)[:, None], 17, 1, 8)[:, 0]
        inside = (positions > -0.5) & (positions < CROP_FRAMES / HOP_FRAMES - 0.5)
        usable = inside & copied[:, centres, 0] & (nearby_power[:, centres] > QUIET_POWER)
        return Batch(sources[:, first : first + CROP_FRAMES], copies[:, LEAD_FRAMES:], positions, usable)


def contrastive_loss(originals: Tensor, copies: Tensor, batch: Batch) -> Tensor:
    """InfoNCE over every descriptor of the batch, excusing those that overlap the right one."""
    n_crops, n_positions, _ = originals.shape
    crop_of = torch.arange(n_crops, device=originals.device).repeat_interleave(n_positions)
    targets = crop_of * n_positions + batch.positions.round().long().flatten()
    usable = batch.usable.flatten()
    logits = copies.flatten(0, 1)[usable] @ originals.flatten(0, 1).T / TEMPERATURE
    distance = (torch.arange(len(crop_of), device=originals.device) - targets[usable, None]).abs()
    overlapping = (crop_of == crop_of[usable, None]) & (distance > 0) & (distance <= 3)
    return functional.cross_entropy(logits.masked_fill(overlapping, -1e4), targets[usable])


class Trainer:
    """A network with its optimisers, which can stop and resume at any step with the same result."""

    def __init__(
        self,
        corpus: Corpus,
        *,
        n_steps: int,
        batch: int,
        seed: int,
        device: torch.device,
        start: Network | None = None,
        pairs: PairSampler | None = None,
    ) -> None:
        """With `start`, fine-tune that network. With `pairs`, they make up a part of each batch."""
        torch.manual_seed(seed)
        self.network = (start or Network()).to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.step = 0
        self._n_steps, self._seed, self._pairs = n_steps, seed, pairs
        self._n_gentle_steps = 0 if start else GENTLE_SHARE * n_steps
        self._sampler = Sampler(corpus, device)
        n_paired = min(len(pairs or ()), round(PAIRED_SHARE * batch))
        self._dice = Dice(torch.Generator(device), batch - n_paired)
        self._pair_dice = Dice(self._dice.generator, n_paired)
        parameters = list(self.network.parameters())
        self._optimisers: list[torch.optim.Optimizer] = [
            Muon([p for p in parameters if p.ndim > 1], lr=0.02, weight_decay=0.03),
            torch.optim.AdamW([p for p in parameters if p.ndim == 1], lr=0.005, weight_decay=0),
        ]
        if start:
            # An export has folded in the batch norms, so each layer has its own scale, and its steps must too.
            groups = [
                {"params": [p], "lr": FINE_TUNING_RATE * max(p.square().mean().sqrt().item(), 0.01)} for p in parameters
            ]
            self._optimisers = [torch.optim.Adam([group], lr=group["lr"]) for group in groups]

    def run(self) -> Iterator[float]:
        """Take the remaining steps, yielding the loss after each."""
        while self.step < self._n_steps:
            self._dice.generator.manual_seed(self._seed * 1_000_003 + self.step)
            batch = self._sampler.batch(self._dice, harsh=self.step >= self._n_gentle_steps)
            if self._pairs and self._pair_dice.batch:
                paired = self._pairs.crops(CROP_FRAMES, self._pair_dice)
                batch = Batch(*map(torch.cat, zip(vars(batch).values(), paired, strict=True)))
            originals, copies = self.network(torch.cat([batch.originals, batch.copies])).chunk(2)
            loss = contrastive_loss(originals, copies, batch)
            self.network.zero_grad()
            loss.backward()  # type: ignore[no-untyped-call]
            warm_up, cool_down = (self.step + 1) / 20, (1 - self.step / self._n_steps) / 0.8
            for optimiser in self._optimisers:
                optimiser.param_groups[0]["lr"] = optimiser.defaults["lr"] * min(1, warm_up, cool_down)
                optimiser.step()
            self.step += 1
            yield loss.item()

    def save(self, path: Path) -> None:
        optimisers = [optimiser.state_dict() for optimiser in self._optimisers]
        partial = path.with_suffix(".partial")
        torch.save({"step": self.step, "network": self.network.state_dict(), "optimisers": optimisers}, partial)
        partial.replace(path)

    def resume(self, path: Path) -> None:
        checkpoint = torch.load(path, map_location="cpu")
        self.step = checkpoint["step"]
        self.network.load_state_dict(checkpoint["network"])
        for optimiser, state in zip(self._optimisers, checkpoint["optimisers"], strict=True):
            optimiser.load_state_dict(state)
