"""Finds clicks, and tells them from the slips that codecs make at sharp attacks."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from acd_core.audio import Floats
from acd_core.comparing.cells import Cells, widened
from acd_core.comparing.limits import Limits
from acd_core.comparing.mixing import BLOCKS_PER_FRAME
from acd_core.comparing.moments import Moment, block_moments
from acd_core.comparing.profile import to_db

# This many blocks of a piece are studied sample by sample.
_MAX_SUSPECTS = 16
# An attack has this many times the treble that came before it.
_ATTACK_RISE = 2
# AAC may swap an attack's treble for noise of the same power, which leaves an error of about twice that power.
_MAX_SLIP = 2.5


def find_clicks(limits: Limits, cells: Cells, changed: NDArray[np.bool_]) -> list[Moment]:
    stands_out_db = _stands_out_db(cells)
    suspects = np.argsort(stands_out_db)[-_MAX_SUSPECTS:]
    if not len(suspects := suspects[stands_out_db[suspects] > 0]):
        return []
    # Each suspect comes with a frame before it and two blocks after it.
    blocks = cells.mixed.block_samples[:, : 1 if any(cells.is_mono) else None]
    samples = blocks[:, :, suspects[:, None] + np.arange(-BLOCKS_PER_FRAME, 3)]
    # The change over two samples weighs the treble most, but not the very top, which codecs remove.
    slopes = samples[..., 2:] - samples[..., :-2]
    # A codec spreads its error over several blocks, so one that is all within a millisecond is a click.
    sharpness_db = [_sharpness_db(ours[:, :, -5:] - theirs[:, :, -5:]) for ours, theirs in (samples, slopes)]
    # A longer click adds about its own power to the side that has it.
    power, residual = (each[..., suspects] for each in cells.blocks)
    is_foreign = np.abs(power[0] - power[1]) > 0.4 * residual
    # Or it takes the place of the sound. Codecs do that only to the treble.
    treble_error = np.square(slopes[0, :, :, -3] - slopes[1, :, :, -3]).mean(axis=2).sum(axis=0)
    is_foreign |= (residual > 0.5 * power.max(axis=0)) & (treble_error < 0.5 * residual)
    is_foreign &= ~_is_under_an_attack(slopes, treble_error)
    is_click = np.zeros(len(stands_out_db), bool)
    is_click[suspects] = limits.exceeded("click_db", stands_out_db[suspects] * is_foreign)
    is_click[suspects] |= limits.exceeded("click_sharpness_db", np.max(sharpness_db, axis=0))
    moments = []
    for frames, moment in block_moments(cells, is_click, "a click"):
        if not changed[frames].any():
            changed[frames] = True
            moments.append(moment)
    return moments


def _stands_out_db(cells: Cells) -> Floats:
    """Set each block's residual against that of its frames, or that of the blocks a little way off if this is less."""
    residual, loudest = cells.blocks[1], cells.loudest_block_nearby
    medians = np.sort(residual.reshape(-1, BLOCKS_PER_FRAME), axis=1)[:, BLOCKS_PER_FRAME // 2]
    in_frames = np.repeat(widened(medians, axis=0), BLOCKS_PER_FRAME) + 0.02 * loudest
    threes = widened(residual, axis=0)
    nearby = np.maximum(np.roll(threes, 3), np.roll(threes, -3)) + 0.002 * loudest
    return to_db(residual * cells.is_judged_block / (np.minimum(in_frames, nearby) + 30 * cells.faintest_power))


def _sharpness_db(errors: Floats) -> Floats:
    """Set the energy of the loudest quarter block at each suspect against the rest, in the five blocks around it."""
    length = errors.shape[-1]
    sums = np.cumsum(np.square(errors).sum(axis=0).reshape(errors.shape[1], -1), axis=1, dtype=float)
    width = max(length // 4, 1)
    peaks = (sums[:, width:] - sums[:, :-width])[:, 2 * length - width : 3 * length].max(axis=1)
    return to_db(peaks) - to_db(np.maximum(sums[:, -1] - peaks, 1e-3 * peaks))


def _is_under_an_attack(slopes: Floats, treble_error: Floats) -> NDArray[np.bool_]:
    """Flag the suspects at which both files have an attack that would hide the error. Codecs slip at those."""
    shared = np.square(slopes).mean(axis=4).sum(axis=1).min(axis=0)
    attack, before = shared[:, -4:-1].max(axis=1), np.median(shared[:, :-4], axis=1)
    is_hidden: NDArray[np.bool_] = (attack > _ATTACK_RISE * before) & (treble_error < _MAX_SLIP * attack)
    return is_hidden
