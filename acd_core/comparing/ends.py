"""Finds sound that only one file has at the very start or end, where frames are too long to show it."""

from __future__ import annotations

from itertools import compress

import numpy as np
from numpy.typing import NDArray

from acd_core.audio import Audio
from acd_core.comparing.alignment import MARGIN_FRAMES
from acd_core.comparing.cells import FAINTEST_POWER, Cells, widened
from acd_core.comparing.limits import Limits
from acd_core.comparing.mixing import BLOCKS_PER_FRAME
from acd_core.comparing.observations import QUERY, SIDES, Observations
from acd_core.comparing.profile import to_db

# Codecs pad or trim up to about this much, and their noise spreads into the padding.
_CODEC_EDGE_S = 0.07
_WMA_RINGING_S = 0.03
_ENDS = ("start", "end")


class Ends:
    def __init__(self, rate_hz: int, limits: Limits, audios: tuple[Audio, Audio]) -> None:
        self._rate_hz, self._limits = rate_hz, limits
        # WMA fades in, and goes on sounding after an abrupt end.
        self._is_wma = [audio.codec.startswith("wma") for audio in audios]
        self._has_opus = any(audio.codec.startswith("opus") for audio in audios)
        self._is_changed = [False, False]
        # The greatest residual just inside either end.
        self.worst_residual = 0.0
        # How far the sound of each side reaches past the other file, at the start and at the end.
        self._reach_s = np.zeros((2, 2))

    def feed(self, cells: Cells, rounding_powers: tuple[float, float]) -> None:
        mixed = cells.mixed
        length, n_margin = mixed.frames.shape[-1] // BLOCKS_PER_FRAME, MARGIN_FRAMES * BLOCKS_PER_FRAME
        power = mixed.block_power.sum(axis=1)
        first, stop = mixed.bounds
        if cells.is_clear.all():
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
            if ((is_near := (beyond < 0) & (beyond_s > -2.5 * cells.frame_s)) & is_inner).any():
                self._check_inside(cells, end, is_near, beyond <= -length)

    def _check_inside(self, cells: Cells, end: int, is_near: NDArray[np.bool_], is_whole: NDArray[np.bool_]) -> None:
        """Look for a gap, a fade or a burst in the last moments that both files have."""
        power, around = (each[:, is_near & is_whole] for each in (cells.blocks[0], widened(cells.blocks[0], axis=1)))
        floor = 0.03 * power.min(axis=0).max(initial=0) + 30 * cells.faintest_power
        if self._has_opus:
            # It filters out rumble, which moves the power of such short blocks up and down.
            floor += cells.band_power[:, np.flatnonzero(is_near) // BLOCKS_PER_FRAME, 0].max()
        excess = power / (around[::-1] + floor)
        self._is_changed[end] |= bool(self._limits.exceeded("edge_db", to_db(excess)).any())
        # A side channel that only one file has is no residual.
        blocks = cells.mixed.block_samples[:, : 1 if any(cells.is_mono) else None]
        ours, theirs = blocks[:, :, is_near]
        residual = np.square(ours - theirs) - 1e-7 * np.square(ours)
        self.worst_residual = max(self.worst_residual, float(residual.mean(axis=2).sum(axis=0).max()))

    def report(self, found: Observations) -> None:
        found.differences += [f"changed at the very {end}" for end in compress(_ENDS, self._is_changed)]
        for side in SIDES:
            for end, reach_s in zip(_ENDS, self._reach_s[side], strict=True):
                if reach_s > _CODEC_EDGE_S:
                    found.differences.append(f"{reach_s:.1f} s {'more' if side == QUERY else 'less'} at the {end}")
                    found.flawed[1 - side] = True
                elif reach_s > _WMA_RINGING_S * self._is_wma[side]:
                    found.shortfalls[1 - side].append(f"{reach_s * 1000:.0f} ms are missing at the {end}")
