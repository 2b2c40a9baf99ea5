"""Close comparison: finds where two waveforms differ, as they do at a changed word or a bleep.

It looks only at the range in which codecs keep the waveform. A codec leaves noise that follows the music evenly. So
each cell's residual is divided by the sound that masks it, and compared with what that ratio usually is in this pair.
A cell that still stands out was not changed by the codec.
"""

from __future__ import annotations

from functools import cache

import numpy as np
from numpy.typing import NDArray

from acd_core.audio import Audio, Floats
from acd_core.comparing.cells import BAND_TOPS_HZ, INNER, SIDE_CHANNEL, Cells
from acd_core.comparing.decibels import to_db, to_power
from acd_core.comparing.frames import runs
from acd_core.comparing.limits import Limits
from acd_core.comparing.moments import Moment

# Sound masks a codec's noise by these shares: in the next column up and down, in the next frame, and in any channel.
# They gave the widest gap between re-encodes and changed words in the corpus of recipes/close_corpus.py.
_SPREAD_UP = 0.3
_SPREAD_DOWN = 0.2
_SPREAD_IN_TIME = 0.5
_SPREAD_ACROSS_CHANNELS = 0.03

# The remaining values were set by hand, and the fitted limits depend on them. More room for a codec's noise hides
# fainter words.
# A cell holds only what the codec has spilled if it has under this share of its frame's mean, or of the treble's power.
_FLOOR_SHARE = 3e-4
_TREBLE_SHARE = 1e-5
_FIRST_TREBLE_BAND = BAND_TOPS_HZ.index(5600)
# A change shows in at least this many cells of a frame, such as two harmonics of a voice.
_WORD_CELLS = 2
# Each measure is a mean over this many frames. A faint change must last as long as a word, but a strong one may not.
_MEASURE_FRAMES = {"word_db": 5, "blip_db": 2}
_REACH_FRAMES = max(_MEASURE_FRAMES.values()) // 2
# Once a change is sure, it is followed to its edges down to this share of the limit for a word.
_EDGE_SHARE = 0.75
# A change is described from the cells whose residual is this many times the expected one.
_STANDING_OUT_RATIO = 10
# With each new piece, the earlier ones keep this share of their weight in the usual ratio.
_MEMORY_SHARE = 0.5
# The usual ratio is never taken to be over this, so that a long change does not become what is expected.
_MAX_USUAL_DB = -8
# Nor is it under this in a side channel, since a codec may merge the channels at any moment.
_MIN_USUAL_SIDE_CHANNEL_DB = -14
# In steady music the ratio has about this standard deviation. Each decibel more raises the usual ratio by this many.
_STEADY_DEVIATION_DB = 4
_DEVIATION_ALLOWANCE = 1.5


