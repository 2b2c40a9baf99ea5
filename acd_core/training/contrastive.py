"""The descriptor's training objective: each moment of an edited crop must pick its original out of thousands."""

from __future__ import annotations

from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn
from torch.nn import functional

from acd_core.neural.verify import PITCH_REACH_BINS
from acd_core.training import augmentation
from acd_core.training.batch import Batch
from acd_core.training.corpus import QUIET_POWER
from acd_core.training.network import HOP_FRAMES, LOUDNESS_FRAMES, N_DIMENSIONS, Network
from acd_core.training.randomness import BatchRandom
from acd_core.training.sampler import ANY_SOUND_EXPONENT, SPEECH_EXPONENT, Edited, Sampler, draw_voice_transposition

if TYPE_CHECKING:
    # That module imports the decoders, which a machine that only takes training steps need not have.
    from acd_core.training.pairs import PairSampler

# These values, and the random ranges in this file, were set by hand. The shipped model was trained with them.
# A crop is 3.3 s long, which gives 13 descriptors.
CROP_FRAMES = 104
# A lower temperature makes the loss concentrate on the most similar wrong answers.
TEMPERATURE = 0.06
# The matcher probes a query at several pitches, so the descriptor need only tolerate a shift of PROBED_PITCH_BINS. A
# stored recording cannot be probed, so UNPROBED_SHARE of the copies are shifted over the full range.
PROBED_PITCH_BINS = 3.8
UNPROBED_SHARE = 0.12
# In fine-tuning, labelled pairs fill at most this share of a batch. With more, the model would narrow to those pairs.
PAIRED_SHARE = 0.25
# This many descriptors of the originals of earlier steps are kept as further wrong answers.
N_REMEMBERED = 8192
# The first head need not find a copy under talk that has this many times its power, or more.
_DROWNING_GAIN = 1.5
# Descriptors within this many hops of the right one overlap it so much that they do not count as wrong answers.
_OVERLAPPING_HOPS = 3


