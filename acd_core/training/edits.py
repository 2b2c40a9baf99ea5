"""Random edits of power spectrograms, a batch at a time, on whichever device holds them.

Every tensor of power is shaped (batch, n_frames, n_bins).
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from acd_core.audio import NARROWBAND_HZ
from acd_core.neural.frontend import BINS_PER_OCTAVE, FRAME_S, LOWEST_HZ, N_BINS, FrontEnd

MAX_TEMPO_OCTAVES = 0.52


@cache
def _textures(device: torch.device) -> dict[str, Tensor]:
    """Return the power of white noise, and the cosine of the phase between two sounds, as the front end sees them.

    Neighbouring cells share samples. Drawn one by one, they would be far too easy for a network to smooth away.
    """
    one, other = np.random.default_rng(0).standard_normal((2, 300 * NARROWBAND_HZ), np.float32)
    hiss, more, both = (torch.from_numpy(FrontEnd().feed(each)[2:]).to(device) for each in (one, other, one + other))
    return {"hiss": hiss, "beats": (both - hiss - more) / (2 * torch.sqrt(hiss * more))}


@dataclass(frozen=True)
class Dice:
    """Seeded random numbers, one for each of a batch's examples unless a shape is given."""

    generator: torch.Generator
    batch: int

    def part(self, batch: int) -> Dice:
        return Dice(self.generator, batch)

    def uniform(self, low: float, high: float, shape: tuple[int, int] = (1, 1)) -> Tensor:
        draws = torch.rand(self.batch, *shape, generator=self.generator, device=self.generator.device)
        return low + (high - low) * draws

    def choice(self, weights: Tensor) -> Tensor:
        """Return a place in `weights` for each example, shaped (batch,)."""
        return torch.multinomial(weights, self.batch, replacement=True, generator=self.generator)

    def chance(self, probability: float) -> Tensor:
        return (self.uniform(0, 1) < probability).float()

    def gain(self, low_db: float, high_db: float) -> Tensor:
        return _gain(self.uniform(low_db, high_db))

    def smooth(self, knots: tuple[int, int], shape: tuple[int, int]) -> Tensor:
        """Return a surface between -1 and 1 that wanders through `knots` random points."""
        surface: Tensor = functional.interpolate(self.uniform(-1, 1, knots)[:, None], shape, mode="bilinear")
        return surface[:, 0]

    def texture(self, name: str, n_frames: int) -> Tensor:
        """Return random stretches of one of `_textures`."""
        texture = _textures(self.generator.device)[name]
        frames = self.uniform(0, len(texture))[:, 0] + self.steps(n_frames)
        return texture[frames.long() % len(texture)]

    def steps(self, count: int) -> Tensor:
        return torch.arange(count, device=self.generator.device, dtype=torch.float32)


def _level(power: Tensor) -> Tensor:
    return power.mean(dim=(1, 2), keepdim=True) + 1e-12


def _cells(power: Tensor) -> tuple[int, int]:
    return power.shape[1], power.shape[2]


def _add(power: Tensor, other: Tensor, dice: Dice) -> Tensor:
    """Sum two sounds, which interfere at random phases where they are equally loud."""
    return (power + other + 2 * torch.sqrt(power * other) * dice.texture("beats", power.shape[1])).clamp(min=0)


def draw_warp(dice: Dice, max_pitch_bins: float | Tensor) -> tuple[Tensor, Tensor]:
    """Return a tempo and a pitch shift in bins: neither, one, or both."""
    kind = dice.uniform(0, 1)
    octaves = dice.uniform(-MAX_TEMPO_OCTAVES, MAX_TEMPO_OCTAVES) * torch.where(kind < 0.25, 1, 0.5) * (kind < 0.7)
    return torch.exp2(octaves), dice.uniform(-1, 1) * max_pitch_bins * ((kind > 0.22) & (kind < 0.78))


