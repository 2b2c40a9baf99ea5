"""One side of a close comparison: its samples by position, and what can be measured without the other side."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import chain, groupby
from operator import attrgetter

import numpy as np
import soxr
from numpy.typing import NDArray

from acd_core.audio import Block, Doubles, Floats, check_limits
from acd_core.errors import DecodeError

# A mean needs only some of the frames.
_SPECTRUM_EVERY_FRAMES = 16
_BIT_DEPTHS = (8, 12, 16, 20, 24, 32)
_EIGHT_BIT_VALUES = 256


def frame_samples(rate_hz: int) -> int:
    """Return the power of two that lasts nearest to 46 ms."""
    return 1 << round(math.log2(0.046 * rate_hz))


def is_steady(n_frames: float, total: float, squares: float) -> bool:
    """Say whether a power keeps one level, from its sum over frames and the sum of its square."""
    return bool(n_frames * squares < 1.1 * total**2)


class Tape:
    """Reads forwards only, and holds no more than was last asked for, so that memory stays flat."""

    def __init__(self, blocks: Iterable[Block]) -> None:
        filled = (block for block in blocks if block.duration_s)
        if (first := next(filled, None)) is None:
            raise DecodeError("it holds no audio")
        self.own_rate_hz, self.n_channels = first.sample_rate_hz, len(first.samples)
        check_limits(self.own_rate_hz, self.n_channels)
        # The rate that `read` gives. Set it before the first read.
        self.rate_hz = self.own_rate_hz
        # The coarsest grid that all samples lie on, whatever the file claims. 32 stands for floating point.
        self.bit_depth = _BIT_DEPTHS[0]
        # The values that the samples take, until there are more than eight bits can give, and how many were seen.
        self._values, self._n_values_seen = np.empty(0, np.float32), 0
        # Whether the rate or the number of channels changed on the way, as where two files were joined.
        self.changes_format = False
        # Known once a read has reached past the end.
        self.n_samples: int | None = None
        self._parts = self._resampled(map(self._measured, chain([first], filled)))
        self._held: deque[tuple[int, Floats]] = deque()
        self._n_read = 0
        self._power_sum, self._n_frames = np.zeros(frame_samples(self.own_rate_hz) // 2), 0
        # For the power that resampling takes from each frame: the count, the sum and the sum of squares.
        self._top_sums = np.zeros(3)

    def read(self, start: int, count: int) -> Floats:
        """Return (n_channels, count) samples, with silence before the start and after the end."""
        while self.n_samples is None and self._n_read < start + count:
            if (part := next(self._parts, None)) is None:
                self.n_samples = self._n_read
            else:
                self._held.append((self._n_read, part))
                self._n_read += part.shape[1]
        samples = np.empty((self.n_channels, count), np.float32)
        samples[:, : max(0, -start)] = samples[:, max(0, self._n_read - start) :] = 0
        for at, part in self._held:
            if (first := max(at, start)) < (stop := min(at + part.shape[1], start + count)):
                samples[:, first - start : stop - start] = part[:, first - at : stop - at]
        return samples

    def release(self, position: int) -> None:
        """Promise not to read before `position` again."""
        while self.n_samples is None and self._n_read < position:
            self._held.clear()
            self.read(self._n_read, 1)
        while self._held and self._held[0][0] + self._held[0][1].shape[1] <= position:
            self._held.popleft()

    def has_ended_by(self, position: int) -> bool:
        return self.n_samples is not None and self.n_samples <= position

    @property
    def rounding_power(self) -> float:
        """The mean square error of rounding to the file's bit depth."""
        return 4.0 ** (1 - self.bit_depth) / 12

    @property
    def rounding_density(self) -> float:
        """The same for each hertz of the file's own band."""
        return self.rounding_power / (self.own_rate_hz / 2)

    @property
    def has_eight_bit_values(self) -> bool:
        """Say whether the audio had eight bits once, though a change of level or µ-law has moved it off that grid."""
        is_few = len(self._values) <= min(_EIGHT_BIT_VALUES, self._n_values_seen / 4)
        # A very quiet file has few values too, but they lie side by side.
        return is_few and float(np.ptp(self._values)) > 4 * len(self._values) * 2.0 ** (1 - self.bit_depth)

    def spectrum(self) -> tuple[Doubles, Doubles]:
        """Return frequencies, and a channel's mean square for each hertz there. It is only measured when resampling."""
        bin_hz = self.own_rate_hz / 2 / len(self._power_sum)
        return np.arange(len(self._power_sum), dtype=float) * bin_hz, self._power_sum / max(self._n_frames, 1) / bin_hz

    @property
    def has_steady_top(self) -> bool:
        """Say whether what resampling takes away keeps one level, as noise does and music does not."""
        return is_steady(*self._top_sums)

    def _measured(self, block: Block) -> Block:
        samples = block.samples
        if (block.sample_rate_hz, len(samples)) != (self.own_rate_hz, self.n_channels):
            self.changes_format = True
            samples = samples[np.arange(self.n_channels) % len(samples)]
        with np.errstate(invalid="ignore", over="ignore"):
            if not np.isfinite(np.vecdot(samples, samples)).all():
                samples = np.nan_to_num(samples, posinf=0, neginf=0).clip(-1e6, 1e6)
        some = samples[:, :: 1 + samples.shape[1] // 1021]
        while self.bit_depth < _BIT_DEPTHS[-1] and np.modf(some * 2.0 ** (self.bit_depth - 1))[0].any():
            self.bit_depth = _BIT_DEPTHS[_BIT_DEPTHS.index(self.bit_depth) + 1]
        if len(self._values) <= _EIGHT_BIT_VALUES:
            self._values = np.union1d(self._values, some)
            self._n_values_seen += int(np.count_nonzero(some))
        if self.rate_hz < self.own_rate_hz:
            self._add_to_spectrum(samples)
        return Block(samples, block.sample_rate_hz)

    def _add_to_spectrum(self, samples: Floats) -> None:
        length = 2 * len(self._power_sum)
        n_frames = samples.shape[1] // length
        frames = samples[:, : n_frames * length].reshape(self.n_channels, n_frames, length)
        # A short sound needs all of its frames, but for those with its abrupt ends.
        frames = frames[:, 1 : -1 : min(1 + n_frames // 8, _SPECTRUM_EVERY_FRAMES)]
        power = np.square(np.abs(transform(frames)))
        self._power_sum += power.sum(axis=(0, 1))
        top = power[:, :, round(0.55 * length * self.rate_hz / self.own_rate_hz) :].sum(axis=(0, 2), dtype=float)
        self._top_sums += len(top), top.sum(), top @ top
        self._n_frames += frames.shape[0] * frames.shape[1]

    def _resampled(self, blocks: Iterable[Block]) -> Iterator[Floats]:
        for rate_hz, run in groupby(blocks, key=attrgetter("sample_rate_hz")):
            if rate_hz == self.rate_hz:
                yield from (block.samples for block in run)
                continue
            resampler = soxr.ResampleStream(rate_hz, self.rate_hz, self.n_channels, quality="HQ")
            yield from (resampler.resample_chunk(np.column_stack(list(block.samples))).T for block in run)
            yield resampler.resample_chunk(np.empty((0, self.n_channels), np.float32), last=True).T


def transform(frames: Floats) -> NDArray[np.complex64]:
    """Return Hann-windowed spectra without the top bin, scaled so that their power sums to a frame's mean square."""
    return np.fft.rfft(frames * _window(frames.shape[-1]), norm="forward").astype(np.complex64, copy=False)[..., :-1]


@cache
def _window(length: int) -> Floats:
    return np.asarray(np.hanning(length + 1)[:-1] * math.sqrt(16 / 3), np.float32)
