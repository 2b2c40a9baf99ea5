"""Close comparison: finds dropouts. It works on blocks, because a dropout can be too short to show in a frame."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from acd_core.comparing.cells import MID_CHANNEL, SIDE_CHANNEL, Cells
from acd_core.comparing.frames import local_max
from acd_core.comparing.mixing import BLOCKS_PER_FRAME
from acd_core.comparing.moments import Moment, block_moments
from acd_core.comparing.observations import SIDES, Observations, on_side

# All these values were set by hand. Looser ones would take a codec's noise in a pause for sound that was lost.
# A side has dropped out where it has less than this share of the other side's power.
_SILENT_SHARE = 2e-3
# The other side must then be louder than -50 dB of full scale, plus this share of the loudest block nearby.
_AUDIBLE_POWER = 1e-5
_AUDIBLE_SHARE = 0.01
# Opus removes rumble, so this share of the other side's power must lie above the lowest band.
_ABOVE_RUMBLE_SHARE = 0.05
# A codec's noise comes just before a sharp attack (pre-echo), with up to this share of the attack's power.
_PRE_ECHO_SHARE = 0.05

# One channel has dropped out where it has less than this share of the power of left and right.
_SILENT_CHANNEL_SHARE = 1e-4
# The remaining channel must keep this share of the other side's power.
_REMAINING_SHARE = 0.2
# Codecs may drop a channel that is far under its neighbour. So in the other side, the weaker channel must have this
# share of left and right, plus this share of the loudest block nearby.
_AUDIBLE_CHANNEL_SHARE = 0.1
_AUDIBLE_CHANNEL_NEARBY_SHARE = 1e-3


class DropoutDetector:
    """Finds the blocks in which one side, or one of its channels, is silent while the other side is not."""

    def __init__(self) -> None:
        self._has_dropouts = np.zeros(2, bool)
        # The numbers of changed frames that dropouts explain, and that they do not.
        self._n_explained = self._n_unexplained = 0

    def find(self, cells: Cells, is_changed: NDArray[np.bool_]) -> list[Moment]:
        """Return the dropouts in one piece, and flag their frames."""
        is_silent = (_all_channels_silent(cells) | _one_channel_silent(cells)) & cells.is_judged_block
        self._has_dropouts |= is_silent.any(axis=1)
        moments, is_explained = [], np.zeros_like(is_changed)
        for side in SIDES:
            for frames, moment in block_moments(cells, is_silent[side], on_side("silent", side)):
                is_explained[frames] = True
                moments.append(moment)
        self._n_explained += int(is_explained.sum())
        self._n_unexplained += int((is_changed & ~is_explained).sum())
        is_changed |= is_explained
        return moments

    def report(self, found: Observations) -> None:
        """Mark each side that had a dropout as flawed, unless most of what has changed lies elsewhere.

        The pauses of an original look just like dropouts beside a copy that has talk or music mixed in throughout.
        """
        for side in SIDES:
            found.flawed[side] |= bool(self._has_dropouts[side]) and self._n_explained >= self._n_unexplained


def _all_channels_silent(cells: Cells) -> NDArray[np.bool_]:
    """Flag, for each side, the blocks in which it is silent and the other side is not."""
    own, other = cells.block_power, cells.block_power[::-1]
    other_above_rumble = np.repeat(cells.band_power[::-1, :, 1:].sum(axis=2), BLOCKS_PER_FRAME, axis=1)
    coming_attack = np.roll(local_max(own.min(axis=0), axis=0), -1)
    is_silent: NDArray[np.bool_] = own < _SILENT_SHARE * other
    is_silent &= other > _AUDIBLE_POWER + _AUDIBLE_SHARE * cells.loudest_block_nearby
    is_silent &= other_above_rumble > _ABOVE_RUMBLE_SHARE * other
    is_silent &= other > _PRE_ECHO_SHARE * coming_attack
    return is_silent


def _one_channel_silent(cells: Cells) -> NDArray[np.bool_]:
    """Flag, for each side, the blocks in which the left or the right channel is silent and the other one goes on."""
    _, n_channels, n_blocks = cells.mixed.block_power.shape
    if n_channels < 2 or any(cells.is_mono):
        return np.zeros((2, n_blocks), bool)
    # Left and right are the mid plus and minus the side channel, so their powers are `mean` plus and minus `imbalance`.
    mid, side_channel = cells.mixed.block_power[:, MID_CHANNEL], cells.mixed.block_power[:, SIDE_CHANNEL]
    mean = mid + side_channel
    # The imbalance is at most twice the geometric mean of the two powers (Cauchy-Schwarz). So a channel can only be
    # silent where the two are nearly equal, and only those blocks are measured. The factor leaves room for rounding.
    is_suspect = (mean - 2 * np.sqrt(mid) * np.sqrt(side_channel) < 2 * _SILENT_CHANNEL_SHARE * mean).any(axis=0)
    samples = cells.mixed.block_samples[:, :2, is_suspect]
    imbalance = np.zeros_like(mean)
    imbalance[:, is_suspect] = 2 * np.vecdot(samples[:, MID_CHANNEL], samples[:, SIDE_CHANNEL]) / samples.shape[-1]
    weaker = mean - np.abs(imbalance)
    masking = _AUDIBLE_CHANNEL_SHARE * mean + _AUDIBLE_CHANNEL_NEARBY_SHARE * cells.loudest_block_nearby
    has_both_channels = weaker > masking + 30 * cells.faintest_power
    has_one_channel = (weaker < _SILENT_CHANNEL_SHARE * mean) & (mean > _REMAINING_SHARE * mean[::-1])
    is_silent: NDArray[np.bool_] = has_one_channel & has_both_channels[::-1]
    return is_silent
