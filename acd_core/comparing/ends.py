"""Finds sound that one file has before the other starts, or after it ends."""

from __future__ import annotations

import numpy as np

from acd_core.comparing.alignment import MARGIN_FRAMES
from acd_core.comparing.cells import FAINTEST_POWER
from acd_core.comparing.mixing import BLOCKS_PER_FRAME, Mixed
from acd_core.comparing.observations import QUERY, SIDES, Observations

# Codecs pad or trim up to about this much, and their noise spreads into the padding.
_CODEC_EDGE_S = 0.07
# A codec that pads an abrupt end goes on sounding for this long.
_CODEC_RINGING_S = 0.03
_ENDS = ("start", "end")


class Ends:
    def __init__(self, rate_hz: int) -> None:
        self._rate_hz = rate_hz
        # How far the sound of each side reaches past the other file, at the start and at the end.
        self._reach_s = np.zeros((2, 2))

    def feed(self, mixed: Mixed, rounding_powers: tuple[float, float]) -> None:
        length, n_margin = mixed.frames.shape[-1] // BLOCKS_PER_FRAME, MARGIN_FRAMES * BLOCKS_PER_FRAME
        power = mixed.block_power.sum(axis=1)
        first, stop = mixed.bounds
        if first <= 0 and stop >= power.shape[1] * length:
            return
        starts = np.arange(power.shape[1]) * length
        is_inner = (starts >= n_margin * length) & (starts <= starts[-1] - n_margin * length)
        floors = np.maximum(FAINTEST_POWER, 10 * np.multiply(rounding_powers, np.square(mixed.scales)))[:, None]
        for end, beyond in enumerate((first - starts - length, starts - stop)):
            beyond_s = (beyond + length) / self._rate_hz
            # Close to the edge, only what is as loud as the sound just inside is more than a codec's noise.
            inside = power[:, (beyond < 0) & (beyond_s > -_CODEC_EDGE_S)].max(initial=0)
            is_sound = (power > floors + 0.1 * inside * (beyond_s <= _CODEC_EDGE_S)) & (beyond >= 0) & is_inner
            self._reach_s[:, end] = np.maximum(self._reach_s[:, end], np.where(is_sound, beyond_s, 0).max(axis=1))

    def report(self, found: Observations, lossless: tuple[bool, bool]) -> None:
        for side in SIDES:
            for end, reach_s in zip(_ENDS, self._reach_s[side], strict=True):
                if reach_s > _CODEC_EDGE_S:
                    found.differences.append(f"{reach_s:.1f} s {'more' if side == QUERY else 'less'} at the {end}")
                    found.flawed[1 - side] = True
                elif reach_s > (0 if lossless[side] else _CODEC_RINGING_S):
                    found.shortfalls[1 - side].append(f"{reach_s * 1000:.0f} ms are missing at the {end}")