def reverberate(power: Tensor, dice: Dice, share: float = 0.25) -> Tensor:
    """Add a decaying tail to about `share` of the batch, and an echo to half as many."""
    frames = dice.steps(power.shape[1])
    lag_s = (frames[:, None] - frames) * FRAME_S
    tail = (lag_s >= 0) * torch.exp(-lag_s.abs() * math.log(1e6) / dice.uniform(0.3, 3.5))
    tail = tail / tail[:, -1:].sum(dim=2, keepdim=True) * dice.gain(-10, 6) * dice.chance(share)
    tap = torch.relu(1 - (lag_s - dice.uniform(0.04, 0.45)).abs() / FRAME_S)
    wet = (tail + tap * dice.gain(-12, -1) * dice.chance(share / 2)) @ power
    # A room rings unevenly, from bin to bin and from moment to moment.
    ripple = dice.uniform(-1, 1, (1, N_BINS)) + 1.3 * dice.smooth((len(frames) // 2, 96), _cells(power))
    return _add(power, wet * torch.exp(ripple), dice)


def distort(power: Tensor, dice: Dice) -> Tensor:
    """Compress the dynamics, add overtones and their hash, and blur detail as a vocoder does."""
    loudness = functional.avg_pool1d(power.mean(dim=2)[:, None], 3, 1, 1).transpose(1, 2) / _level(power)
    power = power * (loudness + 1e-4) ** (-dice.uniform(0.2, 0.8) * dice.chance(0.2))
    third_harmonic = round(BINS_PER_OCTAVE * math.log2(3))
    overtones = functional.pad(power, (third_harmonic, -third_harmonic))
    distance = (dice.steps(N_BINS)[:, None] - dice.steps(N_BINS)).abs()
    hash_ = (power + overtones) @ (torch.exp(-distance / 14) / 28) * dice.uniform(0, 2, _cells(power)) ** 2
    power = power + (overtones + hash_) * dice.gain(-22, -6) * dice.chance(0.15)
    blur = torch.softmax(-((distance / (0.1 + dice.uniform(0.6, 1.8) * dice.chance(0.15))) ** 2), dim=1)
    return power @ blur


def _overlay(power: Tensor, other: Tensor, gain: Tensor, dice: Dice) -> Tensor:
    octaves = dice.steps(N_BINS) / BINS_PER_OCTAVE
    noise = dice.texture("hiss", power.shape[1]) * torch.exp2(octaves * dice.uniform(-2, 0.3))
    noise = noise / _level(noise) * dice.gain(-26, 3) * dice.chance(0.25)
    return _add(power, (other / _level(other) * gain + noise) * _level(power), dice)


def _filter(dice: Dice) -> Tensor:
    """Return gains that equalise, and limit the band at either end or both."""
    octaves = dice.steps(N_BINS) / BINS_PER_OCTAVE
    wide = dice.chance(0.88)
    low = dice.uniform(0, math.log2(800 / LOWEST_HZ)) - 9 * wide * dice.chance(0.92)
    high = dice.uniform(math.log2(1600 / LOWEST_HZ), 5.3) + 9 * wide * dice.chance(0.88)
    outside = torch.relu(low - octaves) + torch.relu(octaves - high)
    gain_db = dice.smooth((1, 7), (1, N_BINS)) * dice.uniform(0, 16) * dice.chance(0.4)
    return _gain(gain_db - (outside * dice.uniform(30, 300)).clamp(max=80))


def _gain(gain_db: Tensor) -> Tensor:
    return torch.exp(gain_db * (math.log(10) / 10))


def cover(power: Tensor, other: Tensor, gain: Tensor, dice: Dice) -> Tensor:
    """Mix in noise, and `other` at `gain` times the level, filter before or after, and roughen."""
    gains, first = _filter(dice), dice.chance(0.6) > 0
    mixed = _overlay(power * torch.where(first, gains, 1), other, gain, dice) * torch.where(first, 1, gains)
    return roughen(mixed, dice.uniform(0, 7) * dice.chance(0.3), dice)


def roughen(power: Tensor, depth_db: Tensor, dice: Dice) -> Tensor:
    """Move the level of small patches up and down, as a codec does."""
    return power * _gain(dice.smooth((power.shape[1] * 2 // 3, 80), _cells(power)) * depth_db)
