"""Seeded random numbers for a whole batch of training examples at once."""

from __future__ import annotations

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional


def db_to_power(gain_db: Tensor) -> Tensor:
    """Convert gains in decibels to ratios of power."""
    return torch.exp(gain_db * (math.log(10) / 10))


@dataclass(frozen=True)
class BatchRandom:
    """Draws a random number for each example of a batch, on the generator's device.

    Unless a method says otherwise, its result is shaped (batch_size, 1, 1), so that it broadcasts over spectrograms.
    """

    generator: torch.Generator
    batch_size: int

    def resized(self, batch_size: int) -> BatchRandom:
        """Return draws from the same generator for another number of examples."""
        return BatchRandom(self.generator, batch_size)

    def uniform(self, low: float, high: float, shape: tuple[int, int] = (1, 1)) -> Tensor:
        """Return uniform numbers, shaped (batch_size, *shape)."""
        draws = torch.rand(self.batch_size, *shape, generator=self.generator, device=self.generator.device)
        return low + (high - low) * draws

    def choice(self, weights: Tensor) -> Tensor:
        """Return indices into `weights`, drawn in proportion to them with replacement, shaped (batch_size,)."""
        return torch.multinomial(weights, self.batch_size, replacement=True, generator=self.generator)

    def chance(self, probability: float) -> Tensor:
        """Return 1.0 with the given probability, and otherwise 0.0."""
        return (self.uniform(0, 1) < probability).float()

    def gain(self, low_db: float, high_db: float) -> Tensor:
        """Return ratios of power that are uniform in decibels."""
        return db_to_power(self.uniform(low_db, high_db))

    def smooth(self, knots: tuple[int, int], shape: tuple[int, int]) -> Tensor:
        """Return surfaces shaped (batch_size, *shape) that interpolate a grid of `knots` values between -1 and 1."""
        surface: Tensor = functional.interpolate(self.uniform(-1, 1, knots)[:, None], shape, mode="bilinear")
        return surface[:, 0]

    def arange(self, count: int) -> Tensor:
        """Return the floats 0 to `count` - 1 on the generator's device. Nothing is drawn."""
        return torch.arange(count, device=self.generator.device, dtype=torch.float32)
