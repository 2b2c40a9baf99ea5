"""Edits power spectrograms at random, a batch at a time, on whichever device holds them.

Every tensor of power is shaped (batch, n_frames, n_bins). The ranges and probabilities of the edits were set by hand,
and the shipped model was trained with them.
"""

from __future__ import annotations

import math
from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from acd_core.audio import NARROWBAND_HZ
from acd_core.neural.frontend import BINS_PER_OCTAVE, FRAME_S, LOWEST_HZ, N_BINS, FrontEnd
from acd_core.training.randomness import BatchRandom, db_to_power

# Training covers slightly more than the half octave of tempo by which a hard query may be changed.
MAX_TEMPO_OCTAVES = 0.52


class _Textures(NamedTuple):
    """Five minutes of two random patterns as the front end sees them, each shaped (n_frames, n_bins).

    Neighbouring cells of a real spectrogram share samples, so they are correlated. Noise drawn independently for each
    cell would be far too easy for a network to smooth away.
    """

    # The power of white noise.
    hiss: Tensor
    # The cosine of the phase between two unrelated sounds.
    interference: Tensor


@cache
def _textures(device: torch.device) -> _Textures:
    one, other = np.random.default_rng(0).standard_normal((2, 300 * NARROWBAND_HZ), np.float32)
    hiss, more, both = (torch.from_numpy(FrontEnd().feed(each)[2:]).to(device) for each in (one, other, one + other))
    return _Textures(hiss, (both - hiss - more) / (2 * torch.sqrt(hiss * more)))


def _random_stretches(texture: Tensor, n_frames: int, random: BatchRandom) -> Tensor:
    frames = random.uniform(0, len(texture))[:, 0] + random.arange(n_frames)
    return texture[frames.long() % len(texture)]


def _level(power: Tensor) -> Tensor:
    return power.mean(dim=(1, 2), keepdim=True) + 1e-12


def _cells(power: Tensor) -> tuple[int, int]:
    return power.shape[1], power.shape[2]


def _add(power: Tensor, other: Tensor, random: BatchRandom) -> Tensor:
    """Add the power of two sounds, which interfere at random phases where they are about equally loud."""
    cosines = _random_stretches(_textures(random.generator.device).interference, power.shape[1], random)
    return (power + other + 2 * torch.sqrt(power * other) * cosines).clamp(min=0)


def draw_warp(random: BatchRandom, max_pitch_bins: float | Tensor) -> tuple[Tensor, Tensor]:
    """Return a tempo and a pitch shift in bins for each example. An example may have either change, both or neither."""
    kind = random.uniform(0, 1)
    changes_tempo = kind < 0.7
    changes_pitch = (kind > 0.22) & (kind < 0.78)
    # A change of tempo is halved for most of the examples whose pitch changes too.
    octaves = random.uniform(-MAX_TEMPO_OCTAVES, MAX_TEMPO_OCTAVES) * torch.where(kind < 0.25, 1, 0.5) * changes_tempo
    return torch.exp2(octaves), random.uniform(-1, 1) * max_pitch_bins * changes_pitch


