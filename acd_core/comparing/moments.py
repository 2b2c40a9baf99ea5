"""Finds the moments at which two files differ: a changed word, a bleep, a dropout, a click, a faint sound that is lost.

A codec leaves noise that follows the music evenly. So each cell's residual is set against the sound that both files
have around it, and against what that ratio usually is in this pair. Whatever stands out is not the codec's doing.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from acd_core.audio import Audio, Doubles, Floats
from acd_core.comparing.alignment import MARGIN_FRAMES
from acd_core.comparing.cells import BAND_TOPS_HZ, INNER, Cells, beside, widened
from acd_core.comparing.limits import Limits
from acd_core.comparing.mixing import BLOCKS_PER_FRAME
from acd_core.comparing.observations import QUERY, REFERENCE, SIDES, Observations, on_side
from acd_core.profile import to_db, to_power
from acd_core.records import clock

# The weights below say how sound hides a codec's noise: in the next column up and down, in the next frame, and in
# another channel. They gave the widest gap between re-encodes and changed words in recipes/close_corpus.py.
_SPREAD_UP, _SPREAD_DOWN, _SPREAD_IN_TIME, _SPREAD_ACROSS = 0.3, 0.2, 0.5, 0.03
# Cells this far under a frame's mean hold only what the codec has spilled.
_FLOOR_SHARE = 1e-4
# A word shows in a few harmonics, for about this many frames.
_WORD_CELLS, _WORD_FRAMES = 3, 4
# No codec's noise is usually nearer to the sound than this, so a long change does not become what is expected.
_MAX_USUAL_DB = -8
# Codecs may merge the channels at any moment, however well they have kept the side channel so far.
_MIN_USUAL_SIDE_DB = -14
# Changes this close together are one.
_JOINED_WITHIN_S = 0.2
_MAX_LISTED = 40
_STRONG_EQ_DB = 6
# A change of the treble or the width must last this long, since codecs move both from frame to frame.
_STRETCH_FRAMES = 8
_TREBLE_BANDS = slice(BAND_TOPS_HZ.index(5600), BAND_TOPS_HZ.index(15_600) + 1)
# A channel has dropped out where it has less than this share of the other file's power.
_SILENT_SHARE = 2e-3


@dataclass
class _Moment:
    start_s: float
    end_s: float
    # Where it stands out: the energy of the query, the reference and the residual.
    energies: Doubles
    # Set where a finer measure knows better than those energies what happened.
    phrase: str = ""
    # For how much of the moment that holds.
    phrase_s: float = 0.0

    @property
    def is_named(self) -> bool:
        return bool(self.phrase) and self.end_s - self.start_s < 2 * self.phrase_s + _JOINED_WITHIN_S

    def __str__(self) -> str:
        start_s = max(self.start_s, 0)
        span = f"{clock(start_s, 1)}-{clock(max(self.end_s, start_s + 0.1), 1)}"
        return f"{span} {self.phrase if self.is_named else self._guess()}"

    def _guess(self) -> str:
        ours, theirs, residual = self.energies + 1e-20
        change_db, correlation = 10 * np.log10(ours / theirs), (ours + theirs - residual) / 2 / np.sqrt(ours * theirs)
        if correlation > 0.9 and abs(change_db) >= 1:
            return f"{abs(change_db):.0f} dB {'louder' if change_db > 0 else 'quieter'}"
        return "added" if change_db > 9 else "missing" if change_db < -9 else "replaced"


class Moments:
    def __init__(self, limits: Limits, audios: tuple[Audio, Audio]) -> None:
        self._limits, self._lossy = limits, [side for side in SIDES if not audios[side].lossless]
        # FFmpeg's AAC encoder is far less even than the others, and makes clicks of its own, so AAC has its own limits.
        family = "aac_" if any(audio.codec.startswith("aac") for audio in audios) else ""
        self._word_measure, self._click_measure = f"{family}word_db", f"{family}click_db"
        self._moments: list[_Moment] = []
        self._n_unlisted = 0
        self._has_dropouts = np.zeros(2, bool)
        # When each side first lacks a faint sound that the other has.
        self._lacks_at_s: list[float | None] = [None, None]
        # The weighted sum of each column's residual in decibels, and of the weights. Earlier pieces fade from them.
        self._usual: Floats | float = 0.0

    def feed(self, cells: Cells) -> NDArray[np.bool_]:
        """Return a flag for each frame that has changed."""
        changed = np.zeros(len(cells.is_inside), bool)
        finders = self._changes, self._bursts, self._glitches, self._stretches
        found = [moment for find in finders for moment in find(cells, changed)]
        for moment in sorted(found, key=lambda moment: moment.start_s):
            if self._moments and moment.start_s < (last := self._moments[-1]).end_s + _JOINED_WITHIN_S:
                last.end_s, last.energies = max(last.end_s, moment.end_s), last.energies + moment.energies
                last.phrase, last.phrase_s = last.phrase or moment.phrase, last.phrase_s + moment.phrase_s
            elif len(self._moments) < _MAX_LISTED:
                self._moments.append(moment)
            else:
                self._n_unlisted += 1
        return changed

    def report(self, found: Observations, tilt_db: float) -> None:
        # A change that lasts throughout, such as strong EQ, also stands out at many moments that are not worth listing.
        is_filtered = tilt_db > _STRONG_EQ_DB
        is_crowded = is_filtered or (found.differences and len(self._moments) > 5)
        listed = [moment for moment in self._moments if moment.is_named or not is_crowded]
        found.differences += map(str, listed)
        if (self._n_unlisted or len(listed) < len(self._moments)) and not is_filtered:
            found.differences.append("changes at many other moments")
        for side in SIDES:
            found.flawed[side] |= bool(self._has_dropouts[side])
            if (time_s := self._lacks_at_s[side]) is not None:
                found.shortfalls[side].append(f"a faint sound at {clock(max(time_s, 0), 1)} is missing")

    def _changes(self, cells: Cells, changed: NDArray[np.bool_]) -> list[_Moment]:
        """Find where the waveforms part, in the range where codecs keep them."""
        power, residual = (np.ascontiguousarray(x[..., cells.waveform_columns]) for x in (cells.power, cells.residual))
        mask = _mask(np.minimum(*power))
        floor = cells.faintest_power + _FLOOR_SHARE * mask.mean(axis=2, keepdims=True)
        weights = mask / (mask + floor) * cells.is_inside[:, None]
        ratios_db = to_db((residual + 1e-6 * floor) / (mask + floor))
        self._usual = 0.5 * self._usual + np.stack([(weights * ratios_db).sum(axis=1), weights.sum(axis=1)])
        # One frame's worth of the worst case keeps a column that has hardly sounded from being trusted.
        usual_db = np.minimum((self._usual[0] + _MAX_USUAL_DB) / (self._usual[1] + 1), _MAX_USUAL_DB)
        if self._lossy:
            usual_db[1:2] = np.maximum(usual_db[1:2], _MIN_USUAL_SIDE_DB)
        excess = residual / (mask * to_power(usual_db)[:, None] + floor)
        top = np.sort(excess, axis=2)[:, :, -_WORD_CELLS:]
        frames_db = to_db(top + 1).mean(axis=2).max(axis=0) * cells.is_inside
        words_db = np.convolve(frames_db, np.full(_WORD_FRAMES, 1 / _WORD_FRAMES), "same")
        centres = np.flatnonzero(self._limits.exceeded(self._word_measure, words_db[INNER])) + MARGIN_FRAMES
        moments = []
        # Once a change is sure, a lower bar is enough to follow it to its edges.
        for start, stop in _runs(frames_db > 0.75 * self._limits.values[self._word_measure]) if len(centres) else ():
            if np.any((centres >= start - 1) & (centres <= stop + 1)):
                changed[start:stop], stands_out = True, excess[:, start:stop] > 30
                energies = [np.sum(each[:, start:stop][stands_out], dtype=float) for each in (*power, residual)]
                moments.append(_Moment(cells.time_s(start), cells.time_s(stop), np.array(energies)))
        return moments

    def _bursts(self, cells: Cells, changed: NDArray[np.bool_]) -> list[_Moment]:
        """Find sound that only one side has, by its level in wide bands. This reaches the treble."""
        # Rumble is left to the waveforms, because Opus filters it.
        power = cells.band_power * cells.is_inside[:, None]
        around = widened(power[::-1], axis=1)
        # A band that one side lacks all through the piece is a matter of bandwidth.
        usual = np.sort(cells.band_power[:, ::4], axis=1)[:, power.shape[1] // 8] + cells.faintest_power
        power = power * (usual < 10 * usual[::-1])[:, None]
        total = around.sum(axis=2, keepdims=True)
        clear = (power / (around + 3e-3 * total + 10 * cells.faintest_power))[:, :, 1 : BAND_TOPS_HZ.index(15_600) + 1]
        faint = (power / (around + 1e-3 * widened(around, axis=2) + 1e-6 * total + cells.faintest_power / 10))[:, :, 1:]
        # A codec's slips are over within a frame or two.
        clear_db, faint_db = (to_db(np.minimum(x, np.minimum(*beside(x, axis=1))).max(axis=2)) for x in (clear, faint))
        moments = []
        for side in SIDES:
            for start, stop in _runs(self._limits.exceeded("burst_db", clear_db[side, INNER])):
                frames = slice(start + MARGIN_FRAMES - 1, stop + MARGIN_FRAMES + 1)
                if not changed[frames].any():
                    changed[frames], energies = (
                        True,
                        np.array([side == QUERY, side == REFERENCE, 1]) * cells.faintest_power,
                    )
                    moments.append(_Moment(cells.time_s(frames.start), cells.time_s(frames.stop), energies))
            lacking = np.flatnonzero(faint_db[1 - side, INNER] > 15)
            if len(lacking) and self._lacks_at_s[side] is None:
                self._lacks_at_s[side] = cells.time_s(lacking[0] + MARGIN_FRAMES)
        return moments

    def _glitches(self, cells: Cells, changed: NDArray[np.bool_]) -> list[_Moment]:
        """Find clicks and dropouts, which can be over too soon to fill a frame."""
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
        # A click adds about its own power to the side that has it.
        clicks_db = np.maximum(clicks_db, glitches_db) * (np.abs(power[0] - power[1]) > 0.4 * residual)
        flags = {"a click": self._limits.exceeded(self._click_measure, clicks_db)}
        flags |= {on_side("silent", side): is_silent[side] for side in SIDES}
        self._has_dropouts |= is_silent.any(axis=1)
        moments = []
        for phrase, is_flagged in reversed(flags.items()):
            for start, stop in _runs(is_flagged):
                frames = slice(start // BLOCKS_PER_FRAME - 1, stop // BLOCKS_PER_FRAME + 2)
                if phrase != "a click" or not changed[frames].any():
                    changed[frames] = True
                    start_s, end_s = (cells.time_s(block / BLOCKS_PER_FRAME) for block in (start, stop))
                    moments.append(_Moment(start_s, end_s, np.zeros(3), phrase, end_s - start_s))
        return moments

    def _stretches(self, cells: Cells, changed: NDArray[np.bool_]) -> list[_Moment]:
        """Find changes to the treble or the stereo image that hide in a codec's noise, but that no codec makes."""
        is_judged, low = np.greater(cells.is_clear, changed)[:, None], cells.waveform_columns
        # The side channel under the treble, and then the treble's bands.
        side_power = cells.power[:, 1:2, :, low].sum(axis=(1, 3))[..., None]
        power = np.concatenate([side_power, cells.band_power[:, :, _TREBLE_BANDS]], axis=2)
        total = widened(cells.band_power.min(axis=0).sum(axis=1, keepdims=True), axis=0)
        power += total * np.append(5e-4, np.full(power.shape[2] - 1, 3e-5)) + 10 * cells.faintest_power
        # Side channels that are merely unrelated leave a residual of their sum. It takes opposite ones to leave more.
        opposition = cells.residual[1:2, :, low].sum(axis=(0, 2)) / power[:, :, 0].sum(axis=0)
        flags = {"channels swapped": _averaged(opposition[:, None] * is_judged)[:, 0] > 1.4}
        if len(self._lossy) == 1:
            # A codec loses some of the width and of the treble, but adds little to either.
            lossy, lossless = self._lossy[0], 1 - self._lossy[0]
            surplus_db = _averaged(to_db(power[lossy] / power[lossless]) * is_judged)
            # A band that is missing all through the piece is a matter of bandwidth, and the cut lies in the one below.
            sums = cells.band_power[:, cells.is_counted, _TREBLE_BANDS].sum(axis=1)
            is_missing = sums[lossy] > 100 * sums[lossless]
            surplus_db[:, 1:] *= ~(is_missing | np.append(is_missing[1:], False))
            flags[on_side("narrower", lossless)] = self._limits.exceeded("side_surplus_db", surplus_db[:, 0])
            flags[on_side("duller", lossless)] = self._limits.exceeded("treble_surplus_db", surplus_db[:, 1:].max(1))
        moments = []
        for phrase, is_flagged in flags.items():
            for start, stop in _runs(is_flagged):
                start_s, end_s = cells.time_s(start + _STRETCH_FRAMES / 2), cells.time_s(stop + _STRETCH_FRAMES / 2)
                moments.append(_Moment(start_s, end_s, np.zeros(3), phrase, end_s - start_s))
        return moments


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


def _averaged(frames: Floats) -> Floats:
    """Average each run of _STRETCH_FRAMES rows."""
    sums = np.cumsum(frames, axis=0)
    averages: Floats = (sums[_STRETCH_FRAMES:] - sums[:-_STRETCH_FRAMES]) / _STRETCH_FRAMES
    return averages


def _mask(common: Floats) -> Floats:
    """Spread the power that both sides have, shaped (n_channels, n_frames, n_columns), over its neighbours."""
    n_columns = common.shape[2]
    spread = np.eye(n_columns) + _SPREAD_UP * np.eye(n_columns, k=1) + _SPREAD_DOWN * np.eye(n_columns, k=-1)
    own = (common + _SPREAD_ACROSS * common.sum(axis=0)) @ spread.astype(np.float32)
    mask: Floats = own.copy()
    mask[:, 1:] += _SPREAD_IN_TIME * own[:, :-1]
    mask[:, :-1] += _SPREAD_IN_TIME * own[:, 1:]
    return mask


def _runs(flags: NDArray[np.bool_]) -> list[list[int]]:
    """Return the start and the stop of each run of flags."""
    if not flags.any():
        return []
    runs: list[list[int]] = np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2).tolist()
    return runs
