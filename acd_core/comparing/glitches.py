"""Finds clicks and dropouts, which can be over too soon to fill a frame."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from acd_core.audio import Floats
from acd_core.comparing.alignment import MARGIN_FRAMES
from acd_core.comparing.cells import Cells, widened
from acd_core.comparing.limits import Limits
from acd_core.comparing.mixing import BLOCKS_PER_FRAME
from acd_core.comparing.moments import Moment, runs
from acd_core.comparing.observations import SIDES, Observations, on_side
from acd_core.profile import to_db

# A channel has dropped out where it has less than this share of the other file's power.
_SILENT_SHARE = 2e-3
# This many blocks of a piece are studied sample by sample.
_MAX_SUSPECTS = 16
# An attack has this many times the treble that came before it.
_ATTACK_RISE = 2
# AAC may swap an attack's treble for noise of the same power, which leaves an error of about twice that power.
_MAX_SLIP = 2.5


class Glitches:
    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._has_dropouts = np.zeros(2, bool)

    def find(self, cells: Cells, changed: NDArray[np.bool_]) -> list[Moment]:
        (power, residual), n_margin = cells.blocks, MARGIN_FRAMES * BLOCKS_PER_FRAME
        is_judged = np.repeat(cells.is_clear, BLOCKS_PER_FRAME)
        is_judged[:n_margin] = is_judged[-n_margin:] = False

        def around(blocks: Floats) -> Floats:
            return np.repeat(widened(blocks, axis=0), BLOCKS_PER_FRAME)

        # A codec smears the noise of an attack over its whole frame, and a click is all in one place.
        loudest = around(np.minimum(*power).reshape(-1, BLOCKS_PER_FRAME).max(axis=1))
        usual = around(np.sort(residual.reshape(-1, BLOCKS_PER_FRAME), axis=1)[:, BLOCKS_PER_FRAME // 2])
        glitches_db = to_db(residual * is_judged / (usual + 0.02 * loudest + 30 * cells.faintest_power))
        threes = widened(residual, axis=0)
        nearby = np.maximum(np.roll(threes, 3), np.roll(threes, -3))
        clicks_db = to_db(residual * is_judged / (nearby + 0.002 * loudest + 30 * cells.faintest_power))
        is_silent = (power < _SILENT_SHARE * power[::-1]) & (power[::-1] > 1e-5 + 0.01 * loudest) & is_judged
        is_silent &= np.repeat(cells.band_power[::-1, :, 1:].sum(axis=2), BLOCKS_PER_FRAME, axis=1) > 0.05 * power[::-1]
        # A codec's noise comes a moment before a sharp attack, where the original may still be silent.
        is_silent &= power[::-1] > 0.05 * np.roll(widened(power.min(axis=0), axis=0), -1)
        is_silent |= _one_channel_silent(cells, 1e-3 * loudest) & is_judged
        flags = {"a click": self._clicks(cells, np.maximum(clicks_db, glitches_db))}
        flags |= {on_side("silent", side): is_silent[side] for side in SIDES}
        self._has_dropouts |= is_silent.any(axis=1)
        moments = []
        for phrase, is_flagged in reversed(flags.items()):
            for start, stop in runs(is_flagged):
                frames = slice(start // BLOCKS_PER_FRAME - 1, stop // BLOCKS_PER_FRAME + 2)
                if phrase != "a click" or not changed[frames].any():
                    changed[frames] = True
                    start_s, end_s = (cells.time_s(block / BLOCKS_PER_FRAME) for block in (start, stop))
                    moments.append(Moment.named(start_s, end_s, phrase))
        return moments

    def _clicks(self, cells: Cells, stands_out_db: Floats) -> NDArray[np.bool_]:
        """Flag the clicks among the blocks whose error stands out most."""
        is_click = np.zeros(len(stands_out_db), bool)
        suspects = np.argsort(stands_out_db)[-_MAX_SUSPECTS:]
        if not len(suspects := suspects[stands_out_db[suspects] > 0]):
            return is_click
        # Each suspect comes with a frame before it and two blocks after it.
        blocks = cells.mixed.block_samples[:, : 1 if any(cells.is_mono) else None]
        samples = blocks[:, :, suspects[:, None] + np.arange(-BLOCKS_PER_FRAME, 3)]
        # The change over two samples weighs the treble most, but not the very top, which codecs remove.
        slopes = samples[..., 2:] - samples[..., :-2]
        # A codec spreads its error over several blocks, so one that is all within a millisecond is a click.
        sharpness_db = np.maximum(
            *(_sharpness_db(each[0, :, :, -5:] - each[1, :, :, -5:]) for each in (samples, slopes))
        )
        # A longer click adds about its own power to the side that has it.
        power, residual = (each[..., suspects] for each in cells.blocks)
        is_added = (np.abs(power[0] - power[1]) > 0.4 * residual) & ~_is_under_an_attack(slopes)
        is_click[suspects] = self._limits.exceeded("click_db", stands_out_db[suspects] * is_added)
        is_click[suspects] |= self._limits.exceeded("click_sharpness_db", sharpness_db)
        return is_click

    def report(self, found: Observations) -> None:
        for side in SIDES:
            found.flawed[side] |= bool(self._has_dropouts[side])


def _sharpness_db(errors: Floats) -> Floats:
    """Set the energy of the loudest quarter block at each suspect against the rest, in the five blocks around it."""
    length = errors.shape[-1]
    sums = np.cumsum(np.square(errors).sum(axis=0).reshape(errors.shape[1], -1), axis=1, dtype=float)
    width = max(length // 4, 1)
    peaks = (sums[:, width:] - sums[:, :-width])[:, 2 * length - width : 3 * length].max(axis=1)
    return to_db(peaks) - to_db(np.maximum(sums[:, -1] - peaks, 1e-3 * peaks))


def _is_under_an_attack(slopes: Floats) -> NDArray[np.bool_]:
    """Flag the suspects at which both files have an attack that would hide the error. Codecs slip at those."""
    shared = np.square(slopes).sum(axis=(1, 4)).min(axis=0)
    error = np.square(slopes[0, :, :, -3] - slopes[1, :, :, -3]).sum(axis=(0, 2))
    attack, before = shared[:, -4:-1].max(axis=1), np.median(shared[:, :-4], axis=1)
    is_hidden: NDArray[np.bool_] = (attack > _ATTACK_RISE * before) & (error < _MAX_SLIP * attack)
    return is_hidden


def _one_channel_silent(cells: Cells, least_power: Floats) -> NDArray[np.bool_]:
    """Flag, for each side, the blocks in which the left or the right channel is silent and the other one goes on."""
    block_power = cells.mixed.block_power
    if block_power.shape[1] < 2 or any(cells.is_mono):
        return np.zeros((2, block_power.shape[2]), bool)
    blocks = cells.mixed.block_samples
    both, lean = block_power[:, :2].sum(axis=1), 2 * np.vecdot(blocks[:, 0], blocks[:, 1]) / blocks.shape[-1]
    # The power of each side's weaker channel. Codecs keep a channel that is not far under its neighbour.
    weaker = both - np.abs(lean)
    is_heard = weaker > 0.1 * both + least_power + 30 * cells.faintest_power
    is_silent: NDArray[np.bool_] = (weaker < 1e-4 * both) & (both > 0.2 * both[::-1]) & is_heard[::-1]
    return is_silent
