"""Close comparison: sums up how strong the residual is, and in how much detail the two sides agree."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from acd_core.audio import Doubles
from acd_core.comparing.cells import BAND_TOPS_HZ, BINS_PER_COLUMN, Cells

# These values were set by hand.
# A good resampler or filter changes the sound that it passes by less than this share of its power.
_RESAMPLING_ERROR_SHARE = 5e-7
# In its worst frame, white noise in a band stays under this many times its mean power, plus the power of this many
# hertz more. The second term is for narrow bands, whose power swings widely. More room would let a faint click pass.
_WORST_FRAME_RATIO = 2
_WORST_FRAME_EXTRA_HZ = 600
# For speed, the agreed detail is counted in at most this many frames of a piece.
_MAX_DETAIL_FRAMES = 24


class ResidualMeter:
    """Measures the residual in the wide bands, over a whole comparison."""

    def __init__(self) -> None:
        self._n_frames = 0
        self._frame_s = 1.0
        self._agreed_bits = 0.0
        n_bands = len(BAND_TOPS_HZ)
        self._sound_sums = np.zeros(n_bands)
        self._residual_sums = np.zeros(n_bands)
        self._worst_residuals = np.zeros(n_bands)
        self._widths_hz = np.zeros(n_bands)

    def feed(self, cells: Cells) -> None:
        frames = np.flatnonzero(cells.is_counted)
        if not len(frames):
            return
        self._n_frames += len(frames)
        self._frame_s = cells.frame_s
        residual = (cells.residual @ cells.to_bands).sum(axis=0)[frames]
        sound = cells.band_power[:, frames].min(axis=0)
        self._sound_sums += sound.sum(axis=0)
        self._residual_sums += residual.sum(axis=0)
        unexplained = residual - _RESAMPLING_ERROR_SHARE * sound.sum(axis=1, keepdims=True)
        self._worst_residuals = np.maximum(self._worst_residuals, unexplained.max(axis=0))
        # A band counts once for each channel's worth of rounding noise. The mid and the side channel have half each.
        n_noise_channels = max(1, len(cells.residual) - 1)
        self._widths_hz = cells.to_bands.sum(axis=0) * cells.column_hz * n_noise_channels
        # Each bin holds two numbers, and each number agrees to half the binary logarithm of its signal-to-noise ratio.
        some = frames[:: 1 + len(frames) // _MAX_DETAIL_FRAMES]
        ratios = np.minimum(*cells.power[:, :, some]) / (cells.residual[:, some] + 1e-16)
        bits = float(np.log(np.maximum(ratios, 1)).sum()) / math.log(2)
        self._agreed_bits += BINS_PER_COLUMN * bits * len(frames) / len(some)

    @property
    def share(self) -> float:
        """The residual's power as a share of the sound's, or 1 if nothing was measured."""
        return float((self._residual_sums.sum() + 1e-20) / (self._sound_sums.sum() + 1e-20))

    @property
    def duration_s(self) -> float:
        """The length of what was measured, which is taken to be at least one frame."""
        return self._frame_s * max(self._n_frames, 1)

    @property
    def agreed_kbps(self) -> float:
        """The bitrate that it takes to describe the sound as exactly as the two sides agree on it."""
        return self._agreed_bits / 1000 / self.duration_s

    def level_db(self, top_hz: float) -> float:
        """Return the residual's power relative to the sound's, in the bands under `top_hz`."""
        bands = self._bands_under(top_hz)
        ratio = (self._residual_sums[bands].sum() + 1e-20) / (self._sound_sums[bands].sum() + 1e-20)
        return float(10 * np.log10(ratio))

    def densities(self, top_hz: float) -> Doubles:
        """Return the residual's mean density in each band under `top_hz`."""
        bands = self._bands_under(top_hz)
        return np.divide(self._residual_sums[bands], self._widths_hz[bands] * max(self._n_frames, 1))

    def stays_within(self, density: float, top_hz: float) -> bool:
        """Say whether white noise of this density accounts for the residual under `top_hz` in every frame."""
        bands = self._bands_under(top_hz)
        allowed = density * (_WORST_FRAME_RATIO * self._widths_hz[bands] + _WORST_FRAME_EXTRA_HZ)
        return self._n_frames > 0 and bool(np.all(self._worst_residuals[bands] <= allowed))

    def _bands_under(self, top_hz: float) -> NDArray[np.bool_]:
        """Flag the measured bands that end under `top_hz`. The lowest two always count."""
        return (np.array(BAND_TOPS_HZ) <= max(top_hz, BAND_TOPS_HZ[1])) & (self._widths_hz > 0)
