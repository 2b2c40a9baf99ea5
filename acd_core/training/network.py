"""The descriptor network: convolutional in time, so overlapping windows share their work."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional

from acd_core.neural.sketch import frequency_contrast

N_DIMENSIONS = 64
HOP_FRAMES = 8
# How far to each side of its centre a descriptor can see, rounded up to whole hops.
CONTEXT_FRAMES = 48


def convolution(n_in: int, n_out: int, kernel: tuple[int, int], stride: tuple[int, int] = (1, 1)) -> nn.Module:
    padding = ((kernel[0] - 1) // 2, (kernel[1] - 1) // 2)
    return nn.Sequential(nn.Conv2d(n_in, n_out, kernel, stride, padding, bias=False), nn.BatchNorm2d(n_out), nn.ReLU())


def nearby_mean(cells: Tensor, n_frames: int) -> Tensor:
    """Average (batch, n_frames, n_bins) over time."""
    return functional.avg_pool2d(cells[:, None], (n_frames, 1), 1, (n_frames // 2, 0), count_include_pad=False)[:, 0]


def contrast_planes(power: Tensor) -> Tensor:
    """Return log power against its neighbours in frequency and in time: blind to level and EQ."""
    level = torch.log(power + 2e-4 * nearby_mean(power.mean(dim=2, keepdim=True), 15) + 1e-12)
    sharp = level @ torch.from_numpy(frequency_contrast(6)).to(power.device)
    return torch.stack([sharp, level - nearby_mean(level, 15)], dim=1)


class Head(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        # Eight registers, kept apart: a filter or a voice spoils only some of them.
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

    The first describes what is heard, and the second what lies under any talk.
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
        self.heard, self.under = Head(), Head()

    def registers(self, power: Tensor) -> Tensor:
        patterns = self.patterns(contrast_planes(power).contiguous(memory_format=torch.channels_last))
        return torch.cat(patterns.split(1, dim=3), dim=1)

    def forward(self, power: Tensor) -> tuple[Tensor, Tensor]:
        registers = self.registers(power)
        return self.heard(registers), self.under(registers)
