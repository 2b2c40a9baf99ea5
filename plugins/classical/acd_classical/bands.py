"""Computes the energy in a few frequency bands, frame by frame. Every classical engine starts from these energies."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acd_core import Sound
from acd_core.audio import NARROWBAND_HZ, Floats
from acd_core.spectra import Shape, Spectra, band_weights

# A frame is silent if its bands add up to less than this, which is 85 dB under full scale. The level was set by hand,
# above the rounding noise of 16-bit audio.
SILENT_POWER = 3e-9


def logarithmic(n_bands: int, low_hz: float, high_hz: float) -> Shape:
    """Return rectangular bands that do not overlap, each as many octaves wide as the others."""
    edges_hz = np.geomspace(low_hz, high_hz, n_bands + 1)
    return lambda hz: (edges_hz[:-1] <= hz) & (hz < edges_hz[1:])


@dataclass(frozen=True)
class Filterbank:
    """How an engine turns narrowband audio into band energies. `taper` is a window function such as `np.hamming`."""

    shape: Shape
    taper: Callable[[int], NDArray[Any]]
    window_samples: int
    hop_samples: int
    fft_samples: int

    @property
    def frame_s(self) -> float:
        return self.hop_samples / NARROWBAND_HZ

    @cached_property
    def weights(self) -> tuple[slice, Floats]:
        """The FFT bins that any band uses, and the weights of those bins, shaped (n_bins, n_bands)."""
        weights = band_weights(self.shape, self.fft_samples, NARROWBAND_HZ)
        used = np.flatnonzero(weights.any(axis=1))
        bins = slice(used[0], used[-1] + 1)
        return bins, weights[bins]

    def energies(self, sounds: Iterable[Sound]) -> Floats:
        """Return a whole recording's energies, shaped (n_frames, n_bands)."""
        bands = Bands(self)
        return np.concatenate([*map(bands.feed, sounds), bands.flush()])


class Bands:
    """Turns one stream into energies as it arrives, shaped (n_frames, n_bands). Frame i is centred on i * frame_s."""

    def __init__(self, bank: Filterbank) -> None:
        bins, self._weights = bank.weights
        self._spectra = Spectra(
            bank.window_samples, bank.hop_samples, taper=bank.taper, fft_samples=bank.fft_samples, bins=bins
        )

    def feed(self, sound: Sound) -> Floats:
        return self._spectra.feed(sound.narrowband) @ self._weights

    def flush(self) -> Floats:
        return self._spectra.flush() @ self._weights
