"""Close comparison: finds echo or reverb that only one file has.

It estimates the impulse response from the sound to the residual. An echo follows the sound that caused it, whereas a
codec's noise is as likely to come before.
"""

from __future__ import annotations

import numpy as np

from acd_core.audio import Floats
from acd_core.comparing.cells import FAINTEST_POWER, MID_CHANNEL
from acd_core.comparing.decibels import to_db
from acd_core.comparing.delay import hann_window
from acd_core.comparing.limits import Limits
from acd_core.comparing.mixing import MixedPiece
from acd_core.comparing.observations import Observations

# All these values were set by hand, and the fitted limits depend on them.
# The last 3 s or so of a piece are studied. A shorter sound is mostly one attack, which a codec's noise follows too.
_STUDIED_SAMPLES = 1 << 17
_MIN_DELAY_S = 0.004
_MAX_DELAY_S = 0.7
# Reverb is in every piece, so only these of the suitable pieces are studied, for speed.
_STUDIED_PIECES = (1, 4, 16, 64)
# Summing this many samples at a time keeps only the range in which codecs keep the waveform.
_DECIMATION = 4
# A piece is skipped if a twentieth of its blocks hold this share of the residual. That is a single change, such as a
# dropout, whose edges would pass for an echo.
_MAX_CONCENTRATED_SHARE = 0.8
# It is also skipped if it is quieter than this, or if sound fills no more than this share of it. Between a few
# separate hits, an echo is found as added sound anyway.
_MIN_POWER = 1000 * FAINTEST_POWER
_MIN_FILLED_SHARE = 0.25
# The spectrum is smoothed over this many bins to give the floor of the deconvolution.
_SMOOTHING_BINS = 64
# A response with less energy than this (-50 dB) is no echo.
_FAINTEST_RESPONSE = 1e-5


class EchoDetector:
    """Compares the impulse response after the sound with that before it: in total for reverb, at its peak for echo."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._n_suitable_pieces = 0
        self._has_echo = False

    def feed(self, mixed: MixedPiece, rate_hz: int) -> None:
        mids = mixed.frames[:, MID_CHANNEL].reshape(2, -1)[:, mixed.shared][:, -_STUDIED_SAMPLES:]
        if not _is_suitable(mixed, mids):
            return
        self._n_suitable_pieces += 1
        if self._n_suitable_pieces not in _STUDIED_PIECES:
            return
        response = _squared_impulse_response(mids)
        first, stop = (
            min(round(delay_s * rate_hz / _DECIMATION), len(response) // 2) for delay_s in (_MIN_DELAY_S, _MAX_DELAY_S)
        )
        after, before = response[first:stop], response[-stop:-first]
        reverb_db = to_db((after.sum() + _FAINTEST_RESPONSE) / (before.sum() + _FAINTEST_RESPONSE))
        echo_db = to_db((after.max() + _FAINTEST_RESPONSE) / (before.max() + _FAINTEST_RESPONSE))
        self._has_echo |= bool(self._limits.exceeded("reverb_db", reverb_db))
        self._has_echo |= bool(self._limits.exceeded("echo_db", echo_db))

    def report(self, found: Observations) -> None:
        if self._has_echo:
            found.differences.append("echo or reverb changed")


def _is_suitable(mixed: MixedPiece, mids: Floats) -> bool:
    """Say whether a piece is long, loud and even enough to show an echo."""
    residuals = np.sort(mixed.residual_block_power[MID_CHANNEL])
    if residuals[-len(residuals) // 20 :].sum() > _MAX_CONCENTRATED_SHARE * residuals.sum():
        return False
    if mids.shape[1] < _STUDIED_SAMPLES or mixed.block_power[:, MID_CHANNEL].mean() < _MIN_POWER:
        return False
    stretches = mids[0].reshape(64, -1)
    energies = np.vecdot(stretches, stretches).astype(float)
    # If a share of the stretches are equally loud and the rest are silent, both sides of this are equal at that share.
    return bool(energies.sum() ** 2 > _MIN_FILLED_SHARE * len(energies) * (energies @ energies))


def _squared_impulse_response(mids: Floats) -> Floats:
    """Deconvolve the residual by the sound. The result is at the decimated rate, with negative delays at its end."""
    low = mids.reshape(2, -1, _DECIMATION) @ np.ones(_DECIMATION, np.float32)
    ours, theirs = np.fft.rfft(low * np.sqrt(hann_window(low.shape[1])), norm="ortho")[:, :-1]
    sound, residual = (ours + theirs) / 2, ours - theirs
    power = np.square(np.abs(sound))
    # The floor keeps out the bins in which the sound is faint beside its neighbours, the residual or the mean.
    nearby = (0.1 * power + np.square(np.abs(residual))).reshape(-1, _SMOOTHING_BINS).mean(axis=1)
    floor = nearby.repeat(_SMOOTHING_BINS) + 1e-5 * power.mean()
    squares: Floats = np.square(np.fft.irfft(residual * sound.conj() / (power + floor), low.shape[1]))
    return squares
