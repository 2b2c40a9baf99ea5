"""The descriptor network. It is convolutional in time, so overlapping windows share their work.

The sizes of its layers were set by hand.
"""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional

from acd_core.neural.sketch import frequency_contrast

N_DIMENSIONS = 64
# The network gives a descriptor every 256 ms, which is the product of its strides in time.
HOP_FRAMES = 8
# A descriptor depends on at most this many frames to each side of its centre, rounded up to whole hops.
CONTEXT_FRAMES = 48
# Training judges whether a descriptor has any sound to describe from the frames within one hop of its centre.
LOUDNESS_FRAMES = 2 * HOP_FRAMES + 1


def convolution(n_in: int, n_out: int, kernel: tuple[int, int], stride: tuple[int, int] = (1, 1)) -> nn.Module:
    """Return a padded convolution with its batch norm and ReLU. `kernel` and `stride` are in (time, frequency)."""
    padding = ((kernel[0] - 1) // 2, (kernel[1] - 1) // 2)
    return nn.Sequential(nn.Conv2d(n_in, n_out, kernel, stride, padding, bias=False), nn.BatchNorm2d(n_out), nn.ReLU())


def nearby_mean(cells: Tensor, n_frames: int) -> Tensor:
    """Average a tensor shaped (batch, n_frames, n_bins) over the `n_frames` around each frame."""
    return functional.avg_pool2d(cells[:, None], (n_frames, 1), 1, (n_frames // 2, 0), count_include_pad=False)[:, 0]


def contrast_planes(power: Tensor) -> Tensor:
    """Return two planes of log power: relative to nearby bins, and relative to nearby frames.

    Neither plane changes with the level, and both change little with equalisation.
    """
    level = torch.log(power + 2e-4 * nearby_mean(power.mean(dim=2, keepdim=True), 15) + 1e-12)
    sharp = level @ torch.from_numpy(frequency_contrast(6)).to(power.device)
    return torch.stack([sharp, level - nearby_mean(level, 15)], dim=1)


class Head(nn.Module):
    """Combines the patterns of all registers, and their context in time, into unit descriptors."""

    def __init__(self) -> None:
        super().__init__()
        # Each of the eight registers (bands of pitch) has its own weights, since a filter or a voice hides only some.
        self.mix = convolution(8 * 128, 256, (1, 1))
        self.context = nn.Sequential(convolution(256, 256, (3, 1)), convolution(256, 256, (1, 1)))
        self.project = nn.Sequential(
            nn.Conv2d(256, N_DIMENSIONS, (3, 1), padding=(1, 0), bias=False), nn.BatchNorm2d(N_DIMENSIONS, affine=False)
        )

    def forward(self, registers: Tensor) -> Tensor:
        mixed = self.mix(registers)
        return functional.normalize(self.project(mixed + self.context(mixed)).squeeze(3).transpose(1, 2), dim=2)


class Network(nn.Module):
    """Maps power (batch, n_frames, 128) to two sets of unit descriptors (batch, ceil(n_frames / 8), 64).

    The head `heard` describes the sound as it is, and the head `under` describes what lies under any talk.
    """

    def __init__(self) -> None:
        super().__init__()
        self.patterns = nn.Sequential(
            convolution(2, 32, (5, 7), (4, 2)),
            convolution(32, 48, (3, 3), (1, 2)),
            convolution(48, 96, (3, 3), (2, 2)),
            convolution(96, 128, (3, 3)),
            nn.MaxPool2d((1, 2)),
        )
        self.heard = Head()
        self.under = Head()

    def registers(self, power: Tensor) -> Tensor:
        """Return what both heads read: the patterns of the eight registers, stacked as channels."""
        patterns = self.patterns(contrast_planes(power).contiguous(memory_format=torch.channels_last))
        return torch.cat(patterns.split(1, dim=3), dim=1)

    def forward(self, power: Tensor) -> tuple[Tensor, Tensor]:
        registers = self.registers(power)
        return self.heard(registers), self.under(registers)
