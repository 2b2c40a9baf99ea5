"""Measures how wide a recording is: in the range that codecs keep in stereo, and in the treble that they merge."""

from __future__ import annotations

from functools import cache

import numpy as np

from acd_core.audio import Block, Floats
from acd_core.comparing.treble import triangles

# Averaging this long leaves what is under about 2.5 kHz, and doing so again what is under hearing.
_BOX_S, _EVERY_BOXES, _RUMBLE_BOXES = 0.00018, 8, 16
_FRAME_SAMPLES, _FRAME_EVERY_SAMPLES = 512, 16_384
_WINDOW = np.hanning(_FRAME_SAMPLES).astype(np.float32)
_TO_MID_AND_SIDE = np.array([[1, 1], [1, -1]], np.float32)


class StereoMeter:
    def __init__(self) -> None:
        # The energy of mid and side: first under the treble, then in each treble band.
        self._energies = np.zeros((2, 1 + len(triangles(np.empty(0)))))

    def feed(self, block: Block) -> None:
        if len(block.samples) > 1:
            pair, rate_hz = block.samples[:2], block.sample_rate_hz
            with np.errstate(invalid="ignore", over="ignore"):
                energies = np.column_stack([_low_energy(pair, rate_hz), _treble_energies(pair, rate_hz)])
            if np.isfinite(energies).all():
                self._energies += energies

    @property
    def side_shares(self) -> Floats:
        """For each band, the share of the first two channels' power that lies in their difference."""
        return np.asarray(self._energies[1] / (self._energies.sum(axis=0) + 1e-20), np.float32)


def _means(rows: Floats, length: int, every: int = 1) -> Floats:
    count = rows.shape[1] // (length * every)
    boxes = rows[:, : count * length * every].reshape(2, count, length * every)[:, :, :length]
    means: Floats = boxes @ np.full(length, 1 / length, np.float32)
    return means


def _low_energy(pair: Floats, rate_hz: int) -> Floats:
    low = _TO_MID_AND_SIDE @ _means(pair, max(1, round(_BOX_S * rate_hz)), _EVERY_BOXES)
    # Opus removes rumble, which can hold much of a recording's power.
    energy: Floats = np.vecdot(low, low) - _RUMBLE_BOXES * np.square(_means(low, _RUMBLE_BOXES)).sum(axis=1)
    return np.maximum(energy, 0)


@cache
def _bands(rate_hz: int) -> Floats:
    return triangles(np.fft.rfftfreq(_FRAME_SAMPLES, 1 / rate_hz)).T


def _treble_energies(pair: Floats, rate_hz: int) -> Floats:
    """Look at only a few frames: a ratio needs no more."""
    count = pair.shape[1] // _FRAME_EVERY_SAMPLES
    left, right = pair[:, : count * _FRAME_EVERY_SAMPLES].reshape(2, count, _FRAME_EVERY_SAMPLES)[:, :, :_FRAME_SAMPLES]
    frames = np.stack([left + right, left - right])
    power = np.square(np.abs(np.fft.rfft(frames * _WINDOW, norm="forward"))).sum(axis=1)
    energies: Floats = power @ _bands(rate_hz)
    return energies
