"""Close comparison: finds peaks that one file has lost to clipping."""

from __future__ import annotations

import numpy as np

from acd_core.audio import Floats
from acd_core.comparing.frames import places_of_largest
from acd_core.comparing.limits import Limits
from acd_core.comparing.mixing import BLOCKS_PER_FRAME, MixedPiece
from acd_core.comparing.observations import SIDES

# These values were set by hand, and the fitted limits depend on them.
# Only the loudest moments of a piece can be clipped, so only this many blocks are studied.
_N_LOUDEST_BLOCKS = 24
# The noise between the sides is measured on samples under this share of the peak, which clipping has not touched. It
# is taken to be at least this share of the peak, so that a tiny excess between clean files does not count.
_UNCLIPPED_SHARE = 0.8
_MIN_NOISE_SHARE = 2e-3
# For each measure: the share of the peak from which a sample counts as at the peak, and how many such samples it takes.
# A codec ripples the flat tops of a clipped wave. Where the tops are still exactly flat, a smaller excess is proof.
_FLAT_TOPS = {"clipping": (0.98, 6), "exact_clipping": (0.9999, 12)}


class ClippingDetector:
    """Finds that a side is clipped if the other side goes on rising where this one stays at its peak."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self.is_clipped = [False, False]

    def feed(self, mixed: MixedPiece, *, has_mono_side: bool) -> None:
        samples = _loudest_samples(mixed, has_mono_side)
        if not samples.size:
            return
        for side in SIDES:
            magnitudes = np.abs(samples[side])
            peak = magnitudes.max()
            excess = (samples[1 - side] - samples[side]) * np.sign(samples[side])
            is_unclipped = magnitudes < _UNCLIPPED_SHARE * peak
            measured_noise = np.sqrt(np.sum(np.square(excess[is_unclipped])) / (is_unclipped.sum() + 1))
            noise = measured_noise + _MIN_NOISE_SHARE * peak + 1e-9
            for measure, (share, min_count) in _FLAT_TOPS.items():
                is_at_peak = magnitudes > share * peak
                if is_at_peak.sum() >= min_count:
                    self.is_clipped[side] |= bool(self._limits.exceeded(measure, excess[is_at_peak].mean() / noise))


def _loudest_samples(mixed: MixedPiece, has_mono_side: bool) -> Floats:
    """Return the left and right samples of the loudest blocks, in one row for each side."""
    n_shared_blocks = mixed.shared.stop * BLOCKS_PER_FRAME // mixed.frames.shape[-1]
    power = mixed.block_power[:, :2].sum(axis=(0, 1))[:n_shared_blocks]
    n_channels = 1 if has_mono_side else 2
    loudest = mixed.block_samples[:, :n_channels, places_of_largest(power, _N_LOUDEST_BLOCKS)]
    # The sum gives zeros where there is no side channel.
    mid, side_channel = loudest[:, 0], loudest[:, 1:].sum(axis=1)
    return np.stack([mid + side_channel, mid - side_channel], axis=1).reshape(2, -1)
