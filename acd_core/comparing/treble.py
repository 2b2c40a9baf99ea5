"""Measures a few treble bands with short complex filters, which cost much less than an FFT at the full rate."""

from __future__ import annotations

from functools import cache

import numpy as np
from numpy.typing import NDArray

from acd_core.audio import Floats

# Each band is a triangle over three of these, and ends under the limit of a common sample rate.
KNOTS_HZ = (3000, 4000, 5400, 7000, 9600, 14000)
_FILTER_S, _FILTER_HOPS, _STEP_HZ = 0.0015, 4, 100


def triangles(hz: NDArray[np.floating | np.integer]) -> Floats:
    """Return each band's weight at these frequencies, shaped (n_bands, len(hz))."""
    return np.array([np.interp(hz, KNOTS_HZ, peak) for peak in np.eye(len(KNOTS_HZ))[1:-1]], np.float32)


@cache
def _taps(sample_rate_hz: int) -> Floats:
    """Return each band's real part, then each one's imaginary part, as columns."""
    n_taps = max(1, round(sample_rate_hz * _FILTER_S / _FILTER_HOPS)) * _FILTER_HOPS
    # The same filters in seconds at any rate, so that resampling changes nothing.
    times_s = (np.arange(n_taps) - n_taps / 2) / sample_rate_hz
    hz = np.arange(KNOTS_HZ[0], min(KNOTS_HZ[-1], sample_rate_hz / 2), _STEP_HZ)
    window = np.cos(np.pi * np.clip(times_s / _FILTER_S, -0.5, 0.5)) ** 2
    filters = np.sqrt(triangles(hz)) @ np.exp(2j * np.pi * np.outer(hz, times_s)) * window * _STEP_HZ / sample_rate_hz
    return np.ascontiguousarray(np.sqrt(2) * np.concatenate([filters.real, filters.imag]).T, np.float32)


class TrebleMeter:
    def __init__(self, sample_rate_hz: int, frame_s: float) -> None:
        self.sample_rate_hz, self._frame_s, self._taps = sample_rate_hz, frame_s, _taps(sample_rate_hz)
        self._hop_samples = len(self._taps) // _FILTER_HOPS
        self._pending = np.zeros(len(self._taps) - self._hop_samples, np.float32)

    def feed(self, samples: Floats, start_s: float) -> tuple[int, Floats]:
        """Return the first envelope frame that `samples` reach, and their share of each frame's power from there."""
        n_taps, n_filters = self._taps.shape
        samples = np.concatenate([self._pending, samples])
        n_outputs = len(samples) // self._hop_samples - _FILTER_HOPS + 1
        self._pending = samples[n_outputs * self._hop_samples :]
        # One spare output of silence keeps the sums below well defined.
        outputs = np.zeros((n_outputs + 1, n_filters), np.float32)
        for hop in range(_FILTER_HOPS):
            # These windows lie end to end, so they need no copying.
            some = outputs[hop:-1:_FILTER_HOPS]
            np.matmul(samples[hop * self._hop_samples :][: len(some) * n_taps].reshape(-1, n_taps), self._taps, some)
        outputs *= outputs
        outputs_per_frame = self._frame_s * self.sample_rate_hz / self._hop_samples
        first = round(start_s / self._frame_s)
        edges = np.arange((first + 0.5 - start_s / self._frame_s) * outputs_per_frame, n_outputs, outputs_per_frame)
        # Rounding can put the last edge just past the end.
        starts = np.append(0, np.ceil(edges).astype(int)).clip(max=n_outputs)
        # As complex numbers the columns are summed two at a time.
        sums = np.add.reduceat(outputs.view(np.complex64), starts).view(np.float32)
        return first, (sums[:, : n_filters // 2] + sums[:, n_filters // 2 :]) / np.float32(outputs_per_frame)