def reverberate(power: Tensor, random: BatchRandom, share: float = 0.25) -> Tensor:
    """Add a decaying tail to about `share` of the examples, and an echo to about half as many."""
    frames = random.arange(power.shape[1])
    lag_s = (frames[:, None] - frames) * FRAME_S
    tail = (lag_s >= 0) * torch.exp(-lag_s.abs() * math.log(1e6) / random.uniform(0.3, 3.5))
    tail = tail / tail[:, -1:].sum(dim=2, keepdim=True) * random.gain(-10, 6) * random.chance(share)
    echo = torch.relu(1 - (lag_s - random.uniform(0.04, 0.45)).abs() / FRAME_S)
    wet = (tail + echo * random.gain(-12, -1) * random.chance(share / 2)) @ power
    # A room rings unevenly, from bin to bin and from moment to moment.
    ripple = random.uniform(-1, 1, (1, N_BINS)) + 1.3 * random.smooth((len(frames) // 2, 96), _cells(power))
    return _add(power, wet * torch.exp(ripple), random)


def distort(power: Tensor, random: BatchRandom) -> Tensor:
    """Compress the dynamics, add harmonic and intermodulation distortion, and blur the spectrum as a vocoder does."""
    loudness = functional.avg_pool1d(power.mean(dim=2)[:, None], 3, 1, 1).transpose(1, 2) / _level(power)
    power = power * (loudness + 1e-4) ** (-random.uniform(0.2, 0.8) * random.chance(0.2))
    third_harmonic = round(BINS_PER_OCTAVE * math.log2(3))
    overtones = functional.pad(power, (third_harmonic, -third_harmonic))
    distance = (random.arange(N_BINS)[:, None] - random.arange(N_BINS)).abs()
    spread = (power + overtones) @ (torch.exp(-distance / 14) / 28)
    intermodulation = spread * random.uniform(0, 2, _cells(power)) ** 2
    power = power + (overtones + intermodulation) * random.gain(-22, -6) * random.chance(0.15)
    blur = torch.softmax(-((distance / (0.1 + random.uniform(0.6, 1.8) * random.chance(0.15))) ** 2), dim=1)
    return power @ blur


def _overlay(power: Tensor, other: Tensor, gain: Tensor, random: BatchRandom) -> Tensor:
    octaves = random.arange(N_BINS) / BINS_PER_OCTAVE
    hiss = _random_stretches(_textures(random.generator.device).hiss, power.shape[1], random)
    noise = hiss * torch.exp2(octaves * random.uniform(-2, 0.3))
    noise = noise / _level(noise) * random.gain(-26, 3) * random.chance(0.25)
    return _add(power, (other / _level(other) * gain + noise) * _level(power), random)


def _filter(random: BatchRandom) -> Tensor:
    """Return a gain for each bin, which may equalise the sound and may limit its band at either end."""
    octaves = random.arange(N_BINS) / BINS_PER_OCTAVE
    wide = random.chance(0.88)
    # An edge is switched off by moving it nine octaves out, well beyond the bins.
    low = random.uniform(0, math.log2(800 / LOWEST_HZ)) - 9 * wide * random.chance(0.92)
    high = random.uniform(math.log2(1600 / LOWEST_HZ), 5.3) + 9 * wide * random.chance(0.88)
    # Through a wall, only the bass is left.
    muffled = random.chance(0.07) > 0
    low = torch.where(muffled, -9, low)
    high = torch.where(muffled, random.uniform(math.log2(150 / LOWEST_HZ), math.log2(700 / LOWEST_HZ)), high)
    outside = torch.relu(low - octaves) + torch.relu(octaves - high)
    gain_db = random.smooth((1, 7), (1, N_BINS)) * random.uniform(0, 16) * random.chance(0.4)
    return db_to_power(gain_db - (outside * random.uniform(30, 300)).clamp(max=80))


def mix_and_filter(power: Tensor, other: Tensor, gain: Tensor, random: BatchRandom) -> Tensor:
    """Mix in noise and the sound `other`, filter either before or after the mixing, and roughen the result.

    `gain` is the power of `other` relative to that of the copy.
    """
    gains = _filter(random)
    filters_first = random.chance(0.6) > 0
    mixed = _overlay(power * torch.where(filters_first, gains, 1), other, gain, random)
    mixed = mixed * torch.where(filters_first, 1, gains)
    return roughen(_with_coding_noise(mixed, random), random.uniform(0, 7) * random.chance(0.3), random)


def _with_coding_noise(power: Tensor, random: BatchRandom) -> Tensor:
    """Add noise that follows the level of each band, as a codec does. It fills the gaps between harmonics."""
    distance = (random.arange(N_BINS)[:, None] - random.arange(N_BINS)).abs()
    bands = power @ torch.softmax(-((distance / 2.5) ** 2), dim=1)
    hiss = _random_stretches(_textures(random.generator.device).hiss, power.shape[1], random)
    return _add(power, bands * hiss / hiss.mean(dim=(0, 1)) * random.gain(-30, -12) * random.chance(0.3), random)


def roughen(power: Tensor, depth_db: Tensor, random: BatchRandom) -> Tensor:
    """Move the level of small patches of the spectrogram up and down by at most `depth_db`, as a codec does."""
    return power * db_to_power(random.smooth((power.shape[1] * 2 // 3, 80), _cells(power)) * depth_db)
