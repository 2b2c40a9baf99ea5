"""Close comparison: finds a moment at which one file is louder in one of the ear's critical bands.

Codecs are built to keep the level in these bands, however much noise they add there. A faint voice that is lost in that
noise can therefore still be found by the level that it adds.
"""

from __future__ import annotations

from functools import cache

import numpy as np
from numpy.typing import NDArray

from acd_core.audio import Floats
from acd_core.comparing.alignment import MARGIN_FRAMES
from acd_core.comparing.cells import COLUMN_MIDDLE, MID_CHANNEL, SIDE_CHANNEL, Cells
from acd_core.comparing.decibels import to_db
from acd_core.comparing.frames import local_max, moving_mean, runs
from acd_core.comparing.limits import Limits
from acd_core.comparing.moments import ADDED, MISSING, Moment
from acd_core.comparing.observations import QUERY, SIDES

# Levels are averaged over this many frames, which last about as long as a syllable.
_SYLLABLE_FRAMES = 5
# The remaining values were set by hand, and the fitted limit depends on them.
# A band is masked by this share of each neighbour's power, and by this share of the power in all bands. Larger shares
# would hide fainter voices.
_NEIGHBOUR_SHARE = 0.03
_WHOLE_SHARE = 1e-4
# Codecs move sound between the mid and the side channel, so the side channel has only this weight.
_SIDE_CHANNEL_WEIGHT = 0.1


def find_louder_bands(limits: Limits, cells: Cells, is_changed: NDArray[np.bool_]) -> list[Moment]:
    """Return the moments at which a side is louder in a critical band, among the frames not yet known to differ."""
    power = cells.power[:, :2, :, cells.waveform_columns]
    to_bands, masking = _band_matrices(power.shape[-1], float(cells.column_hz))
    is_judged = (cells.is_clear & ~is_changed)[:, None]
    columns = power[:, MID_CHANNEL] + _SIDE_CHANNEL_WEIGHT * power[:, SIDE_CHANNEL:].sum(axis=1)
    levels = [moving_mean(bands, _SYLLABLE_FRAMES) for bands in columns @ to_bands * is_judged]
    # These are the means whose middle frames lie outside the margins.
    inner = slice(MARGIN_FRAMES - _SYLLABLE_FRAMES // 2, _SYLLABLE_FRAMES // 2 - MARGIN_FRAMES)
    moments = []
    for side in SIDES:
        other = local_max(levels[1 - side], axis=0)
        floor = other @ masking + 3 * cells.faintest_power + cells.spilled_power @ to_bands
        # The lowest band is skipped, because Opus filters it.
        louder_db = to_db((levels[side] + floor) / (other + floor))[:, 1:].max(axis=1, initial=0)
        for start, stop in runs(limits.exceeded("critical_band_db", louder_db[inner])):
            start_s, end_s = cells.time_s(start + MARGIN_FRAMES), cells.time_s(stop + MARGIN_FRAMES)
            moments.append(Moment.named(start_s, end_s, ADDED if side == QUERY else MISSING))
    return moments


@cache
def _band_matrices(n_columns: int, column_hz: float) -> tuple[Floats, Floats]:
    """Return the matrix that sums columns into bands of one Bark, and the one that gives the power that masks each."""
    hz = (np.arange(n_columns) + COLUMN_MIDDLE) * column_hz
    # This is Zwicker and Terhardt's formula for the Bark scale.
    barks = (13 * np.arctan(0.00076 * hz) + 3.5 * np.arctan(np.square(hz / 7500))).astype(int)
    n_bands = len(np.unique(barks))
    masking = _NEIGHBOUR_SHARE * (np.eye(n_bands, k=1) + np.eye(n_bands, k=-1)) + _WHOLE_SHARE
    return np.equal.outer(barks, np.unique(barks)).astype(np.float32), masking.astype(np.float32)
