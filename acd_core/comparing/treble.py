"""Rough judgement: measures the power in a profile's treble bands.

It uses short complex FIR filters, which cost much less than an FFT at the full sample rate.
"""

from __future__ import annotations

from functools import cache

import numpy as np
from numpy.typing import NDArray

from acd_core.audio import Floats

# All the constants here are part of the stored format of a profile.
# Each band is a triangle over three successive corners, and ends under half of a common sample rate.
BAND_CORNERS_HZ = (3000, 4000, 5400, 7000, 9600, 14000)
N_TREBLE_BANDS = len(BAND_CORNERS_HZ) - 2
# The filters last this long, and are applied this many times within their own length.
_FILTER_S = 0.0015
_HOPS_PER_FILTER = 4
# A filter is designed as a sum of sinusoids that are this far apart.
_DESIGN_STEP_HZ = 100


def band_weights(hz: NDArray[np.floating | np.integer]) -> Floats:
    """Return each band's weight at the given frequencies, shaped (N_TREBLE_BANDS, len(hz))."""
    triangles = np.eye(len(BAND_CORNERS_HZ))[1:-1]
    return np.array([np.interp(hz, BAND_CORNERS_HZ, triangle) for triangle in triangles], np.float32)


@cache
def _taps(sample_rate_hz: int) -> Floats:
    """Return the filters, shaped (n_taps, 2 * N_TREBLE_BANDS): all the real parts, then all the imaginary parts."""
    n_taps = max(1, round(sample_rate_hz * _FILTER_S / _HOPS_PER_FILTER)) * _HOPS_PER_FILTER
    # The filters are defined in seconds, so that a resampled copy gives the same powers.
    times_s = (np.arange(n_taps) - n_taps / 2) / sample_rate_hz
    hz = np.arange(BAND_CORNERS_HZ[0], min(BAND_CORNERS_HZ[-1], sample_rate_hz / 2), _DESIGN_STEP_HZ)
    window = np.cos(np.pi * np.clip(times_s / _FILTER_S, -0.5, 0.5)) ** 2
    sinusoids = np.exp(2j * np.pi * np.outer(hz, times_s))
    filters = np.sqrt(band_weights(hz)) @ sinusoids * window * _DESIGN_STEP_HZ / sample_rate_hz
    return np.ascontiguousarray(np.sqrt(2) * np.concatenate([filters.real, filters.imag]).T, np.float32)


class TrebleMeter:
    """Filters mono audio of one sample rate, and sums the power of each band into frames of `frame_s`."""

    def __init__(self, sample_rate_hz: int, frame_s: float) -> None:
        self.sample_rate_hz = sample_rate_hz
        self._frame_s = frame_s
        self._taps = _taps(sample_rate_hz)
        self._hop_samples = len(self._taps) // _HOPS_PER_FILTER
        self._pending = np.zeros(len(self._taps) - self._hop_samples, np.float32)

    def feed(self, samples: Floats, start_s: float) -> tuple[int, Floats]:
        """Return the first frame that the samples reach, and the power that they add to it and to each later frame.

        The samples begin at `start_s`. The power is shaped (n_frames, N_TREBLE_BANDS).
        """
        squares, n_outputs = self._filter(samples)
        squares *= squares
        outputs_per_frame = self._frame_s * self.sample_rate_hz / self._hop_samples
        first = round(start_s / self._frame_s)
        edges = np.arange((first + 0.5 - start_s / self._frame_s) * outputs_per_frame, n_outputs, outputs_per_frame)
        # Rounding can put the last edge just past the end.
        starts = np.append(0, np.ceil(edges).astype(int)).clip(max=n_outputs)
        # This is the row at which each frame starts in each pass, counted through all the passes.
        passes = np.arange(_HOPS_PER_FILTER)[:, None]
        rows = (passes * squares.shape[1] - (passes - starts) // _HOPS_PER_FILTER).ravel()
        # Viewing the columns as complex numbers lets numpy sum two of them at a time.
        sums = np.add.reduceat(squares.view(np.complex64).reshape(-1, N_TREBLE_BANDS), rows).view(np.float32)
        # For a frame that has no output in a pass, `reduceat` gives the next frame's first.
        sums[:-1][rows[:-1] == rows[1:]] = 0
        sums = sums.reshape(_HOPS_PER_FILTER, len(starts), -1).sum(axis=0)
        return first, (sums[:, :N_TREBLE_BANDS] + sums[:, N_TREBLE_BANDS:]) / np.float32(outputs_per_frame)

    def _filter(self, samples: Floats) -> tuple[Floats, int]:
        """Return the filters' outputs, shaped (_HOPS_PER_FILTER, n_rows, n_filters), and the number of hops.

        Row r of pass p is hop r * _HOPS_PER_FILTER + p. Each pass ends with zeros, for an empty frame to sum.
        """
        n_taps, n_filters = self._taps.shape
        samples = np.concatenate([self._pending, samples])
        n_outputs = len(samples) // self._hop_samples - _HOPS_PER_FILTER + 1
        self._pending = samples[n_outputs * self._hop_samples :]
        outputs = np.empty((_HOPS_PER_FILTER, n_outputs // _HOPS_PER_FILTER + 2, n_filters), np.float32)
        outputs[:, -2:] = 0
        for hop, rows in enumerate(outputs):
            # The windows of one pass lie end to end, and so do its outputs. BLAS is much slower if either has gaps.
            n_rows = len(range(hop, n_outputs, _HOPS_PER_FILTER))
            windows = samples[hop * self._hop_samples :][: n_rows * n_taps].reshape(-1, n_taps)
            np.matmul(windows, self._taps, out=rows[:n_rows])
        return outputs, n_outputs
