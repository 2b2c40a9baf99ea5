"""Close comparison: finds clicks, and tells them from the errors that codecs make at sharp attacks."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from acd_core.audio import Floats
from acd_core.comparing.cells import Cells
from acd_core.comparing.decibels import to_db
from acd_core.comparing.frames import local_max, places_of_largest
from acd_core.comparing.limits import Limits
from acd_core.comparing.mixing import BLOCKS_PER_FRAME
from acd_core.comparing.moments import Moment, block_moments
from acd_core.comparing.observations import QUERY, REFERENCE

# The *candidates* are the blocks whose residual stands out most. Only this many of a piece are studied, for speed.
_MAX_CANDIDATES = 16
# Each is studied with a frame before it and two blocks after it. These are positions among those blocks.
_CONTEXT_OFFSETS = np.arange(-BLOCKS_PER_FRAME, 3)
_CANDIDATE = -3
_FIVE_AROUND = slice(-5, None)
_THREE_AROUND = slice(-4, -1)
_EARLIER = slice(None, -4)

# The remaining values were set by hand, and the fitted limits depend on them. Each trades faint clicks against the
# errors of codecs.
# A residual is masked by these shares of the loudest block nearby, when it is set against the residual of whole frames
# and against that of the blocks close to it.
_FRAME_MASKING_SHARE = 0.02
_CLOSE_MASKING_SHARE = 0.002
# What a codec cuts from the top of a sharp attack is as brief as a click. Errors are therefore filtered before their
# sharpness is measured, with a gain that falls to 0 between these two frequencies.
_TOP_FADE_HZ = (12_000, 16_000)
# A click has at least this share of its energy under these frequencies. One with a flat spectrum has about a tenth.
_MIN_BASS_SHARE = 0.03
_BASS_FADE_HZ = (1200, 1800)
# An added click changes a block's power by at least this share of the residual.
_ADDED_SHARE = 0.4
# A click that replaces the sound leaves a residual of this share of the sound, of which under this share is treble.
_REPLACED_SHARE = 0.5
_MAX_TREBLE_SHARE = 0.5
# An attack has this many times the treble that came before it.
_ATTACK_RISE = 2
# AAC may replace an attack's treble with noise of the same power, which leaves an error of about twice that power.
_MAX_ATTACK_ERROR = 2.5


def find_clicks(limits: Limits, cells: Cells, is_changed: NDArray[np.bool_]) -> list[Moment]:
    """Return the clicks in either side that are not part of a change found earlier, and flag their frames."""
    prominence_db = _prominence_db(cells)
    candidates = places_of_largest(prominence_db, _MAX_CANDIDATES)
    candidates = candidates[prominence_db[candidates] > 0]
    if not len(candidates):
        return []
    # The shape is (2 sides, n_channels, n_candidates, n_context_blocks, n_samples).
    samples = cells.block_samples[:, :, candidates[:, None] + _CONTEXT_OFFSETS]
    # A codec spreads its error over several blocks, so an error that is all within a millisecond is a click.
    ours, theirs = samples[:, :, :, _FIVE_AROUND]
    errors = _lowpassed(ours - theirs, _TOP_FADE_HZ, cells.rate_hz)
    sharpness_db = np.maximum(_sharpness_db(errors), _sharpness_db(_treble(errors)))
    treble = _treble(samples)
    treble_error = np.square(treble[QUERY, :, :, _CANDIDATE] - treble[REFERENCE, :, :, _CANDIDATE]).mean(axis=2).sum(0)
    is_masked = _is_masked_by_attack(treble, treble_error)
    # The exception is AAC, which can confine its error to an attack. Unlike a click, that error has no bass.
    is_aac_error = is_masked & _lacks_bass(errors, cells.rate_hz)
    may_be_long = _is_added_or_replaced(cells, candidates, treble_error) & ~is_masked
    is_click = np.zeros(len(prominence_db), bool)
    is_click[candidates] = limits.exceeded("click_db", np.where(may_be_long, prominence_db[candidates], 0))
    is_click[candidates] |= limits.exceeded("click_sharpness_db", np.where(is_aac_error, 0, sharpness_db))
    moments = []
    for frames, moment in block_moments(cells, is_click, "a click"):
        if not is_changed[frames].any():
            is_changed[frames] = True
            moments.append(moment)
    return moments


def _prominence_db(cells: Cells) -> Floats:
    """Return how far each block's residual rises over that of the frames around it, or of the blocks close to it."""
    residual, loudest = cells.residual_block_power, cells.loudest_block_nearby
    medians = np.sort(residual.reshape(-1, BLOCKS_PER_FRAME), axis=1)[:, BLOCKS_PER_FRAME // 2]
    in_frames = np.repeat(local_max(medians, axis=0), BLOCKS_PER_FRAME) + _FRAME_MASKING_SHARE * loudest
    # The close blocks are those from two to four places away, since a click may spill into the next block.
    threes = local_max(residual, axis=0)
    close_by = np.maximum(np.roll(threes, 3), np.roll(threes, -3)) + _CLOSE_MASKING_SHARE * loudest
    return to_db(residual * cells.is_judged_block / (np.minimum(in_frames, close_by) + 30 * cells.faintest_power))


def _treble(samples: Floats) -> Floats:
    """Return the change over two samples, which weighs the treble most, but not the very top, which codecs remove."""
    return samples[..., 2:] - samples[..., :-2]


def _lowpassed(blocks: Floats, fade_hz: tuple[int, int], rate_hz: int) -> Floats:
    """Filter consecutive blocks, along the last two axes, with a gain that falls to 0 between two frequencies."""
    samples = blocks.reshape(*blocks.shape[:-2], -1)
    n_samples = samples.shape[-1]
    gains = np.interp(np.fft.rfftfreq(n_samples, 1 / rate_hz), fade_hz, (1, 0))
    return np.fft.irfft(np.fft.rfft(samples) * gains, n_samples).astype(np.float32).reshape(blocks.shape)


def _lacks_bass(errors: Floats, rate_hz: int) -> NDArray[np.bool_]:
    """Flag the candidates whose error, shaped (n_channels, n_candidates, 5, n_samples), is nearly all treble."""
    bass, whole = (np.square(each).sum(axis=(0, 2, 3)) for each in (_lowpassed(errors, _BASS_FADE_HZ, rate_hz), errors))
    lacks_bass: NDArray[np.bool_] = bass < _MIN_BASS_SHARE * whole
    return lacks_bass


def _sharpness_db(errors: Floats) -> Floats:
    """Return the energy of each candidate's loudest quarter of a block, relative to the rest of its five blocks.

    `errors` is shaped (n_channels, n_candidates, 5, n_samples).
    """
    length = errors.shape[-1]
    sums = np.cumsum(np.square(errors).sum(axis=0).reshape(errors.shape[1], -1), axis=1, dtype=float)
    width = max(length // 4, 1)
    peaks = (sums[:, width:] - sums[:, :-width])[:, 2 * length - width : 3 * length].max(axis=1)
    return to_db(peaks) - to_db(np.maximum(sums[:, -1] - peaks, 1e-3 * peaks))


def _is_added_or_replaced(
    cells: Cells, candidates: NDArray[np.intp], treble_error: NDArray[np.floating]
) -> NDArray[np.bool_]:
    """Flag the candidates whose residual is not of a kind that codecs leave."""
    power, residual = cells.block_power[:, candidates], cells.residual_block_power[candidates]
    is_added = np.abs(power[QUERY] - power[REFERENCE]) > _ADDED_SHARE * residual
    # Codecs also replace sound, but only in the treble.
    is_replaced = (residual > _REPLACED_SHARE * power.max(axis=0)) & (treble_error < _MAX_TREBLE_SHARE * residual)
    is_either: NDArray[np.bool_] = is_added | is_replaced
    return is_either


def _is_masked_by_attack(treble: Floats, treble_error: NDArray[np.floating]) -> NDArray[np.bool_]:
    """Flag the candidates at which both sides have an attack that is strong enough to explain the error."""
    shared = np.square(treble).mean(axis=4).sum(axis=1).min(axis=0)
    attack, before = shared[:, _THREE_AROUND].max(axis=1), np.median(shared[:, _EARLIER], axis=1)
    is_masked: NDArray[np.bool_] = (attack > _ATTACK_RISE * before) & (treble_error < _MAX_ATTACK_ERROR * attack)
    return is_masked
