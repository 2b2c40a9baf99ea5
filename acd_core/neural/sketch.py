"""The 1-bit sketch that a library keeps of each recording, and the contrast that it is the sign of."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache, reduce
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from acd_core.audio import Floats
from acd_core.neural.frontend import FRAME_S, N_BINS
from acd_core.profile import SILENCE_DB

Cell = TypeVar("Cell", bound=np.generic)

# A sketch has one row for every second frame.
ROW_FRAMES = 2
ROW_S = ROW_FRAMES * FRAME_S
ROW_BYTES = N_BINS // 8
NEARBY_FRAMES = 5 * 5 // 2
NEARBY_BINS = 8
FLOOR = 2e-4


@cache
def frequency_contrast(reach_bins: int) -> Floats:
    """Return the matrix that takes from each bin the mean of those around it."""
    nearby = np.abs(np.arange(N_BINS)[:, None] - np.arange(N_BINS)) <= reach_bins
    matrix: Floats = (np.eye(N_BINS) - nearby / nearby.sum(axis=0)).astype(np.float32)
    return matrix


def _nearby_mean(rows: Floats) -> Floats:
    """Average over NEARBY_FRAMES to each side, or as many as there are."""
    sums = np.zeros((len(rows) + 2 * NEARBY_FRAMES, rows.shape[1]), np.float32)
    sums[NEARBY_FRAMES:-NEARBY_FRAMES] = rows
    # Five sums of five rows each: much quicker than a running sum, and no error is carried along.
    for step in (1, 5):
        n_rows = len(sums) - 4 * step
        sums = reduce(np.add, (sums[start : start + n_rows] for start in range(0, 5 * step, step)))
    frames = np.arange(len(rows), dtype=np.float32)
    counts = np.minimum(frames, NEARBY_FRAMES) + np.minimum(frames[::-1], NEARBY_FRAMES) + 1
    means: Floats = sums / counts[:, None]
    return means


def audible(power: Floats) -> NDArray[np.bool_]:
    loud: NDArray[np.bool_] = power @ np.ones(N_BINS, np.float32) > 10 ** (SILENCE_DB / 10)
    return loud


def contrast(power: Floats) -> Floats:
    """Return log power against its neighbours in frequency and time, squashed to -1 to 1; silence is 0.

    Level, EQ and any steady sound drop out, and what is left is particular to this moment of this recording.
    """
    silent = ~audible(power)
    # Blurred in time, so that a copy whose frames fall between a sketch's rows still agrees with it.
    padded = np.concatenate([power[:1], power, power[-1:]])
    power = (padded[:-2] + 2 * power + padded[2:]) / 4
    floor = FLOOR * _nearby_mean(power.mean(axis=1, keepdims=True)) + 1e-12
    level = np.log(power + floor) @ frequency_contrast(NEARBY_BINS)
    squashed: Floats = np.tanh(level - _nearby_mean(level))
    squashed[silent] = 0
    return squashed


def pack(rows: Floats) -> bytes:
    return np.packbits(rows > 0, axis=1).tobytes()


def window(rows: NDArray[Cell], start: int, stop: int) -> NDArray[Cell]:
    """Return `rows[start:stop]` with zeros wherever that lies outside."""
    if start >= 0 and stop <= len(rows):
        return rows[start:stop]
    padded = np.zeros((stop - start, rows.shape[1]), rows.dtype)
    inside = rows[max(0, start) : max(0, stop)]
    padded[max(0, -start) :][: len(inside)] = inside
    return padded


@dataclass(frozen=True)
class Sketch:
    packed: NDArray[np.uint8]

    @classmethod
    def unpack(cls, blob: bytes) -> Sketch:
        return cls(np.frombuffer(blob, np.uint8).reshape(-1, ROW_BYTES))

    def __len__(self) -> int:
        return len(self.packed)

    def rows(self, start: int, stop: int) -> Floats:
        """Return rows of -1 and 1. Silent rows, and rows outside the recording, are 0."""
        packed = window(self.packed, start, stop)
        signs: Floats = np.unpackbits(packed, axis=1) * np.float32(2) - packed.any(axis=1, keepdims=True)
        return signs
