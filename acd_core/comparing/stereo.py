"""Rough judgement: measures a recording's stereo width.

The low range, which codecs keep in stereo, is measured apart from the treble bands, in which they merge the channels.
"""

from __future__ import annotations

from functools import cache

import numpy as np

from acd_core.audio import Block, Floats
from acd_core.comparing.treble import N_TREBLE_BANDS, band_weights

# The mean over a box of this length is a cheap lowpass filter, which keeps what is under about 2.5 kHz.
_BOX_S = 0.00018
# The mean of this many of the boxes that are used keeps only rumble.
_RUMBLE_BOXES = 16
# A ratio of energies needs only a sample of the audio, so most boxes and most frames are skipped for speed.
_EVERY_BOXES = 8
_FRAME_SAMPLES = 512
_FRAME_EVERY_SAMPLES = 16_384
_WINDOW = np.hanning(_FRAME_SAMPLES).astype(np.float32)
_TO_MID_AND_SIDE = np.array([[1, 1], [1, -1]], np.float32)


class StereoMeter:
    """Sums the energy of the mid (left plus right) and the side (left minus right) of the first two channels."""

    def __init__(self) -> None:
        # The rows are the mid and the side. The columns are the low range and then each treble band.
        self._energies = np.zeros((2, 1 + N_TREBLE_BANDS))

    def feed(self, block: Block) -> None:
        if len(block.samples) < 2:
            return
        stereo, rate_hz = block.samples[:2], block.sample_rate_hz
        with np.errstate(invalid="ignore", over="ignore"):
            energies = np.column_stack([_low_energy(stereo, rate_hz), _treble_energies(stereo, rate_hz)])
        if np.isfinite(energies).all():
            self._energies += energies

    @property
    def side_shares(self) -> Floats:
        """The side's share of the power, in the low range and then in each treble band. Mono audio gives zeros."""
        return np.asarray(self._energies[1] / (self._energies.sum(axis=0) + 1e-20), np.float32)


def _box_means(rows: Floats, length: int, every: int = 1) -> Floats:
    """Cut both rows into boxes of `length` values, and return the mean of one box in `every`."""
    count = rows.shape[1] // (length * every)
    boxes = rows[:, : count * length * every].reshape(2, count, length * every)[:, :, :length]
    means: Floats = boxes @ np.full(length, 1 / length, np.float32)
    return means


def _low_energy(stereo: Floats, rate_hz: int) -> Floats:
    """Return the energy of the mid and the side under the treble."""
    low = _TO_MID_AND_SIDE @ _box_means(stereo, max(1, round(_BOX_S * rate_hz)), _EVERY_BOXES)
    # Rumble can hold much of a recording's power, and Opus removes it, so it is left out.
    energy: Floats = np.vecdot(low, low) - _RUMBLE_BOXES * np.square(_box_means(low, _RUMBLE_BOXES)).sum(axis=1)
    return np.maximum(energy, 0)


@cache
def _bins_to_bands(rate_hz: int) -> Floats:
    return band_weights(np.fft.rfftfreq(_FRAME_SAMPLES, 1 / rate_hz)).T


def _treble_energies(stereo: Floats, rate_hz: int) -> Floats:
    """Return the energy of the mid and the side in each treble band, shaped (2, N_TREBLE_BANDS)."""
    count = stereo.shape[1] // _FRAME_EVERY_SAMPLES
    stretches = stereo[:, : count * _FRAME_EVERY_SAMPLES].reshape(2, count, _FRAME_EVERY_SAMPLES)
    left, right = stretches[:, :, :_FRAME_SAMPLES]
    frames = np.stack([left + right, left - right])
    power = np.square(np.abs(np.fft.rfft(frames * _WINDOW, norm="forward"))).sum(axis=1)
    energies: Floats = power @ _bins_to_bands(rate_hz)
    return energies
