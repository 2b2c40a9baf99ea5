"""Short-time power spectra of a stream, and mel bands to sum them in."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acd_core.audio import Floats

# Maps the FFT's frequencies in Hz, as a column, to each band's weights.
Shape = Callable[[NDArray[Any]], NDArray[Any]]


def mel(n_bands: int, low_hz: float, high_hz: float) -> Shape:
    """Triangles that reach from each neighbour's centre to the other's."""

    def weights(hz: NDArray[Any]) -> NDArray[Any]:
        low, high = np.log1p(np.divide([low_hz, high_hz], 700))
        places = (np.log1p(hz / 700) - low) / (high - low) * (n_bands + 1)
        return np.asarray(np.maximum(0, 1 - np.abs(places - np.arange(1, n_bands + 1))))

    return weights


def band_weights(shape: Shape, fft_samples: int, rate_hz: int) -> Floats:
    """Return (n_bins, n_bands), to multiply spectra by."""
    return shape(np.fft.rfftfreq(fft_samples, 1 / rate_hz)[:, None]).astype(np.float32)


class Spectra:
    """Frame i is a `taper` centred on sample i * hop, with silence outside the stream, padded to `fft_samples`.

    Results have a column for each of the FFT's `bins`. Unpadded, all of them sum to the frame's mean square.
    """

    def __init__(
        self,
        window_samples: int,
        hop_samples: int,
        *,
        taper: Callable[[int], NDArray[Any]] = np.hanning,
        fft_samples: int | None = None,
        bins: slice = slice(None),
    ) -> None:
        window = taper(window_samples + 1)[:-1].astype(np.float32)
        self._window = window * np.sqrt(2 * len(window) / (window @ window), dtype=np.float32)
        self._fft_samples, self._bins = fft_samples or window_samples, bins
        self._hop_samples = hop_samples
        self._pending = np.zeros(len(window) // 2, np.float32)

    def feed(self, samples: Floats) -> Floats:
        pending = np.concatenate([self._pending, samples])
        n_frames = max(0, (len(pending) - len(self._window)) // self._hop_samples + 1)
        self._pending = pending[n_frames * self._hop_samples :]
        strides = (self._hop_samples * pending.itemsize, pending.itemsize)
        frames = np.ndarray((n_frames, len(self._window)), np.float32, pending.data, 0, strides)
        # numpy takes twice as long if it has to pad, and again without `norm`, when it transforms in 64 bits.
        padded = np.empty((n_frames, self._fft_samples), np.float32)
        np.multiply(frames, self._window, out=padded[:, : len(self._window)])
        padded[:, len(self._window) :] = 0
        power: Floats = np.abs(np.fft.rfft(padded, norm="forward")[:, self._bins])
        power *= power
        return power

    def flush(self) -> Floats:
        """Return the last frames: every one that the end of the stream reaches into."""
        return self.feed(np.zeros(len(self._window) - 1, np.float32))
