"""The descriptor's lesson: each moment of an edited crop must pick its original out of thousands."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional

from acd_core.neural.verify import MAX_PITCH_BINS
from acd_core.training import edits
from acd_core.training.batch import Batch
from acd_core.training.corpus import QUIET_POWER
from acd_core.training.edits import Dice
from acd_core.training.network import HOP_FRAMES, N_DIMENSIONS, Network
from acd_core.training.pairs import PairSampler
from acd_core.training.sampler import EVEN, SPEECH, Edited, Sampler, draw_voice_key

CROP_FRAMES = 104
TEMPERATURE = 0.06
# Probes undo most of a pitch shift. A stored recording cannot be probed, so a few copies keep all of theirs.
PROBED_PITCH_BINS, UNPROBED_SHARE = 3.8, 0.12
PAIRED_SHARE = 0.25
# The originals of the last few steps stay on as rivals.
N_REMEMBERED = 8192


def draw_batch(sampler: Sampler, dice: Dice) -> Batch:
    # The first quarter is mostly speech, which also talks over the rest: a rival that `under` must learn to ignore.
    n_talkers = max(1, dice.batch // 4)
    sizes = [n_talkers, dice.batch - n_talkers - dice.batch // 2, dice.batch // 2]
    talker = dice.steps(dice.batch)[:, None, None] < n_talkers
    # Transposing both sides by whole bins makes new originals for nothing.
    key = torch.where(talker, draw_voice_key(dice), dice.uniform(-4.5, 4.5).round())
    reach = torch.where(dice.chance(UNPROBED_SHARE) > 0, MAX_PITCH_BINS, PROBED_PITCH_BINS)
    tempo, pitch_bins = edits.draw_warp(dice, reach)
    warps = list(zip(torch.split(tempo, sizes), torch.split(key + pitch_bins, sizes), strict=True))
    edited = Edited.join(
        *(
            sampler.faked(CROP_FRAMES, dice.part(size), warp, favour)
            for size, warp, favour in zip(sizes, warps, (SPEECH, EVEN), strict=False)
            if size
        ),
        sampler.real(CROP_FRAMES, dice.part(sizes[2]), warps[2]),
    )
    frames = dice.steps(CROP_FRAMES)[:, None]
    first = (edited.frames[:, [CROP_FRAMES // 2]] - CROP_FRAMES / 2 + dice.uniform(-8, 8)).round()
    originals = sampler.read(first + frames, key)

    kind, own = dice.uniform(0, 1), dice.steps(dice.batch)[:, None, None]
    talked, mixed = kind < torch.where(talker, 0.2, 0.42), kind > torch.where(talker, 0.65, 0.8)
    talkers = ((own + dice.uniform(1, max(1, n_talkers - 0.01))) % n_talkers).long()
    others = sampler.overlays(CROP_FRAMES, dice, EVEN)
    over = torch.where(talked, edits.reverberate(originals[talkers.flatten()], dice, 0.4), others)
    gain = talked * dice.gain(-10, 12) + mixed * dice.gain(-12, 4)
    # Some copies start or stop inside the crop, with other audio around them.
    from_end = torch.where(dice.chance(0.5) > 0, frames, CROP_FRAMES - frames)
    copied = (from_end >= dice.uniform(0, CROP_FRAMES / 2)) | (dice.chance(0.85) > 0)
    copies = torch.where(copied, edits.cover(edited.power, over, gain, dice), others.roll(1, dims=0))

    positions = ((edited.frames - first)[:, ::HOP_FRAMES, 0] / HOP_FRAMES).float()
    loud = functional.avg_pool1d(edited.power.sum(dim=2)[:, None], 17, HOP_FRAMES, 8)[:, 0] > QUIET_POWER
    inside = (positions > -0.5) & (positions < CROP_FRAMES / HOP_FRAMES - 0.5)
    usable = inside & loud & (copied & edited.heard)[:, ::HOP_FRAMES, 0]
    heads = torch.cat([~talked | (gain < 1.5), ~mixed], dim=1)[..., 0]
    talkers = torch.where(talked, talkers, -1).flatten()
    return Batch(originals, copies, positions, usable, edited.recordings.flatten(), talkers, heads)


class Contrastive(nn.Module):
    remembered: Tensor
    remembered_recordings: Tensor

    def __init__(self, network: Network, sampler: Sampler, pairs: PairSampler | None = None) -> None:
        """Labelled `pairs` make up a part of each batch."""
        super().__init__()
        self.network, self._sampler, self._pairs = network, sampler, pairs
        self.register_buffer("remembered", torch.zeros(N_REMEMBERED, N_DIMENSIONS))
        self.register_buffer("remembered_recordings", torch.zeros(N_REMEMBERED, dtype=torch.long))

    def forward(self, dice: Dice) -> Tensor:
        n_paired = min(len(self._pairs or ()), int(PAIRED_SHARE * dice.batch))
        batch = draw_batch(self._sampler, dice.part(dice.batch - n_paired))
        if self._pairs and n_paired:
            paired = self._pairs.crops(CROP_FRAMES, dice.part(n_paired))
            batch = Batch(*map(torch.cat, zip(vars(batch).values(), vars(paired).values(), strict=True)))
        registers = self.network.registers(torch.cat([batch.originals, batch.copies]))
        originals, heard = self.network.heard(registers).chunk(2)
        under = self.network.under(registers.chunk(2)[1])
        loss = self._loss(originals, heard, batch, 0) + self._loss(originals, under, batch, 1)

        recordings = batch.recordings.repeat_interleave(originals.shape[1])
        self.remembered = torch.cat([originals.detach().flatten(0, 1), self.remembered])[:N_REMEMBERED]
        self.remembered_recordings = torch.cat([recordings, self.remembered_recordings])[:N_REMEMBERED]
        return loss / 2

    def _loss(self, originals: Tensor, copies: Tensor, batch: Batch, head: int) -> Tensor:
        """InfoNCE, excusing descriptors that overlap the right one, and any that may repeat it."""
        n_crops, n_positions, _ = originals.shape
        crop_of = torch.arange(n_crops, device=originals.device).repeat_interleave(n_positions)
        usable = (batch.usable & batch.heads[:, head, None]).flatten()
        targets = (crop_of * n_positions + batch.positions.round().long().flatten())[usable]
        crops = crop_of[usable, None]
        distance = (torch.arange(len(crop_of), device=originals.device) - targets[:, None]).abs()
        excused = (crop_of == crops) & (distance <= 3)
        if head == 0:
            excused |= crop_of == batch.talkers[crops]
        excused = torch.cat([excused & (distance > 0), self.remembered_recordings == batch.recordings[crops]], dim=1)
        logits = copies.flatten(0, 1)[usable] / TEMPERATURE @ torch.cat([originals.flatten(0, 1), self.remembered]).T
        loss = functional.cross_entropy(logits.masked_fill(excused, -1e4), targets, reduction="sum")
        return loss / max(len(targets), 1)
