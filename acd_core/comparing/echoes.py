"""Finds echo or reverb that only one file has."""

from __future__ import annotations

import numpy as np

from acd_core.comparing.cells import FAINTEST_POWER
from acd_core.comparing.limits import Limits
from acd_core.comparing.mixing import Mixed
from acd_core.comparing.observations import Observations
from acd_core.comparing.profile import to_db

# About 3 s are studied at a time, for delays in this range.
_ECHO_SAMPLES, _ECHO_FROM_S, _ECHO_TO_S = 1 << 17, 0.004, 0.7
_MIN_FILLED_SHARE = 0.25


class Echoes:
    """An echo in the residual follows the sound that caused it. A codec's noise is as likely to come before."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._n_pieces = 0
        self._has_echo = False

    def feed(self, mixed: Mixed, rate_hz: int) -> None:
        # A single change, such as a dropout, holds most of the residual, and its edges would pass for an echo.
        residual_blocks = np.sort(mixed.residual_block_power[0])
        if residual_blocks[-len(residual_blocks) // 20 :].sum() > 0.8 * residual_blocks.sum():
            return
        mids = mixed.frames[:, 0].reshape(2, -1)[:, mixed.shared]
        # A shorter sound is mostly one attack, and then a codec's noise follows it too.
        if mids.shape[1] < _ECHO_SAMPLES or mixed.block_power[:, 0].mean() < 1000 * FAINTEST_POWER:
            return
        # The same holds for a few hits with silence between them, where an echo stands out as added sound anyway.
        stretches = mids[0, -_ECHO_SAMPLES:].reshape(64, -1)
        levels = np.vecdot(stretches, stretches).astype(float)
        if levels.sum() ** 2 <= _MIN_FILLED_SHARE * len(levels) * (levels @ levels):
            return
        self._n_pieces += 1
        # Reverb is in every piece, so a few of them will do.
        if self._n_pieces not in (1, 4, 16, 64):
            return
        # Averaging in fours keeps the range in which codecs keep the waveform.
        low = mids[:, -_ECHO_SAMPLES:].reshape(2, -1, 4) @ np.ones(4, np.float32)
        ours, theirs = np.fft.rfft(low * np.sqrt(np.hanning(low.shape[1]), dtype=np.float32), norm="ortho")[:, :-1]
        sound, residual = (ours + theirs) / 2, ours - theirs
        power = np.square(np.abs(sound))
        # Dividing by the sound leaves the filter that made the residual. The floor keeps out the faintest bins.
        floor = (0.1 * power + np.square(np.abs(residual))).reshape(-1, 64).mean(axis=1).repeat(
            64
        ) + 1e-5 * power.mean()
        response = np.square(np.fft.irfft(residual * sound.conj() / (power + floor), low.shape[1]))
        first, stop = (min(round(time_s * rate_hz / 4), len(response) // 2) for time_s in (_ECHO_FROM_S, _ECHO_TO_S))
        after, before = response[first:stop], response[-stop:-first]
        self._has_echo |= bool(
            self._limits.exceeded("reverb_db", to_db((after.sum() + 1e-5) / (before.sum() + 1e-5)))
            | self._limits.exceeded("echo_db", to_db((after.max() + 1e-5) / (before.max() + 1e-5)))
        )

    def report(self, found: Observations) -> None:
        found.differences += ["echo or reverb changed"] * self._has_echo
