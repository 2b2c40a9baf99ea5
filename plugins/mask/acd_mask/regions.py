"""The mask: 22 comparisons between regions of the 19 frames and 5 bands around a peak.

The size of the mask and the number of comparisons are the paper's. Its drawing of the regions was not available, so
they were chosen by hand. They did a little better under talk than small neighbouring regions did.
"""

from __future__ import annotations

import numpy as np

from acd_core.audio import Floats

REACH_FRAMES = 9
REACH_BANDS = 2
_BANDS = range(-REACH_BANDS, REACH_BANDS + 1)
# The pairs of ranges of frames that are compared within the peak's own band.
_OWN_BAND_PAIRS = (((-5, -3), (-9, -7)), ((3, 5), (7, 9)), ((-4, -2), (2, 4)))


def _region(frames: tuple[int, int], *bands: int) -> Floats:
    """Return the weights that average `bands` over an inclusive range of `frames`. Both are counted from the peak."""
    offsets = np.arange(-REACH_FRAMES, REACH_FRAMES + 1)
    inside = np.outer((frames[0] <= offsets) & (offsets <= frames[1]), np.isin(_BANDS, bands))
    return np.asarray(inside / inside.sum(), np.float32)


def comparisons() -> Floats:
    """Return weights shaped (22, 19, 5). A code's bit is set if the patch's sum under its weights is positive."""
    before, middle, after = (-9, -5), (-2, 2), (5, 9)
    pairs = [
        # Compare each band before the peak with the same band after it.
        *((_region(before, band), _region(after, band)) for band in _BANDS),
        # Compare each inner band at the peak with its past, and with its future.
        *((_region(middle, band), _region(end, band)) for band in (-1, 0, 1) for end in ((-9, -6), (6, 9))),
        # Compare nearby bands with each other, at the peak and at both ends.
        *((_region(middle, one), _region(middle, other)) for one, other in ((1, -1), (2, 1), (-2, -1))),
        *((_region(end, 0), _region(end, band)) for end in (before, after) for band in (-1, 1)),
        # Compare moments of the peak's own band.
        *((_region(one, 0), _region(other, 0)) for one, other in _OWN_BAND_PAIRS),
        # Compare the bands above the peak with the bands below it.
        (_region((-9, 9), 1, 2), _region((-9, 9), -2, -1)),
    ]
    return np.array([one - other for one, other in pairs])
