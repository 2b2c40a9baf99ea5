"""Close comparison: the length of a frame, its spectrum, and operations on series of frames."""

from __future__ import annotations

import math
from functools import cache

import numpy as np
from numpy.typing import NDArray

from acd_core.audio import Floats
from acd_core.spectra import periodic_window

# This is 2,048 samples at 44.1 kHz, which is the length of a long frame in AAC and Vorbis.
_FRAME_S = 0.046
# A power is steady if its mean square is under this many times its squared mean. Set by hand: wide-band noise comes
# close to 1, and a larger ratio would take sustained music for noise.
_MAX_STEADY_RATIO = 1.1


def frame_samples(rate_hz: int) -> int:
    """Return the length of a frame, which is the power of two that lasts nearest to 46 ms."""
    return 1 << round(math.log2(_FRAME_S * rate_hz))


def frame_spectra(frames: Floats) -> NDArray[np.complex64]:
    """Return Hann-windowed spectra along the last axis, without the top bin. Their power sums to the mean square."""
    return np.fft.rfft(frames * _window(frames.shape[-1]), norm="forward").astype(np.complex64, copy=False)[..., :-1]


@cache
def _window(length: int) -> Floats:
    # A Hann window keeps 3/8 of the power, and a one-sided spectrum holds half of that.
    return np.asarray(periodic_window(length) * math.sqrt(16 / 3), np.float32)


def is_steady(n_frames: float, power_sum: float, squares_sum: float) -> bool:
    """Say whether a power keeps one level, given its sum over some frames and the sum of its squares."""
    return bool(n_frames * squares_sum < _MAX_STEADY_RATIO * power_sum**2)


def neighbours[Real: np.floating](values: NDArray[Real], axis: int) -> tuple[NDArray[Real], NDArray[Real]]:
    """Return the value before each value, and the value after it. The first and the last stand in beyond the ends."""
    rows = values.swapaxes(0, axis)
    padded = np.concatenate([rows[:1], rows, rows[-1:]])
    return padded[:-2].swapaxes(0, axis), padded[2:].swapaxes(0, axis)


def local_max(values: Floats, axis: int) -> Floats:
    """Return the greatest of each value and its two neighbours."""
    return np.maximum(values, np.maximum(*neighbours(values, axis)))


def local_min(values: NDArray[np.floating], axis: int) -> NDArray[np.floating]:
    """Return the least of each value and its two neighbours."""
    least: NDArray[np.floating] = np.minimum(values, np.minimum(*neighbours(values, axis)))
    return least


def places_of_largest(values: Floats, count: int) -> NDArray[np.intp]:
    """Return where the `count` largest values are, in no particular order. If there are fewer, return every place."""
    return np.argpartition(values, -count)[-count:] if len(values) > count else np.arange(len(values))


def moving_mean(rows: Floats, count: int) -> Floats:
    """Return the mean of every `count` successive rows. The result has `count - 1` rows fewer."""
    n_means = max(len(rows) - count + 1, 0)
    return np.asarray(sum(rows[first : first + n_means] for first in range(count)) / count, np.float32)


def runs(flags: NDArray[np.bool_]) -> list[list[int]]:
    """Return the start and the stop of each run of set flags."""
    if not flags.any():
        return []
    edges: list[list[int]] = np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2).tolist()
    return edges
