"""Measures a few treble bands with short complex filters, which cost much less than an FFT at the full rate."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from acd_core.audio import Floats

# Each band is a triangle over three of these, and ends under the limit of a common sample rate.
KNOTS_HZ = (3000, 4000, 5400, 7000, 9600, 14000)
_FILTER_S, _FILTER_HOPS, _STEP_HZ = 0.0015, 4, 100


def triangles(hz: NDArray[np.floating | np.integer]) -> Floats:
    """Return each band's weight at these frequencies, shaped (n_bands, len(hz))."""
    return np.array([np.interp(hz, KNOTS_HZ, peak) for peak in np.eye(len(KNOTS_HZ))[1:-1]], np.float32)


class TrebleMeter:
    def __init__(self, sample_rate_hz: int, frame_s: float) -> None:
        self.sample_rate_hz, self._frame_s = sample_rate_hz, frame_s
        hop_samples = max(1, round(sample_rate_hz * _FILTER_S / _FILTER_HOPS))
        # The same filters in seconds at any rate, so that resampling changes nothing.
        times_s = (np.arange(hop_samples * _FILTER_HOPS) - hop_samples * _FILTER_HOPS / 2) / sample_rate_hz
        hz = np.arange(KNOTS_HZ[0], min(KNOTS_HZ[-1], sample_rate_hz / 2), _STEP_HZ)
        gains = np.sqrt(triangles(hz))
        window = np.cos(np.pi * np.clip(times_s / _FILTER_S, -0.5, 0.5)) ** 2
        filters = gains @ np.exp(2j * np.pi * np.outer(hz, times_s)) * window * _STEP_HZ / sample_rate_hz
        taps = np.sqrt(2) * np.concatenate([filters.real, filters.imag])
        self._taps = np.ascontiguousarray(np.split(taps, _FILTER_HOPS, axis=1), np.float32)
        self._pending = np.zeros(len(times_s) - hop_samples, np.float32)

    def feed(self, samples: Floats, start_s: float) -> tuple[int, Floats]:
        """Return the first envelope frame that `samples` reach, and their share of each frame's power from there."""
        n_hops, n_taps, hop_samples = self._taps.shape
        samples = np.concatenate([self._pending, samples])
        rows = samples[: len(samples) // hop_samples * hop_samples].reshape(-1, hop_samples)
        n_outputs = len(rows) - n_hops + 1
        self._pending = samples[n_outputs * hop_samples :]
        parts = (self._taps.reshape(-1, hop_samples) @ rows.T).reshape(n_hops, n_taps, -1)
        # One spare output of silence keeps the sums below well defined.
        outputs = np.zeros((n_taps, n_outputs + 1), np.float32)
        for hop, part in enumerate(parts):
            outputs[:, :-1] += part[:, hop : hop + n_outputs]
        outputs *= outputs
        outputs_per_frame = self._frame_s * self.sample_rate_hz / hop_samples
        first = round(start_s / self._frame_s)
        edges = np.arange((first + 0.5 - start_s / self._frame_s) * outputs_per_frame, n_outputs, outputs_per_frame)
        sums = np.add.reduceat(outputs, np.concatenate([[0], np.ceil(edges).astype(int)]), axis=1)
        return first, (sums[: n_taps // 2] + sums[n_taps // 2 :]).T / np.float32(outputs_per_frame)