def draw_batch(sampler: Sampler, random: BatchRandom) -> Batch:
    """Draw crops of originals, and copies of them that are edited and then mixed with other sound."""
    # The first quarter of the batch is mostly speech, which also talks over the other crops. The talker's own original
    # is then among the wrong answers, so the network's `under` head learns to ignore the voice.
    n_talkers = max(1, random.batch_size // 4)
    own_place = random.arange(random.batch_size)[:, None, None]
    is_talker = own_place < n_talkers
    # Transposing an original and its copy by the same whole number of bins makes a new original at no cost.
    transposition = torch.where(is_talker, draw_voice_transposition(random), random.uniform(-4.5, 4.5).round())
    edited = _draw_edited(sampler, random, transposition, n_talkers)
    frames = random.arange(CROP_FRAMES)[:, None]
    first_frame = (edited.frames[:, [CROP_FRAMES // 2]] - CROP_FRAMES / 2 + random.uniform(-8, 8)).round()
    originals = sampler.read(first_frame + frames, transposition)

    # A copy is talked over, or mixed with any other sound, or neither.
    kind = random.uniform(0, 1)
    talked = kind < torch.where(is_talker, 0.2, 0.42)
    mixed = kind > torch.where(is_talker, 0.65, 0.8)
    talkers = ((own_place + random.uniform(1, max(1, n_talkers - 0.01))) % n_talkers).long()
    others = sampler.overlays(CROP_FRAMES, random, ANY_SOUND_EXPONENT)
    overlay = torch.where(talked, augmentation.reverberate(originals[talkers.flatten()], random, 0.4), others)
    gain = talked * random.gain(-10, 12) + mixed * random.gain(-12, 4)
    # Some copies start or stop inside the crop, with other audio around them.
    from_end = torch.where(random.chance(0.5) > 0, frames, CROP_FRAMES - frames)
    copied = (from_end >= random.uniform(0, CROP_FRAMES / 2)) | (random.chance(0.85) > 0)
    copies = torch.where(
        copied, augmentation.mix_and_filter(edited.power, overlay, gain, random), others.roll(1, dims=0)
    )

    positions = ((edited.frames - first_frame)[:, ::HOP_FRAMES, 0] / HOP_FRAMES).float()
    loudness = functional.avg_pool1d(
        edited.power.sum(dim=2)[:, None], LOUDNESS_FRAMES, HOP_FRAMES, LOUDNESS_FRAMES // 2
    )
    inside = (positions > -0.5) & (positions < CROP_FRAMES / HOP_FRAMES - 0.5)
    usable = inside & (loudness[:, 0] > QUIET_POWER) & (copied & edited.present)[:, ::HOP_FRAMES, 0]
    heads = torch.cat([~talked | (gain < _DROWNING_GAIN), ~mixed], dim=1)[..., 0]
    talkers = torch.where(talked, talkers, -1).flatten()
    return Batch(originals, copies, positions, usable, edited.recordings.flatten(), talkers, heads)


def _draw_edited(sampler: Sampler, random: BatchRandom, transposition: Tensor, n_talkers: int) -> Edited:
    """Draw copies of speech, and then of any sound, that are edited as spectrograms; and half edited as waveforms."""
    n_waveform = random.batch_size // 2
    sizes = [n_talkers, random.batch_size - n_talkers - n_waveform, n_waveform]
    max_pitch_bins = torch.where(random.chance(UNPROBED_SHARE) > 0, PITCH_REACH_BINS, PROBED_PITCH_BINS)
    tempo, pitch_bins = augmentation.draw_warp(random, max_pitch_bins)
    warps = list(zip(torch.split(tempo, sizes), torch.split(transposition + pitch_bins, sizes), strict=True))
    parts = [
        sampler.spectrogram_edited(CROP_FRAMES, random.resized(size), warp, exponent)
        for size, warp, exponent in zip(sizes[:2], warps[:2], (SPEECH_EXPONENT, ANY_SOUND_EXPONENT), strict=True)
        if size
    ]
    return Edited.join(*parts, sampler.waveform_edited(CROP_FRAMES, random.resized(n_waveform), warps[2]))


class ContrastiveObjective(nn.Module):
    """Draws a batch and returns its loss. If there are labelled `pairs`, they make up a part of each batch."""

    remembered: Tensor
    remembered_recordings: Tensor

    def __init__(self, network: Network, sampler: Sampler, pairs: PairSampler | None = None) -> None:
        super().__init__()
        self.network = network
        self._sampler = sampler
        self._pairs = pairs
        self.register_buffer("remembered", torch.zeros(N_REMEMBERED, N_DIMENSIONS))
        self.register_buffer("remembered_recordings", torch.zeros(N_REMEMBERED, dtype=torch.long))

    def forward(self, random: BatchRandom) -> Tensor:
        n_paired = min(len(self._pairs or ()), int(PAIRED_SHARE * random.batch_size))
        batch = draw_batch(self._sampler, random.resized(random.batch_size - n_paired))
        if self._pairs and n_paired:
            paired = self._pairs.crops(CROP_FRAMES, random.resized(n_paired))
            batch = Batch.join(batch, paired)
        registers = self.network.registers(torch.cat([batch.originals, batch.copies]))
        originals, heard = self.network.heard(registers).chunk(2)
        under = self.network.under(registers.chunk(2)[1])
        loss = self._loss(originals, heard, batch, head=0) + self._loss(originals, under, batch, head=1)

        recordings = batch.recordings.repeat_interleave(originals.shape[1])
        self.remembered = torch.cat([originals.detach().flatten(0, 1), self.remembered])[:N_REMEMBERED]
        self.remembered_recordings = torch.cat([recordings, self.remembered_recordings])[:N_REMEMBERED]
        return loss / 2

    def _loss(self, originals: Tensor, copies: Tensor, batch: Batch, head: int) -> Tensor:
        """Return the InfoNCE loss of one head's descriptors of the copies.

        Two kinds of descriptor do not count as wrong answers: those that overlap the right one, and remembered ones
        from the same recording, which may repeat it. The first head is also allowed to find the talker.
        """
        n_crops, n_positions, _ = originals.shape
        crop_of = torch.arange(n_crops, device=originals.device).repeat_interleave(n_positions)
        usable = (batch.usable & batch.heads[:, head, None]).flatten()
        targets = (crop_of * n_positions + batch.positions.round().long().flatten())[usable]
        crops = crop_of[usable, None]
        distance = (torch.arange(len(crop_of), device=originals.device) - targets[:, None]).abs()
        ignored = (crop_of == crops) & (distance <= _OVERLAPPING_HOPS)
        if head == 0:
            ignored |= crop_of == batch.talkers[crops]
        ignored = torch.cat([ignored & (distance > 0), self.remembered_recordings == batch.recordings[crops]], dim=1)
        logits = copies.flatten(0, 1)[usable] / TEMPERATURE @ torch.cat([originals.flatten(0, 1), self.remembered]).T
        loss = functional.cross_entropy(logits.masked_fill(ignored, -1e4), targets, reduction="sum")
        return loss / max(len(targets), 1)
