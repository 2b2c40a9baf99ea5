"""Close comparison: judges a side channel that only one of the two files has.

It is either real stereo, which the other file has lost, or only noise between two copies of one mono channel.
"""

from __future__ import annotations

import numpy as np

from acd_core.comparing.cells import MID_CHANNEL, SIDE_CHANNEL, Cells
from acd_core.comparing.decibels import to_db
from acd_core.comparing.observations import SIDES, Observations

# These values were set by hand. Smaller ones would take noise for stereo, and let a noisy copy replace a mono original.
# A codec turns two equal channels into two that differ by this share of their power, plus this many times its noise.
_CODEC_SIDE_SHARE = 1e-3
_CODEC_NOISE_MULTIPLE = 2
# In a lossless file, dither makes them differ by up to this many times the power of plain rounding.
_ROUNDING_MULTIPLE = 4
# In real stereo the same notes come and go in the mid and the side channel. Their spectrograms then correlate at least
# this well, and by this many standard errors more than chance.
_MIN_CORRELATION = 0.1
_MIN_STANDARD_ERRORS = 3


class DownmixDetector:
    """Finds that a side has been mixed down to mono."""

    def __init__(self) -> None:
        # A row for each side describes the piece in which it lacked the most. The row holds the power of the other
        # side's mid, of the other side's side channel, and of the residual in the mid.
        self._greatest_loss = np.zeros((2, 3))
        # The products of the stereo side's two spectrograms, with themselves and with each other.
        self._products = np.zeros((2, 2))
        self._n_cells = 0

    @property
    def has_mono_side(self) -> bool:
        """Whether, in any piece, only one of the two sides was mono."""
        return bool(self._greatest_loss.any())

    def feed(self, cells: Cells) -> None:
        if not any(cells.is_mono):
            return
        mono = cells.is_mono.index(True)
        stereo = 1 - mono
        blocks = *cells.mixed.block_power[stereo, :2], cells.mixed.residual_block_power[MID_CHANNEL]
        loss = np.mean(blocks, axis=1) / cells.mixed.scales[stereo] ** 2
        if loss[SIDE_CHANNEL] > self._greatest_loss[mono, SIDE_CHANNEL]:
            self._greatest_loss[mono] = loss
        if cells.is_counted.any():
            self._add_products(cells, stereo)

    def report(self, found: Observations, is_lossless: tuple[bool, bool], rounding_powers: tuple[float, float]) -> None:
        """Add a shortfall for a side that lacks more stereo than the other side's own encoding could have made up."""
        for side in SIDES:
            mid_power, side_power, residual = self._greatest_loss[side]
            if is_lossless[1 - side]:
                noise = _ROUNDING_MULTIPLE * rounding_powers[1 - side]
            else:
                noise = _CODEC_SIDE_SHARE * mid_power + _CODEC_NOISE_MULTIPLE * residual
            if side_power <= noise + 1e-10 * mid_power:
                continue
            found.shortfalls[side].append("mixed down to mono")
            if self._side_channel_follows_mid():
                found.flawed[side] = True
            else:
                found.doubt = "only one of the two is stereo, and all that it adds may be noise"

    def _add_products(self, cells: Cells, stereo: int) -> None:
        power = np.stack([cells.power[stereo, MID_CHANNEL], cells.unshared_side_power])[:, cells.is_counted]
        levels_db = to_db(power[..., cells.waveform_columns] + cells.faintest_power / 10)
        # The mean spectrum and the mean level of each frame are taken out, because noise can share both with the music.
        levels_db -= levels_db.mean(axis=1, keepdims=True)
        levels_db -= levels_db.mean(axis=2, keepdims=True)
        rows = levels_db.reshape(2, -1)
        self._products += rows @ rows.T
        self._n_cells += rows.shape[1]

    def _side_channel_follows_mid(self) -> bool:
        correlation = self._products[0, 1] / np.sqrt(self._products.diagonal().prod() + 1e-30)
        by_chance = _MIN_STANDARD_ERRORS / np.sqrt(self._n_cells + 1)
        return bool(correlation > max(_MIN_CORRELATION, by_chance))
