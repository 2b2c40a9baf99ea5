"""Finds where two waveforms part, as at a changed word or a bleep, in the range where codecs keep the waveform.

A codec leaves noise that follows the music evenly. So each cell's residual is set against the sound that both files
have around it, and against what that ratio usually is in this pair. Whatever stands out is not the codec's doing.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from acd_core.audio import Audio, Floats
from acd_core.comparing.cells import BAND_TOPS_HZ, INNER, Cells
from acd_core.comparing.limits import Limits
from acd_core.comparing.moments import Moment, runs
from acd_core.comparing.profile import to_db, to_power

# The weights below say how sound hides a codec's noise: in the next column up and down, in the next frame, and in
# another channel. They gave the widest gap between re-encodes and changed words in recipes/close_corpus.py.
_SPREAD_UP, _SPREAD_DOWN, _SPREAD_IN_TIME, _SPREAD_ACROSS = 0.3, 0.2, 0.5, 0.03
# Cells this far under a frame's mean hold only what the codec has spilled.
_FLOOR_SHARE = 3e-4
# The same goes for cells this far under a loud treble, which is not among the cells that are judged.
_TREBLE_SHARE = 1e-5
# A change shows in at least this many cells of a frame, such as two harmonics of a voice.
_WORD_CELLS = 2
# A faint change must last as long as a word. A blip may be briefer, and then has a higher limit.
_SPANS_FRAMES = {"word_db": 5, "blip_db": 2}
_REACH_FRAMES = max(_SPANS_FRAMES.values()) // 2
# No codec's noise is usually nearer to the sound than this, so a long change does not become what is expected.
_MAX_USUAL_DB = -8
# Codecs may merge the channels at any moment, however well they have kept the side channel so far.
_MIN_USUAL_SIDE_DB = -14
# In steady music a codec's noise has this standard deviation. Where it varies more, this many times as much is allowed.
_STEADY_DEVIATION_DB, _DEVIATIONS = 4, 1.5


class Waveforms:
    def __init__(self, limits: Limits, audios: tuple[Audio, Audio]) -> None:
        self._limits, self._has_codec = limits, not all(audio.lossless for audio in audios)
        # For each column: the sum of the weights, of the ratios, and of their squares. Earlier pieces fade from them.
        self._sums: Floats | float = 0.0

    def find(self, cells: Cells, changed: NDArray[np.bool_]) -> list[Moment]:
        power, residual = (np.ascontiguousarray(x[..., cells.waveform_columns]) for x in (cells.power, cells.residual))
        mask = _mask(np.minimum(*power))
        treble = cells.band_power[:, :, BAND_TOPS_HZ.index(5600) :].min(axis=0).sum(axis=1, keepdims=True)
        floor = cells.faintest_power + _FLOOR_SHARE * mask.mean(axis=2, keepdims=True) + _TREBLE_SHARE * treble
        weights = mask / (mask + floor) * cells.is_inside[:, None]
        ratios_db = to_db((residual + 1e-6 * floor) / (mask + floor))
        excess = residual / (mask * to_power(self._usual_db(ratios_db, weights))[:, None] + floor)
        top = np.sort(excess, axis=2)[:, :, -_WORD_CELLS:]
        frames_db = to_db(top + 1).mean(axis=2).max(axis=0) * cells.is_inside
        is_sure = np.zeros(len(frames_db), bool)
        for measure, n_frames in _SPANS_FRAMES.items():
            means_db = np.convolve(frames_db, np.full(n_frames, 1 / n_frames), "same")
            is_sure[INNER] |= self._limits.exceeded(measure, means_db[INNER])
        moments = []
        # Once a change is sure, a lower bar is enough to follow it to its edges.
        for start, stop in runs(frames_db > 0.75 * self._limits.values["word_db"]) if is_sure.any() else ():
            if is_sure[max(start - _REACH_FRAMES, 0) : stop + _REACH_FRAMES].any():
                changed[start:stop], stands_out = True, excess[:, start:stop] > 10
                energies = [np.sum(each[:, start:stop][stands_out], dtype=float) for each in (*power, residual)]
                moments.append(Moment(cells.time_s(start), cells.time_s(stop), np.array(energies)))
        return moments

    def _usual_db(self, ratios_db: Floats, weights: Floats) -> Floats:
        """Add a piece's ratios of residual to sound, and return what is to be expected in each channel and column."""
        weighted = weights * ratios_db
        self._sums = 0.5 * self._sums + np.stack([weights, weighted, weighted * ratios_db]).sum(axis=2)
        # One frame's worth of the worst case keeps a column that has hardly sounded from being trusted.
        usual_db, mean_square = ((self._sums[n] + _MAX_USUAL_DB**n) / (self._sums[0] + 1) for n in (1, 2))
        usual_db += _DEVIATIONS * (np.sqrt(np.maximum(mean_square - np.square(usual_db), 0)) - _STEADY_DEVIATION_DB)
        if self._has_codec:
            usual_db[1:2] = np.maximum(usual_db[1:2], _MIN_USUAL_SIDE_DB)
        capped_db: Floats = np.minimum(usual_db, _MAX_USUAL_DB)
        return capped_db


def _mask(common: Floats) -> Floats:
    """Spread the power that both sides have, shaped (n_channels, n_frames, n_columns), over its neighbours."""
    n_columns = common.shape[2]
    spread = np.eye(n_columns) + _SPREAD_UP * np.eye(n_columns, k=1) + _SPREAD_DOWN * np.eye(n_columns, k=-1)
    own = (common + _SPREAD_ACROSS * common.sum(axis=0)) @ spread.astype(np.float32)
    mask: Floats = own.copy()
    mask[:, 1:] += _SPREAD_IN_TIME * own[:, :-1]
    mask[:, :-1] += _SPREAD_IN_TIME * own[:, 1:]
    return mask
