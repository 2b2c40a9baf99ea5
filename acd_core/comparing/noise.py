"""Sums up the residual of a whole comparison: how strong it is, and how much detail the two sides agree on."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from acd_core.audio import Doubles
from acd_core.comparing.cells import BAND_TOPS_HZ, BINS_PER_CELL, Cells

# A good resampler or filter changes the sound that it passes by less than this share of its power.
_RESAMPLING_SHARE = 5e-7


class Noise:
    def __init__(self) -> None:
        self._n_frames, self._frame_s, self._agreed_bits = 0, 1.0, 0.0
        # For each wide band: the summed power of the sound and the residual, and the residual's worst frame.
        self._sound, self._residual, self._worst, self._widths_hz = np.zeros((4, len(BAND_TOPS_HZ)))

    def feed(self, cells: Cells) -> None:
        if not len(frames := np.flatnonzero(cells.is_counted)):
            return
        residual = (cells.residual @ cells.to_bands).sum(axis=0)[frames]
        sound = cells.band_power[:, frames].min(axis=0)
        self._sound += sound.sum(axis=0)
        self._residual += residual.sum(axis=0)
        unexplained = residual - _RESAMPLING_SHARE * sound.sum(axis=1, keepdims=True)
        self._worst = np.maximum(self._worst, unexplained.max(axis=0))
        self._n_frames, self._frame_s = self._n_frames + len(frames), cells.frame_s
        # Rounding is independent in each channel, so the mid and the side each get half of it.
        self._widths_hz = cells.to_bands.sum(axis=0) * (cells.hz[1] - cells.hz[0]) * max(1, len(cells.residual) - 1)
        some = frames[:: 1 + len(frames) // 24]
        ratios = np.minimum(*cells.power[:, :, some]) / (cells.residual[:, some] + 1e-16)
        self._agreed_bits += BINS_PER_CELL * float(np.log2(np.maximum(ratios, 1)).sum()) * len(frames) / len(some)

    @property
    def duration_s(self) -> float:
        return self._frame_s * max(self._n_frames, 1)

    @property
    def agreed_kbps(self) -> float:
        """How many bits a second it takes to describe the sound as exactly as the two sides agree on it."""
        return self._agreed_bits / 1000 / self.duration_s

    def level_db(self, top_hz: float) -> float:
        """The residual's power beside the sound's."""
        bands = self._bands(top_hz)
        return float(10 * np.log10((self._residual[bands].sum() + 1e-20) / (self._sound[bands].sum() + 1e-20)))

    def densities(self, top_hz: float) -> Doubles:
        """The residual's mean power for each hertz, in each wide band under `top_hz`."""
        bands = self._bands(top_hz)
        return np.divide(self._residual[bands], self._widths_hz[bands] * max(self._n_frames, 1))

    def stays_within(self, density: float, top_hz: float) -> bool:
        """Say whether white noise of this density accounts for the residual at every moment."""
        bands = self._bands(top_hz)
        # Noise in a narrow band swings widely from frame to frame.
        allowed = density * (2 * self._widths_hz[bands] + 600)
        return self._n_frames > 0 and bool(np.all(self._worst[bands] <= allowed))

    def _bands(self, top_hz: float) -> NDArray[np.bool_]:
        return (np.array(BAND_TOPS_HZ) <= max(top_hz, BAND_TOPS_HZ[1])) & (self._widths_hz > 0)
