"""Computes short-time power spectra of audio that arrives in parts, and the weights that sum them into bands."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acd_core.audio import Floats

# The shape of a filter bank: a function from frequencies in Hz, shaped (n_bins, 1), to weights (n_bins, n_bands).
type Shape = Callable[[NDArray[Any]], NDArray[Any]]

# The mel scale is proportional to log(1 + f / 700 Hz), in the usual formula that HTK also has.
_MEL_CORNER_HZ = 700


def mel(n_bands: int, low_hz: float, high_hz: float) -> Shape:
    """Return triangular bands, evenly spaced in mels. Each is 1 at its centre and 0 at its neighbours' centres."""

    def weights(hz: NDArray[Any]) -> NDArray[Any]:
        low, high = np.log1p(np.divide([low_hz, high_hz], _MEL_CORNER_HZ))
        # On this scale `low_hz` is 0, the centres are 1 to n_bands, and `high_hz` is n_bands + 1.
        positions = (np.log1p(hz / _MEL_CORNER_HZ) - low) / (high - low) * (n_bands + 1)
        centres = np.arange(1, n_bands + 1)
        return np.asarray(np.maximum(0, 1 - np.abs(positions - centres)))

    return weights


def band_weights(shape: Shape, fft_samples: int, rate_hz: int) -> Floats:
    """Return weights shaped (n_bins, n_bands), so that `spectra @ weights` is the power in each band."""
    return shape(np.fft.rfftfreq(fft_samples, 1 / rate_hz)[:, None]).astype(np.float32)


@lru_cache
def periodic_window(n_samples: int, taper: Callable[[int], NDArray[Any]] = np.hanning) -> Floats:
    """Return the window that spectral analysis uses, which is a symmetric one without its last sample."""
    return taper(n_samples + 1)[:-1].astype(np.float32)


@lru_cache
def _scaled_window(taper: Callable[[int], NDArray[Any]], n_samples: int) -> Floats:
    window = periodic_window(n_samples, taper)
    scaled: Floats = window * np.sqrt(2 * n_samples / (window @ window), dtype=np.float32)
    return scaled


class Spectra:
    """Turns consecutive parts of mono audio into power spectra, shaped (n_frames, n_bins).

    Frame i is centred on sample i * `hop_samples`, and the audio is taken to be silent before its start and after its
    end. Each frame is multiplied by the window that `taper` makes, and padded with zeros to `fft_samples`. Only the
    FFT's `bins` are returned. Without padding, all the bins of a frame sum to about its mean square.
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
        self._window = _scaled_window(taper, window_samples)
        self._fft_samples = fft_samples or window_samples
        self._bins = bins
        self._hop_samples = hop_samples
        # The samples from the start of the next frame on.
        self._pending = np.zeros(window_samples // 2, np.float32)

    def feed(self, samples: Floats) -> Floats:
        """Take the next samples, and return the spectra of the frames that they complete."""
        pending = np.concatenate([self._pending, samples])
        n_frames = max(0, (len(pending) - len(self._window)) // self._hop_samples + 1)
        self._pending = pending[n_frames * self._hop_samples :]
        strides = (self._hop_samples * pending.itemsize, pending.itemsize)
        frames = np.ndarray((n_frames, len(self._window)), np.float32, pending.data, 0, strides)
        # numpy's FFT takes twice as long if it has to do the padding itself. It also takes twice as long without
        # `norm`, because it then works in 64 bits.
        padded = np.empty((n_frames, self._fft_samples), np.float32)
        np.multiply(frames, self._window, out=padded[:, : len(self._window)])
        padded[:, len(self._window) :] = 0
        power: Floats = np.abs(np.fft.rfft(padded, norm="forward")[:, self._bins])
        power *= power
        return power

    def flush(self) -> Floats:
        """Return the spectra of the remaining frames that hold any audio. Call this once, at the end of the audio."""
        return self.feed(np.zeros(len(self._window) - 1, np.float32))
