"""The descriptor network: convolutional in time, so overlapping windows share their work."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional

N_DIMENSIONS = 64
HOP_FRAMES = 8
# How far to each side of its centre a descriptor can see, rounded up to whole hops.
CONTEXT_FRAMES = 48


def _convolution(n_in: int, n_out: int, kernel: tuple[int, int], stride: tuple[int, int] = (1, 1)) -> nn.Module:
    padding = (kernel[0] // 2, kernel[1] // 2)
    return nn.Sequential(nn.Conv2d(n_in, n_out, kernel, stride, padding, bias=False), nn.BatchNorm2d(n_out), nn.ReLU())


def _local_mean(cells: Tensor, n_frames: int, n_bins: int) -> Tensor:
    padding = (n_frames // 2, n_bins // 2)
    return functional.avg_pool2d(cells, (n_frames, n_bins), 1, padding, count_include_pad=False)


def contrast_planes(power: Tensor) -> Tensor:
    """Return log power against its neighbours in frequency and in time: blind to level and EQ."""
    power = power[:, None]
    floor = 2e-4 * _local_mean(power.mean(dim=3, keepdim=True), 15, 1) + 1e-12
    level = torch.log(power + floor)
    return torch.cat([level - _local_mean(level, 1, 13), level - _local_mean(level, 15, 1)], dim=1)


class Network(nn.Module):
    """Maps power (batch, n_frames, 128) to unit descriptors (batch, ceil(n_frames / 8), 64)."""

    def __init__(self) -> None:
        super().__init__()
        self.patterns = nn.Sequential(
            _convolution(2, 32, (5, 7), (4, 2)),
            _convolution(32, 48, (3, 3), (1, 2)),
            _convolution(48, 96, (3, 3), (2, 2)),
            _convolution(96, 128, (3, 3)),
            nn.MaxPool2d((1, 2)),
        )
        # Eight registers, kept apart: a filter or a voice spoils only some of them.
        self.mix = _convolution(8 * 128, 256, (1, 1))
        self.context = nn.Sequential(_convolution(256, 256, (3, 1)), _convolution(256, 256, (1, 1)))
        self.project = nn.Sequential(
            nn.Conv2d(256, N_DIMENSIONS, (3, 1), padding=(1, 0), bias=False), nn.BatchNorm2d(N_DIMENSIONS, affine=False)
        )

    def forward(self, power: Tensor) -> Tensor:
        registers = self.patterns(contrast_planes(power).contiguous(memory_format=torch.channels_last))
        mixed = self.mix(torch.cat(registers.split(1, dim=3), dim=1))
        descriptors = self.project(mixed + self.context(mixed))
        return functional.normalize(descriptors.squeeze(3).transpose(1, 2), dim=2)
