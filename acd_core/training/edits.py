"""Random edits of power spectrograms, a batch at a time, on whichever device holds them.

Every tensor of power is shaped (batch, n_frames, n_bins).
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from acd_core.neural.frontend import BINS_PER_OCTAVE, FRAME_S, LOWEST_HZ, N_BINS

MAX_TEMPO_OCTAVES = 0.52
MAX_PITCH_OCTAVES = 0.44


@dataclass(frozen=True)
class Dice:
    """Seeded random numbers, one for each of a batch's examples unless a shape is given."""

    generator: torch.Generator
    batch: int

    def uniform(self, low: float, high: float, shape: tuple[int, int] = (1, 1)) -> Tensor:
        draws = torch.rand(self.batch, *shape, generator=self.generator, device=self.generator.device)
        return low + (high - low) * draws

    def chance(self, probability: float) -> Tensor:
        return (self.uniform(0, 1) < probability).float()

    def gain(self, low_db: float, high_db: float) -> Tensor:
        return torch.pow(10, self.uniform(low_db, high_db) / 10)

    def smooth(self, knots: tuple[int, int], shape: tuple[int, int]) -> Tensor:
        """Return a surface between -1 and 1 that wanders through `knots` random points."""
        surface: Tensor = functional.interpolate(self.uniform(-1, 1, knots)[:, None], shape, mode="bilinear")
        return surface[:, 0]

    def steps(self, count: int) -> Tensor:
        return torch.arange(count, device=self.generator.device, dtype=torch.float32)


def _level(power: Tensor) -> Tensor:
    return power.mean(dim=(1, 2), keepdim=True) + 1e-12


def _cells(power: Tensor) -> tuple[int, int]:
    return power.shape[1], power.shape[2]


def _add(power: Tensor, other: Tensor, dice: Dice) -> Tensor:
    """Sum two sounds, which interfere at random phases where they are equally loud."""
    return power + other + 1.6 * torch.sqrt(power * other) * dice.uniform(-1, 1, _cells(power))


def draw_warp(dice: Dice) -> tuple[Tensor, Tensor]:
    """Return a tempo and a pitch shift in octaves: neither, one, both as one speed, or both apart."""
    reach = 0.35 + 0.65 * dice.chance(0.45)
    tempo = dice.uniform(-MAX_TEMPO_OCTAVES, MAX_TEMPO_OCTAVES) * reach
    pitch = dice.uniform(-MAX_PITCH_OCTAVES, MAX_PITCH_OCTAVES) * reach
    kind = dice.uniform(0, 1)
    tempo = torch.where(kind < 0.22, pitch, tempo * ((kind > 0.44) & (kind < 0.72)))
    return torch.exp2(tempo), pitch * (kind < 0.5)


def warp(power: Tensor, source_frames: Tensor, pitch_octaves: Tensor, dice: Dice) -> Tensor:
    """Read `power` at `source_frames` (batch, n_frames, 1), transposed, as unevenly as a stretcher does."""
    frames = source_frames + dice.chance(0.5) * dice.uniform(-0.6, 0.6, (source_frames.shape[1], 1))
    bins = dice.steps(N_BINS) - pitch_octaves * BINS_PER_OCTAVE
    x, y = bins * 2 / (N_BINS - 1) - 1, frames * 2 / (power.shape[1] - 1) - 1
    grid = torch.stack([x.expand(-1, y.shape[1], -1), y.expand(-1, -1, N_BINS)], dim=3)
    return functional.grid_sample(power.sqrt()[:, None], grid, padding_mode="reflection", align_corners=True)[:, 0] ** 2


def reverberate(power: Tensor, dice: Dice) -> Tensor:
    """Add a decaying tail, an echo, or both."""
    frames = dice.steps(power.shape[1])
    lag_s = (frames[:, None] - frames) * FRAME_S
    tail = (lag_s >= 0) * torch.exp(-lag_s.abs() * math.log(1e6) / dice.uniform(0.3, 3.5))
    tail = tail / tail[:, -1:].sum(dim=2, keepdim=True) * dice.gain(-10, 6) * dice.chance(0.25)
    tap = torch.relu(1 - (lag_s - dice.uniform(0.04, 0.45)).abs() / FRAME_S)
    wet = (tail + tap * dice.gain(-12, -1) * dice.chance(0.12)) @ power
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


def overlay(power: Tensor, other: Tensor, dice: Dice, *, harsh: bool) -> Tensor:
    """Mix in another recording, coloured noise, or both."""
    other = other / _level(other) * dice.gain(-16, 10 if harsh else 6) * dice.chance(0.5 if harsh else 0.4)
    slope = torch.exp2(dice.steps(N_BINS) / BINS_PER_OCTAVE * dice.uniform(-1.3, 1))
    # The wide bins at the top average more of the noise, so they flicker less.
    flicker = torch.exp(dice.uniform(-1, 1, _cells(power)) * (1.8 - dice.steps(N_BINS) / 110))
    noise = slope * flicker
    noise = noise / _level(noise) * dice.gain(-28, 0) * dice.chance(0.25)
    return _add(power, (other + noise) * _level(power), dice)


def filter_(power: Tensor, dice: Dice, *, harsh: bool) -> Tensor:
    """Equalise, limit the band at either end, and roughen as a codec does."""
    octaves = dice.steps(N_BINS) / BINS_PER_OCTAVE
    low = dice.uniform(0, math.log2(750 / LOWEST_HZ)) - 9 * dice.chance(0.78 if harsh else 0.85)
    high = dice.uniform(math.log2(1600 / LOWEST_HZ), 5.3) + 9 * dice.chance(0.75)
    outside = torch.relu(low - octaves) + torch.relu(octaves - high)
    gain_db = dice.smooth((1, 7), (1, N_BINS)) * dice.uniform(0, 16) * dice.chance(0.4)
    gain_db = gain_db - (outside * dice.uniform(30, 300)).clamp(max=80)
    rough_db = dice.smooth((power.shape[1] * 2 // 3, 80), _cells(power)) * dice.uniform(0, 7) * dice.chance(0.4)
    return power * torch.exp((gain_db + rough_db) * (math.log(10) / 10))


def degrade(power: Tensor, other: Tensor, dice: Dice, *, harsh: bool) -> Tensor:
    """Apply everything that leaves time and pitch alone. `other` is unrelated audio to mix in."""
    return filter_(overlay(distort(reverberate(power, dice), dice), other, dice, harsh=harsh), dice, harsh=harsh)
