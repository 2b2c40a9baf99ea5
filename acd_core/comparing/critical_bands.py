"""Finds a moment at which one file is louder in one of the ear's critical bands, as where a faint voice sings.

Codecs are built to keep the level in these bands, however much noise they add there.
"""

from __future__ import annotations

from functools import cache

import numpy as np
from numpy.typing import NDArray

from acd_core.audio import Floats
from acd_core.comparing.alignment import MARGIN_FRAMES
from acd_core.comparing.cells import Cells, widened
from acd_core.comparing.limits import Limits
from acd_core.comparing.moments import Moment, averaged, runs
from acd_core.comparing.observations import QUERY, SIDES
from acd_core.comparing.profile import to_db

# About a syllable.
_FRAMES = 5
# A band is hidden by this share of each neighbour's power, and by this share of the whole.
_NEIGHBOUR_SHARE, _WHOLE_SHARE = 0.03, 1e-4
# Codecs move sound between the mid and the side channel, so the side counts for this little.
_SIDE_WEIGHT = 0.1


def find_louder_bands(limits: Limits, cells: Cells, changed: NDArray[np.bool_]) -> list[Moment]:
    power = cells.power[:, :2, :, cells.waveform_columns]
    to_bands, masking = _matrices(power.shape[-1], float(cells.hz[1] - cells.hz[0]))
    is_judged = np.greater(cells.is_clear, changed)[:, None]
    bands = (power[:, 0] + _SIDE_WEIGHT * power[:, 1:].sum(axis=1)) @ to_bands * is_judged
    moments = []
    levels = [averaged(side, _FRAMES) for side in bands]
    for side in SIDES:
        other = widened(levels[1 - side], axis=0)
        floor = other @ masking + 3 * cells.faintest_power
        # Opus filters the lowest band.
        louder_db = to_db((levels[side] + floor) / (other + floor))[:, 1:].max(axis=1, initial=0)
        inner = slice(MARGIN_FRAMES - _FRAMES // 2, _FRAMES // 2 - MARGIN_FRAMES)
        for start, stop in runs(limits.exceeded("critical_band_db", louder_db[inner])):
            start_s, end_s = (cells.time_s(frame + MARGIN_FRAMES) for frame in (start, stop))
            moments.append(Moment.named(start_s, end_s, "added" if side == QUERY else "missing"))
    return moments


@cache
def _matrices(n_columns: int, column_hz: float) -> tuple[Floats, Floats]:
    """Return the matrix that sums columns into bands of one Bark, and the one that gives what hides each band."""
    hz = (np.arange(n_columns) + 0.4) * column_hz
    barks = (13 * np.arctan(0.00076 * hz) + 3.5 * np.arctan(np.square(hz / 7500))).astype(int)
    n_bands = len(np.unique(barks))
    masking = _NEIGHBOUR_SHARE * (np.eye(n_bands, k=1) + np.eye(n_bands, k=-1)) + _WHOLE_SHARE
    return np.equal.outer(barks, np.unique(barks)).astype(np.float32), masking.astype(np.float32)
