"""Close comparison: finds differences at the very start and end, where a frame is too long to show them."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from acd_core.audio import Audio
from acd_core.comparing.alignment import MARGIN_FRAMES
from acd_core.comparing.cells import FAINTEST_POWER, Cells
from acd_core.comparing.decibels import to_db
from acd_core.comparing.frames import local_max
from acd_core.comparing.limits import Limits
from acd_core.comparing.mixing import BLOCKS_PER_FRAME
from acd_core.comparing.observations import QUERY, SIDES, Observations

_END_NAMES = ("start", "end")
# Codecs pad or trim a file by up to about this much, and their noise spreads into the padding.
_CODEC_EDGE_S = 0.07
# WMA fades in, and goes on sounding after an abrupt end, for up to about this long.
_WMA_RINGING_S = 0.03

# The remaining values were set by hand. Smaller shares would take a codec's noise at an abrupt end for an edit.
# Sound in a codec's padding counts if it has this share of the power just inside the end.
_PADDING_SHARE = 0.1
# This many frames inside each end are checked, which covers those that the other detectors skip.
_CHECKED_FRAMES = 2.5
# A change there is masked by this share of the loudest block that both sides have.
_MASKING_SHARE = 0.03
# An error in the fitted gain may leave this share of the sound's power in the residual.
_GAIN_ERROR_SHARE = 1e-7


class EndDetector:
    """Finds sound beyond the other file's end, and changes just inside the ends that the two files share."""

    def __init__(self, rate_hz: int, limits: Limits, audios: tuple[Audio, Audio]) -> None:
        self._rate_hz = rate_hz
        self._limits = limits
        self._ringing_s = [_WMA_RINGING_S if audio.codec.startswith("wma") else 0.0 for audio in audios]
        self._has_opus = any(audio.codec.startswith("opus") for audio in audios)
        # Whether the start, and the end, has changed.
        self._is_changed = [False, False]
        # How far each side's sound reaches past the other file, shaped (2 sides, start and end).
        self._overhang_s = np.zeros((2, 2))
        # The greatest power of the residual in any block just inside either end.
        self.worst_residual = 0.0

    def feed(self, cells: Cells, rounding_powers: tuple[float, float]) -> None:
        if cells.is_clear.all():
            return
        mixed = cells.mixed
        length = mixed.frames.shape[-1] // BLOCKS_PER_FRAME
        margin = MARGIN_FRAMES * BLOCKS_PER_FRAME * length
        power = mixed.block_power.sum(axis=1)
        starts = np.arange(power.shape[1]) * length
        is_inner = (starts >= margin) & (starts <= starts[-1] - margin)
        floors = np.maximum(FAINTEST_POWER, 10 * np.multiply(rounding_powers, np.square(mixed.scales)))[:, None]
        first, stop = mixed.bounds
        # `beyond` is how many samples each block's inner edge lies past an end. `beyond_s` is for its outer edge.
        for end, beyond in enumerate((first - starts - length, starts - stop)):
            beyond_s = (beyond + length) / self._rate_hz
            is_outside = beyond >= 0
            power_inside = power[:, ~is_outside & (beyond_s > -_CODEC_EDGE_S)].max(initial=0)
            padding_noise = np.where(beyond_s <= _CODEC_EDGE_S, _PADDING_SHARE * power_inside, 0)
            is_sound = (power > floors + padding_noise) & is_outside & is_inner
            overhang_s = np.where(is_sound, beyond_s, 0).max(axis=1)
            self._overhang_s[:, end] = np.maximum(self._overhang_s[:, end], overhang_s)
            is_near = ~is_outside & (beyond_s > -_CHECKED_FRAMES * cells.frame_s)
            if (is_near & is_inner).any():
                self._check_inside(cells, end, is_near, is_wholly_inside=beyond <= -length)

    def report(self, found: Observations) -> None:
        """Add the changed ends. An overhang that a codec's trimming could explain is only a shortfall."""
        for name, is_changed in zip(_END_NAMES, self._is_changed, strict=True):
            if is_changed:
                found.differences.append(f"changed at the very {name}")
        for side in SIDES:
            for name, overhang_s in zip(_END_NAMES, self._overhang_s[side], strict=True):
                if overhang_s > _CODEC_EDGE_S:
                    found.differences.append(f"{overhang_s:.1f} s {'more' if side == QUERY else 'less'} at the {name}")
                    found.flawed[1 - side] = True
                elif overhang_s > self._ringing_s[side]:
                    found.shortfalls[1 - side].append(f"{overhang_s * 1000:.0f} ms are missing at the {name}")

    def _check_inside(
        self, cells: Cells, end: int, is_near: NDArray[np.bool_], is_wholly_inside: NDArray[np.bool_]
    ) -> None:
        """Look for a gap, a fade or a burst in the blocks near an end."""
        is_checked = is_near & is_wholly_inside
        power = cells.block_power[:, is_checked]
        other = local_max(cells.block_power, axis=1)[::-1, is_checked]
        floor = _MASKING_SHARE * power.min(axis=0).max(initial=0) + 30 * cells.faintest_power
        if self._has_opus:
            # Opus filters out rumble, which moves the power of such short blocks up and down.
            floor += cells.band_power[:, np.flatnonzero(is_near) // BLOCKS_PER_FRAME, 0].max()
        self._is_changed[end] |= bool(self._limits.exceeded("edge_db", to_db(power / (other + floor))).any())
        ours, theirs = cells.block_samples[:, :, is_near]
        residual = np.square(ours - theirs) - _GAIN_ERROR_SHARE * np.square(ours)
        self.worst_residual = max(self.worst_residual, float(residual.mean(axis=2).sum(axis=0).max()))
