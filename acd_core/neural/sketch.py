"""The sketch that a library keeps of each recording: one bit for each cell of its spectrogram.

A cell's contrast is how much louder it is than its neighbours in time and frequency. The bit is the contrast's sign.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from acd_core.audio import SILENCE_DB, Floats
from acd_core.neural.frontend import FRAME_S, N_BINS

# A sketch has one row for every second frame.
ROW_FRAMES = 2
ROW_S = ROW_FRAMES * FRAME_S
ROW_BYTES = N_BINS // 8
# The next three were set by hand. Stored sketches and the model depend on them, so a change needs a new `model.METHOD`.
# A cell is compared with its neighbours up to 0.4 s and 4 semitones to each side. `_nearby_mean` needs the 25 frames to
# be five groups of five.
NEARBY_FRAMES = 5 * 5 // 2
NEARBY_BINS = 8
# This share of the nearby mean power, 37 dB under it, is added to every cell. Fainter cells rarely survive a codec.
FLOOR = 2e-4
# Row n holds the eight bits of the byte n.
BITS = np.unpackbits(np.arange(256, dtype=np.uint8)).reshape(256, 8)


@cache
def frequency_contrast(reach_bins: int) -> Floats:
    """Return the matrix that subtracts from each bin the mean of the bins around it."""
    nearby = np.abs(np.arange(N_BINS)[:, None] - np.arange(N_BINS)) <= reach_bins
    matrix: Floats = (np.eye(N_BINS) - nearby / nearby.sum(axis=0)).astype(np.float32)
    return matrix


def _nearby_mean(rows: Floats, hop: int = 1) -> Floats:
    """Average over NEARBY_FRAMES to each side, or as many as there are, at every `hop`-th row."""
    padded = window(rows, -NEARBY_FRAMES, len(rows) + NEARBY_FRAMES)
    # Adding five sums of five rows is much quicker than a running sum, and does not accumulate rounding errors.
    fives = _total([padded[start : len(padded) - 4 + start] for start in range(5)])
    means = _total([fives[start : start + len(rows) : hop] for start in range(0, 25, 5)])
    frames = np.arange(len(rows), dtype=np.float32)
    means /= (np.minimum(frames, NEARBY_FRAMES) + np.minimum(frames[::-1], NEARBY_FRAMES) + 1)[::hop, None]
    return means


def _total(terms: list[Floats]) -> Floats:
    total = terms[0] + terms[1]
    for term in terms[2:]:
        total += term
    return total


def audible(power: Floats) -> NDArray[np.bool_]:
    """Say for each frame whether it is louder than silence."""
    loud: NDArray[np.bool_] = power @ np.ones(N_BINS, np.float32) > 10 ** (SILENCE_DB / 10)
    return loud


def contrast(power: Floats, hop: int = 1) -> Floats:
    """Return log power against its neighbours in frequency and time, squashed to -1 to 1, at every `hop`-th frame.

    Level, EQ and any steady sound drop out, and what is left is particular to this moment of this recording.
    Silence is 0.
    """
    squashed: Floats = np.tanh(unsquashed_contrast(power, hop))
    return squashed


def unsquashed_contrast(power: Floats, hop: int) -> Floats:
    """Return `contrast` before it is squashed. A sketch needs only the signs, which are the same."""
    # The power is blurred in time, so that a copy whose frames fall between a sketch's rows still agrees with it.
    padded = np.concatenate([power[:1], power, power[-1:]])
    level = _total([padded[:-2], power, power, padded[2:]])
    level += _nearby_mean(level @ np.full((N_BINS, 1), FLOOR / N_BINS, np.float32)) + 4e-12
    np.log(level, out=level)
    rows: Floats = (level[::hop] - _nearby_mean(level, hop)) @ frequency_contrast(NEARBY_BINS)
    rows[~audible(power[::hop])] = 0
    return rows


def pack(rows: Floats) -> bytes:
    return np.packbits(rows > 0, axis=1).tobytes()


def window[Cell: np.generic](rows: NDArray[Cell], start: int, stop: int) -> NDArray[Cell]:
    """Return `rows[start:stop]` with zeros wherever that lies outside."""
    if start >= 0 and stop <= len(rows):
        return rows[start:stop]
    padded = np.zeros((stop - start, *rows.shape[1:]), rows.dtype)
    inside = rows[max(0, start) : max(0, stop)]
    padded[max(0, -start) :][: len(inside)] = inside
    return padded


def pitch_shifted(rows: Floats, pitch_bins: float) -> Floats:
    """Return the rows shifted up by `pitch_bins`, which may be a fraction, with zeros shifted in."""
    whole = math.floor(pitch_bins)
    shifted = np.zeros_like(rows)
    for bins, weight in ((whole, 1 + whole - pitch_bins), (whole + 1, pitch_bins - whole)):
        if weight:
            width = N_BINS - abs(bins)
            shifted[:, max(bins, 0) :][:, :width] += np.float32(weight) * rows[:, max(-bins, 0) :][:, :width]
    return shifted


@dataclass(frozen=True)
class Sketch:
    """One recording's sketch, packed in an array shaped (n_rows, ROW_BYTES). A silent row has no bit set."""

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
