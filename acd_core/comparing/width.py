"""Judges the side channel that only one file has: real stereo, or only noise between two copies of one channel."""

from __future__ import annotations

from itertools import compress

import numpy as np

from acd_core.comparing.cells import Cells
from acd_core.comparing.observations import SIDES, Observations
from acd_core.comparing.profile import to_db

# Codecs turn two equal channels into two that differ by this share of their power, and by their own noise.
_CODEC_SIDE_SHARE = 1e-3
# In real stereo the same notes come and go in the mid and the side, so their spectrograms correlate at least this well.
_MIN_CORRELATION = 0.1


class Width:
    def __init__(self) -> None:
        # For a side that is mono, where that matters most: the power of the other's mid, of its side, and of the noise.
        self._lost = np.zeros((2, 3))
        # The products of the two spectrograms with themselves and each other, and the number of cells in them.
        self._products, self._n_cells = np.zeros((2, 2)), 0

    @property
    def has_mono_side(self) -> bool:
        return bool(self._lost.any())

    def feed(self, cells: Cells) -> None:
        for side in compress(SIDES, cells.is_mono):
            blocks = *cells.mixed.block_power[1 - side, :2], cells.mixed.residual_block_power[0]
            power = np.mean(blocks, axis=1) / cells.mixed.scales[1 - side] ** 2
            self._lost[side] = max(self._lost[side], power, key=lambda each: each[1])
            if cells.is_counted.any():
                self._correlate(cells, 1 - side)

    def report(self, found: Observations, lossless: tuple[bool, bool], rounding_powers: tuple[float, float]) -> None:
        for side in SIDES:
            mid_power, side_power, residual = self._lost[side]
            codec_noise = _CODEC_SIDE_SHARE * mid_power + 2 * residual
            if side_power <= (4 * rounding_powers[1 - side] if lossless[1 - side] else codec_noise) + 1e-10 * mid_power:
                continue
            found.shortfalls[side].append("mixed down to mono")
            if self._follows_the_music():
                found.flawed[side] = True
            else:
                found.doubt = "only one of the two is stereo, and all that it adds may be noise"

    def _correlate(self, cells: Cells, stereo: int) -> None:
        power = np.stack([cells.power[stereo, 0], cells.unshared_side_power])[:, cells.is_counted]
        levels_db = to_db(power[..., cells.waveform_columns] + cells.faintest_power / 10)
        # A steady spectrum and a fade are left out, because noise can share both with the music.
        levels_db -= levels_db.mean(axis=1, keepdims=True)
        levels_db -= levels_db.mean(axis=2, keepdims=True)
        rows = levels_db.reshape(2, -1)
        self._products += rows @ rows.T
        self._n_cells += rows.shape[1]

    def _follows_the_music(self) -> bool:
        correlation = self._products[0, 1] / np.sqrt(self._products.diagonal().prod() + 1e-30)
        by_chance = 3 / np.sqrt(self._n_cells + 1)
        return bool(correlation > max(_MIN_CORRELATION, by_chance))
