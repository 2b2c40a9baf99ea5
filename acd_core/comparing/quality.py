"""Measures what a file really holds, whatever its container claims."""

from __future__ import annotations

import numpy as np

from acd_core.audio import Block

_FRAME_SAMPLES, _FRAME_EVERY_SAMPLES = 1024, 32_768
_WINDOW = np.blackman(_FRAME_SAMPLES).astype(np.float32)
_BAND_HZ, _N_BANDS = 500, 48
_CLIFF_DB = 20


class QualityMeter:
    """Looks at a few frames of each block."""

    def __init__(self) -> None:
        self.bit_depth = 8
        self._bands = np.zeros(_N_BANDS)

    def feed(self, block: Block) -> None:
        some = block.samples[:, ::257]
        while self.bit_depth < 24 and np.any(np.modf(some * 2.0 ** (self.bit_depth - 1))[0]):
            self.bit_depth += 8
        if len(block.mono) >= _FRAME_SAMPLES:
            frames = np.lib.stride_tricks.sliding_window_view(block.mono, _FRAME_SAMPLES)[::_FRAME_EVERY_SAMPLES]
            power = np.square(np.abs(np.fft.rfft(frames * _WINDOW, norm="forward"))).sum(axis=0)
            bands = (np.fft.rfftfreq(_FRAME_SAMPLES, 1 / block.sample_rate_hz) // _BAND_HZ).astype(int)
            self._bands += np.bincount(bands, power, _N_BANDS)[:_N_BANDS]

    @property
    def bandwidth_hz(self) -> int:
        """Where the spectrum falls off a cliff for good: the mark of a codec, or of a lower sample rate."""
        loudest_above = np.maximum.accumulate(self._bands[::-1])[::-1]
        # The last band before a fall that takes up to two bands. A step within the rounding noise is no cliff.
        edges = loudest_above[:-3] > loudest_above[3:] * 10 ** (_CLIFF_DB / 10) + 1e-7 * self._bands.sum()
        edges[: 3000 // _BAND_HZ] = False
        return int(np.flatnonzero(edges)[-1] + 1) * _BAND_HZ if edges.any() else _N_BANDS * _BAND_HZ
