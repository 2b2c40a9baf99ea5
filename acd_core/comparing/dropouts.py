"""Finds dropouts, which can be over too soon to fill a frame."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from acd_core.comparing.cells import Cells, widened
from acd_core.comparing.mixing import BLOCKS_PER_FRAME
from acd_core.comparing.moments import Moment, block_moments
from acd_core.comparing.observations import SIDES, Observations, on_side

# A side has dropped out where it has less than this share of the other's power.
_SILENT_SHARE = 2e-3
# The other side must be louder there than -50 dB of full scale, and have this share of the loudest block nearby.
_HEARD_POWER, _HEARD_SHARE = 1e-5, 0.01


class Dropouts:
    def __init__(self) -> None:
        self._has_dropouts = np.zeros(2, bool)

    def find(self, cells: Cells, changed: NDArray[np.bool_]) -> list[Moment]:
        is_silent = (_all_channels_silent(cells) | _one_channel_silent(cells)) & cells.is_judged_block
        self._has_dropouts |= is_silent.any(axis=1)
        moments = []
        for side in SIDES:
            for frames, moment in block_moments(cells, is_silent[side], on_side("silent", side)):
                changed[frames] = True
                moments.append(moment)
        return moments

    def report(self, found: Observations) -> None:
        for side in SIDES:
            found.flawed[side] |= bool(self._has_dropouts[side])


def _all_channels_silent(cells: Cells) -> NDArray[np.bool_]:
    """Flag, for each side, the blocks in which it is silent and the other side is not."""
    own = cells.blocks[0]
    other = own[::-1]
    is_silent: NDArray[np.bool_] = own < _SILENT_SHARE * other
    is_silent &= other > _HEARD_POWER + _HEARD_SHARE * cells.loudest_block_nearby
    # Opus removes rumble, so the other side must have more than that.
    is_silent &= np.repeat(cells.band_power[::-1, :, 1:].sum(axis=2), BLOCKS_PER_FRAME, axis=1) > 0.05 * other
    # A codec's noise comes a moment before a sharp attack, where the original may still be silent.
    is_silent &= other > 0.05 * np.roll(widened(own.min(axis=0), axis=0), -1)
    return is_silent


def _one_channel_silent(cells: Cells) -> NDArray[np.bool_]:
    """Flag, for each side, the blocks in which the left or the right channel is silent and the other one goes on."""
    block_power = cells.mixed.block_power
    if block_power.shape[1] < 2 or any(cells.is_mono):
        return np.zeros((2, block_power.shape[2]), bool)
    blocks = cells.mixed.block_samples
    both, lean = block_power[:, :2].sum(axis=1), 2 * np.vecdot(blocks[:, 0], blocks[:, 1]) / blocks.shape[-1]
    # The power of each side's weaker channel. Codecs keep a channel that is not far under its neighbour.
    weaker = both - np.abs(lean)
    is_heard = weaker > 0.1 * both + 1e-3 * cells.loudest_block_nearby + 30 * cells.faintest_power
    is_silent: NDArray[np.bool_] = (weaker < 1e-4 * both) & (both > 0.2 * both[::-1]) & is_heard[::-1]
    return is_silent
