"""The energy in a few frequency bands, frame by frame: where each of these methods starts."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acd_core.audio import NARROWBAND_HZ, Floats, Sound
from acd_core.spectra import Shape, Spectra, band_weights

# Of a frame's bands together: 85 dB under full scale.
SILENT_POWER = 3e-9


def logarithmic(n_bands: int, low_hz: float, high_hz: float) -> Shape:
    """Bands that do not overlap, each the same share of an octave."""
    edges_hz = np.geomspace(low_hz, high_hz, n_bands + 1)
    return lambda hz: (edges_hz[:-1] <= hz) & (hz < edges_hz[1:])


@dataclass(frozen=True)
class Filterbank:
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
        """The FFT's bins that any band uses, and their weights."""
        weights = band_weights(self.shape, self.fft_samples, NARROWBAND_HZ)
        used = np.flatnonzero(weights.any(axis=1))
        return (bins := slice(used[0], used[-1] + 1)), weights[bins]

    def whole(self, sounds: Iterable[Sound]) -> Floats:
        bands = Bands(self)
        return np.concatenate([*map(bands.feed, sounds), bands.flush()])


class Bands:
    """One stream's energies, shaped (n_frames, n_bands). Frame i is centred on i * frame_s."""

    def __init__(self, bank: Filterbank) -> None:
        bins, self._weights = bank.weights
        self._spectra = Spectra(
            bank.window_samples, bank.hop_samples, taper=bank.taper, fft_samples=bank.fft_samples, bins=bins
        )

    def feed(self, sound: Sound) -> Floats:
        return self._spectra.feed(sound.narrowband) @ self._weights

    def flush(self) -> Floats:
        return self._spectra.flush() @ self._weights
