"""Rough judgement: measures the bit depth and bandwidth that a file really has, whatever its container claims."""

from __future__ import annotations

from functools import cache

import numpy as np

from acd_core.audio import Block, Integers

# To keep indexing fast, only one short frame in every 0.7 s (at 44.1 kHz) and one sample in 257 are examined.
_FRAME_SAMPLES = 1024
_FRAME_EVERY_SAMPLES = 32_768
_BIT_DEPTH_EVERY_SAMPLES = 257
_WINDOW = np.blackman(_FRAME_SAMPLES).astype(np.float32)
# The spectrum is summed in bands of this width, up to 24 kHz.
_BAND_HZ = 500
_N_BANDS = 48

# The three values below were set by hand. With lower ones, a naturally dull sound would be given a cutoff.
# A lowpass filter makes the level fall by at least this much within three bands.
_CUTOFF_FALL_DB = 20
# A fall from under this share of the total power is only a step in the rounding noise.
_NOISE_POWER_SHARE = 1e-7
_LOWEST_CUTOFF_HZ = 3000


@cache
def _band_of_each_bin(rate_hz: int) -> Integers:
    return (np.fft.rfftfreq(_FRAME_SAMPLES, 1 / rate_hz) // _BAND_HZ).astype(np.int64)


class QualityMeter:
    """Measures the bit depth and the bandwidth from a sample of each block."""

    def __init__(self) -> None:
        # The fewest bits that hold every sample seen so far: 8, 16, or 24 for anything finer.
        self.bit_depth = 8
        self._band_power = np.zeros(_N_BANDS)

    def feed(self, block: Block) -> None:
        some = block.samples[:, ::_BIT_DEPTH_EVERY_SAMPLES]
        while self.bit_depth < 24 and np.any(np.modf(some * 2.0 ** (self.bit_depth - 1))[0]):
            self.bit_depth += 8
        if len(block.mono) >= _FRAME_SAMPLES:
            starts = range(0, len(block.mono) - _FRAME_SAMPLES + 1, _FRAME_EVERY_SAMPLES)
            frames = np.array([block.mono[start : start + _FRAME_SAMPLES] for start in starts])
            power = np.square(np.abs(np.fft.rfft(frames * _WINDOW, norm="forward"))).sum(axis=0)
            self._band_power += np.bincount(_band_of_each_bin(block.sample_rate_hz), power, _N_BANDS)[:_N_BANDS]

    @property
    def bandwidth_hz(self) -> int:
        """Where a codec's or a resampler's lowpass filter ends the spectrum, or 24 kHz if there is no such cutoff."""
        loudest_above = np.maximum.accumulate(self._band_power[::-1])[::-1]
        noise = _NOISE_POWER_SHARE * self._band_power.sum()
        is_before_fall = loudest_above[:-3] > loudest_above[3:] * 10 ** (_CUTOFF_FALL_DB / 10) + noise
        is_before_fall[: _LOWEST_CUTOFF_HZ // _BAND_HZ] = False
        n_bands = int(np.flatnonzero(is_before_fall)[-1] + 1) if is_before_fall.any() else _N_BANDS
        return n_bands * _BAND_HZ
