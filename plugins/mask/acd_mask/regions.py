"""The mask: 22 comparisons between regions of the 19 frames and 5 bands around a peak.

The size and the count are the paper's. Its drawing is lost, so the regions are ours.
"""

from __future__ import annotations

import numpy as np

from acd_core.audio import Floats

REACH_FRAMES, REACH_BANDS = 9, 2
_BANDS = range(-REACH_BANDS, REACH_BANDS + 1)
_ALONG = (((-5, -3), (-9, -7)), ((3, 5), (7, 9)), ((-4, -2), (2, 4)))


def _region(frames: tuple[int, int], *bands: int) -> Floats:
    """Return the weights that average some bands from one frame to another, all counted from the peak."""
    offsets = np.arange(-REACH_FRAMES, REACH_FRAMES + 1)
    inside = np.outer((frames[0] <= offsets) & (offsets <= frames[1]), np.isin(_BANDS, bands))
    return np.asarray(inside / inside.sum(), np.float32)


def comparisons() -> Floats:
    """Return weights shaped (22, 19, 5). A bit is set if its weighted sum is over 0."""
    before, middle, after = (-9, -5), (-2, 2), (5, 9)
    pairs = [
        # Whether each band falls.
        *((_region(before, band), _region(after, band)) for band in _BANDS),
        # Whether each inner band stands over its past, and over its future.
        *((_region(middle, band), _region(end, band)) for band in (-1, 0, 1) for end in ((-9, -6), (6, 9))),
        # The shape across the bands, at the peak and at both ends.
        *((_region(middle, one), _region(middle, other)) for one, other in ((1, -1), (2, 1), (-2, -1))),
        *((_region(end, 0), _region(end, band)) for end in (before, after) for band in (-1, 1)),
        # The shape along the peak's own band.
        *((_region(one, 0), _region(other, 0)) for one, other in _ALONG),
        # All that is above against all that is below.
        (_region((-9, 9), 1, 2), _region((-9, 9), -2, -1)),
    ]
    return np.array([one - other for one, other in pairs])
