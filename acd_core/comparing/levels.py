"""Close comparison: finds a gain that changes over time, as it does with a fade, a compressor or a tremolo."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from acd_core.comparing.cells import FAINTEST_POWER, INNER, Cells
from acd_core.comparing.decibels import decibels_in_words, to_db
from acd_core.comparing.limits import Limits
from acd_core.comparing.observations import QUERY, REFERENCE, Observations
from acd_core.records import clock

# These values were set by hand, and the fitted limits depend on them. Smaller ones let a codec's errors stand out.
# The level is averaged over this many frames, since a codec can move it in a single frame.
_SMOOTHING_FRAMES = 5
# A gain is only read where the range under the treble has this much power, plus this share of the power in all bands.
_MIN_POWER = 1000 * FAINTEST_POWER
_MIN_SHARE = 0.02
# Two waveforms that agree to 60 dB have the same level. A sound that is all treble would otherwise be judged by the
# noise under it.
_MIN_WAVERING_RESIDUAL_SHARE = 1e-6


class _Gain(NamedTuple):
    db: float
    time_s: float


class LevelDetector:
    """Follows the gain from the reference to the query. Its range shows a slow change, and its spread a quick one."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._lowest = _Gain(np.inf, 0.0)
        self._highest = _Gain(-np.inf, 0.0)
        # The sums of weights, of gains and of squared gains, in which each frame's gain is weighted by its power.
        self._sums = np.zeros(3)

    def feed(self, cells: Cells, is_changed: NDArray[np.bool_]) -> None:
        # The first column is left out, because Opus removes rumble.
        power = cells.power[..., 1 : cells.waveform_columns.stop].sum(axis=(1, 3)) * (cells.is_clear & ~is_changed)
        # The mixer's gain is undone, because it is refined with each piece.
        unscaling = (cells.mixed.scales[REFERENCE] / cells.mixed.scales[QUERY]) ** 2
        frame_gains_db = to_db(power[QUERY, INNER] * unscaling) - to_db(power[REFERENCE, INNER])
        self._sums += power[:, INNER].min(axis=0) @ np.vander(frame_gains_db.astype(float), 3, increasing=True)

        ours, theirs = (np.convolve(side, np.hanning(_SMOOTHING_FRAMES + 2)[1:-1], "same")[INNER] for side in power)
        total = np.convolve(cells.band_power.min(axis=0).sum(axis=1), np.ones(_SMOOTHING_FRAMES), "same")[INNER]
        frames = np.flatnonzero(np.minimum(ours, theirs) > _MIN_POWER + _MIN_SHARE * total)
        if not len(frames):
            return
        gains_db = to_db(ours[frames] / theirs[frames] * unscaling)
        lowest, highest = (
            _Gain(float(gains_db[place]), cells.time_s(frames[place] + INNER.start))
            for place in (gains_db.argmin(), gains_db.argmax())
        )
        self._lowest = min(self._lowest, lowest)
        self._highest = max(self._highest, highest)

    @property
    def change_db(self) -> float:
        """The range of the smoothed gain, or minus infinity if no frame was loud enough to measure."""
        return self._highest.db - self._lowest.db

    def report(self, found: Observations) -> None:
        """Add a change of level, unless there is a difference already."""
        if self._limits.exceeded("level_db", self.change_db) and not found.differences:
            high, low = (clock(max(gain.time_s, 0), 1) for gain in (self._highest, self._lowest))
            change = decibels_in_words(self.change_db)
            found.differences.append(f"level changed over time: {change} higher at {high} than at {low}")
        mean_db, mean_square = self._sums[1:] / (self._sums[0] + FAINTEST_POWER)
        deviation_db = max(mean_square - mean_db**2, 0) ** 0.5
        can_waver = found.residual_share > _MIN_WAVERING_RESIDUAL_SHARE
        if can_waver and self._limits.exceeded("wavering_db", deviation_db) and not found.differences:
            found.differences.append("level wavers")