class WaveformDetector:
    """Learns how much noise the pair's codecs leave in each column, and finds the frames that have more."""

    def __init__(self, limits: Limits, audios: tuple[Audio, Audio]) -> None:
        self._limits = limits
        self._has_codec = not all(audio.lossless for audio in audios)
        # Three sums for each channel and column: of the weights, of the weighted ratios, and of their squares.
        self._sums: NDArray[np.floating] = np.zeros((), np.float32)

    def find(self, cells: Cells, is_changed: NDArray[np.bool_]) -> list[Moment]:
        """Return the moments of one piece at which the waveforms differ, and flag their frames."""
        power = np.ascontiguousarray(cells.power[..., cells.waveform_columns])
        residual = np.ascontiguousarray(cells.residual[..., cells.waveform_columns])
        excess = self._excess(cells, power, residual)
        worst_cells = np.sort(excess, axis=2)[:, :, -_WORD_CELLS:]
        frames_db = to_db(worst_cells + 1).mean(axis=2).max(axis=0) * cells.is_inside
        is_sure = np.zeros(len(frames_db), bool)
        for measure, n_frames in _MEASURE_FRAMES.items():
            means_db = np.convolve(frames_db, np.full(n_frames, 1 / n_frames), "same")
            is_sure[INNER] |= self._limits.exceeded(measure, means_db[INNER])
        if not is_sure.any():
            return []
        moments = []
        for start, stop in runs(frames_db > _EDGE_SHARE * self._limits.values["word_db"]):
            if is_sure[max(start - _REACH_FRAMES, 0) : stop + _REACH_FRAMES].any():
                is_changed[start:stop] = True
                stands_out = excess[:, start:stop] > _STANDING_OUT_RATIO
                energies = [np.sum(each[:, start:stop][stands_out], dtype=float) for each in (*power, residual)]
                moments.append(Moment(cells.time_s(start), cells.time_s(stop), np.array(energies)))
        return moments

    def _excess(self, cells: Cells, power: Floats, residual: Floats) -> Floats:
        """Return each cell's residual as a multiple of what the pair's codecs are expected to leave there."""
        masking = _masking_power(np.minimum(*power))
        treble = cells.band_power[:, :, _FIRST_TREBLE_BAND:].min(axis=0).sum(axis=1, keepdims=True)
        floor = cells.faintest_power + _FLOOR_SHARE * masking.mean(axis=2, keepdims=True) + _TREBLE_SHARE * treble
        floor = floor + cells.spilled_power
        weights = masking / (masking + floor) * cells.is_inside[:, None]
        ratios_db = to_db((residual + 1e-6 * floor) / (masking + floor))
        usual_ratios = to_power(self._update_usual_db(ratios_db, weights))
        excess: Floats = residual / (masking * usual_ratios[:, None] + floor)
        return excess

    def _update_usual_db(self, ratios_db: Floats, weights: Floats) -> Floats:
        """Add a piece's ratios of residual to masking, and return the usual ratio in each channel and column."""
        weighted = weights * ratios_db
        over_frames = np.ones(weights.shape[1], np.float32)
        self._sums = _MEMORY_SHARE * self._sums + np.stack(
            [over_frames @ each for each in (weights, weighted, weighted * ratios_db)]
        )
        weight_sum, ratio_sum, squares_sum = self._sums
        # One frame's worth of the worst case is added, so that a column that has hardly sounded is not trusted.
        mean_db = (ratio_sum + _MAX_USUAL_DB) / (weight_sum + 1)
        mean_square = (squares_sum + _MAX_USUAL_DB**2) / (weight_sum + 1)
        deviation_db = np.sqrt(np.maximum(mean_square - np.square(mean_db), 0))
        usual_db = mean_db + _DEVIATION_ALLOWANCE * (deviation_db - _STEADY_DEVIATION_DB)
        if self._has_codec and len(usual_db) > SIDE_CHANNEL:
            usual_db[SIDE_CHANNEL] = np.maximum(usual_db[SIDE_CHANNEL], _MIN_USUAL_SIDE_CHANNEL_DB)
        capped_db: Floats = np.minimum(usual_db, _MAX_USUAL_DB)
        return capped_db


def _masking_power(shared: Floats) -> Floats:
    """Spread the power that both sides have, shaped (n_channels, n_frames, n_columns), over its neighbouring cells."""
    in_frame = (shared + _SPREAD_ACROSS_CHANNELS * shared.sum(axis=0)) @ _spread_in_frame(shared.shape[2])
    masking: Floats = in_frame.copy()
    masking[:, 1:] += _SPREAD_IN_TIME * in_frame[:, :-1]
    masking[:, :-1] += _SPREAD_IN_TIME * in_frame[:, 1:]
    return masking


@cache
def _spread_in_frame(n_columns: int) -> Floats:
    spread = np.eye(n_columns) + _SPREAD_UP * np.eye(n_columns, k=1) + _SPREAD_DOWN * np.eye(n_columns, k=-1)
    return spread.astype(np.float32)
