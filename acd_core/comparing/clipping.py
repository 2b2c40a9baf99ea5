"""Finds peaks that one file has lost to clipping."""

from __future__ import annotations

import numpy as np

from acd_core.audio import Floats
from acd_core.comparing.limits import Limits
from acd_core.comparing.mixing import BLOCKS_PER_FRAME, Mixed
from acd_core.comparing.observations import SIDES

# Only the loudest moments of a piece can be clipped.
_LOUDEST_BLOCKS = 24


class Clipping:
    """A side is clipped if the other goes on rising where it has reached its peak."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self.is_clipped = [False, False]

    def feed(self, mixed: Mixed, is_folded: bool) -> None:
        loudness = mixed.block_power[:, :2].sum(axis=(0, 1))[
            : mixed.shared.stop * BLOCKS_PER_FRAME // mixed.frames.shape[-1]
        ]
        loudest = mixed.block_samples[:, : 1 if is_folded else 2, np.argsort(loudness)[-_LOUDEST_BLOCKS:]]
        mid, side_channel = loudest[:, 0], loudest[:, 1:].sum(axis=1)
        samples: Floats = np.stack([mid + side_channel, mid - side_channel], axis=1).reshape(2, -1)
        for side in SIDES if samples.size else ():
            own, excess = np.abs(samples[side]), (samples[1 - side] - samples[side]) * np.sign(samples[side])
            under_peak = own < 0.8 * own.max()
            noise = np.sqrt(np.sum(np.square(excess[under_peak])) / (under_peak.sum() + 1)) + 2e-3 * own.max() + 1e-9
            # A codec ripples the flat tops. Where they are still exact, less of an excess is enough.
            for measure, share, min_count in (("clipping", 0.98, 6), ("exact_clipping", 0.9999, 12)):
                if (at_peak := own > share * own.max()).sum() >= min_count:
                    self.is_clipped[side] |= bool(self._limits.exceeded(measure, excess[at_peak].mean() / noise))
