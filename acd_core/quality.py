"""Measures what a file really holds, whatever its container claims, and picks the best of several copies."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import TYPE_CHECKING

import numpy as np

from acd_core.audio import Block

if TYPE_CHECKING:
    from acd_core.catalogue import Entry

_FRAME_SAMPLES, _FRAME_EVERY_SAMPLES = 1024, 32_768
_WINDOW = np.blackman(_FRAME_SAMPLES).astype(np.float32)
_BAND_HZ, _N_BANDS = 500, 48
_CLIFF_DB = 20
# Treble above this is beyond hearing, so a cut there costs a copy nothing.
FULL_BANDWIDTH_HZ = 18_500
BANDWIDTH_TOLERANCE_HZ = 2_000
# Opus spreads a little treble over the whole of its top band, which is this wide.
OPUS_SPREAD_HZ = 4_500
# More than codecs pad or trim.
DURATION_TOLERANCE_S = 0.3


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


def best_copy(copies: Collection[Entry]) -> Entry:
    """Choose among unedited copies of one recording."""
    criteria: list[tuple[Callable[[Entry], float], float]] = [
        (lambda entry: not any(_is_cut_short(entry, other) for other in copies), 0),
        (lambda entry: min(entry.bit_depth, 16), 0),
        (_bandwidth_hz, BANDWIDTH_TOLERANCE_HZ),
        (lambda entry: entry.n_channels, 0),
        (lambda entry: entry.lossless, 0),
        (lambda entry: entry.bit_depth * entry.sample_rate_hz if entry.lossless else round(entry.bitrate_kbps), 0),
        (lambda entry: -(entry.modified_ns or 0), 0),
    ]
    left = list(copies)
    for measure, tolerance in criteria:
        best = max(map(measure, left))
        left = [entry for entry in left if measure(entry) >= best - tolerance]
    return left[0]


def _bandwidth_hz(entry: Entry) -> int:
    return min(entry.bandwidth_hz - OPUS_SPREAD_HZ * entry.codec.startswith("opus"), FULL_BANDWIDTH_HZ)


def _is_cut_short(entry: Entry, other: Entry) -> bool:
    # Length alone may be silence, and where a fade-out ends is uncertain, so both must say so.
    return min(other.duration_s - entry.duration_s, other.sounding_s - entry.sounding_s) > DURATION_TOLERANCE_S
