"""Close comparison: reads one side's samples by position, and measures what does not need the other side."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain, groupby
from operator import attrgetter

import numpy as np
import soxr

from acd_core.audio import Block, Doubles, Floats, check_limits
from acd_core.comparing.frames import frame_samples, frame_spectra, is_steady
from acd_core.errors import DecodeError

# The last depth stands for floating point.
_BIT_DEPTHS = (8, 12, 16, 20, 24, 32)
_EIGHT_BIT_VALUES = 256
# For speed, the bit depth is judged on about this many samples of a decoded block, and the spectrum on as few as one
# frame in this many.
_SAMPLES_CHECKED = 1021
_SPECTRUM_EVERY_FRAMES = 16
# Audio once had eight bits if its few values each occur this often, and lie this many steps apart, on average. Set by
# hand: the first excludes very short files, and the second very quiet ones, which also have few values.
_MIN_VALUE_REPEATS = 4
_MIN_VALUE_SPACING = 4
# What lies above this share of the lower sample rate is clear of the resampler's filter, which ends at 0.5.
_TOP_FROM_SHARE = 0.55
# A damaged file's huge samples are clipped to this, so that their squares stay finite.
_MAX_SAMPLE = 1e6


class SampleReader:
    """Gives one file's samples at `rate_hz`. It holds only those not yet released, so memory use stays flat."""

    def __init__(self, blocks: Iterable[Block]) -> None:
        """Raise DecodeError if there is no audio, or if its format is out of bounds."""
        filled = (block for block in blocks if block.duration_s)
        first = next(filled, None)
        if first is None:
            raise DecodeError("it holds no audio")
        self.own_rate_hz = first.sample_rate_hz
        self.n_channels = len(first.samples)
        check_limits(self.own_rate_hz, self.n_channels)
        # The rate that `read` gives. It may be changed before the first read.
        self.rate_hz = self.own_rate_hz
        # The fewest bits that hold the samples read so far, whatever the file claims.
        self.bit_depth = _BIT_DEPTHS[0]
        # Whether the rate or the number of channels has changed on the way, as it can where two files were joined.
        self.changes_format = False
        # The length at `rate_hz`, which is known once a read has reached past the end.
        self.n_samples: int | None = None

        self._parts = self._resampled(map(self._cleaned_and_measured, chain([first], filled)))
        # Each part is held with the position of its first sample.
        self._held: deque[tuple[int, Floats]] = deque()
        self._n_read = 0
        # The distinct sample values are collected until there are more than eight bits can give.
        self._values = np.empty(0, np.float32)
        self._n_values_seen = 0
        self._spectrum_sum = np.zeros(frame_samples(self.own_rate_hz) // 2)
        self._n_spectra = 0
        # The arguments of `is_steady`, for the power that resampling removes from each frame.
        self._top_sums = np.zeros(3)

    def read(self, start: int, count: int) -> Floats:
        """Return samples shaped (n_channels, count), with silence before the file's start and after its end."""
        while self.n_samples is None and self._n_read < start + count:
            part = next(self._parts, None)
            if part is None:
                self.n_samples = self._n_read
            else:
                self._held.append((self._n_read, part))
                self._n_read += part.shape[1]
        samples = np.empty((self.n_channels, count), np.float32)
        samples[:, : max(0, -start)] = 0
        samples[:, max(0, self._n_read - start) :] = 0
        for position, part in self._held:
            first, stop = max(position, start), min(position + part.shape[1], start + count)
            if first < stop:
                samples[:, first - start : stop - start] = part[:, first - position : stop - position]
        return samples

    def release(self, position: int) -> None:
        """Free the samples before `position`. The caller must not read them again."""
        while self.n_samples is None and self._n_read < position:
            self._held.clear()
            self.read(self._n_read, 1)
        while self._held:
            start, part = self._held[0]
            if start + part.shape[1] > position:
                break
            self._held.popleft()

    def close(self) -> None:
        """Let go of the file, even if it was not read to its end.

        The generator of parts refers back to this reader. Without this, the samples and the decoder process would be
        held until the garbage collector next ran, which can be hundreds of comparisons later.
        """
        self._parts = iter(())

    def has_ended_by(self, position: int) -> bool:
        """Say whether the file is known to end at or before `position`."""
        return self.n_samples is not None and self.n_samples <= position

    @property
    def rounding_power(self) -> float:
        """The mean square error of rounding to the file's bit depth, which is a twelfth of the squared step."""
        return 4.0 ** (1 - self.bit_depth) / 12

    @property
    def rounding_density(self) -> float:
        """The rounding power for each hertz of the file's own band."""
        return self.rounding_power / (self.own_rate_hz / 2)

    @property
    def has_eight_bit_values(self) -> bool:
        """Whether the audio once had eight bits, though a change of level or µ-law has moved it off that grid."""
        n_values, step = len(self._values), 2.0 ** (1 - self.bit_depth)
        is_few = 0 < n_values <= min(_EIGHT_BIT_VALUES, self._n_values_seen / _MIN_VALUE_REPEATS)
        return is_few and float(np.ptp(self._values)) > _MIN_VALUE_SPACING * n_values * step

    def spectrum(self) -> tuple[Doubles, Doubles]:
        """Return frequencies up to half the file's own rate, and a channel's mean density at each.

        The densities are only measured if the file is being read at a lower rate than its own.
        """
        n_bins = len(self._spectrum_sum)
        bin_hz = self.own_rate_hz / 2 / n_bins
        return np.arange(n_bins, dtype=float) * bin_hz, self._spectrum_sum / max(self._n_spectra, 1) / bin_hz

    @property
    def has_steady_top(self) -> bool:
        """Whether the treble that resampling removes keeps one level, as noise does and music does not."""
        return is_steady(*self._top_sums)

    def _cleaned_and_measured(self, block: Block) -> Block:
        """Return a block with the file's first channel count and only finite samples."""
        samples = block.samples
        if block.sample_rate_hz != self.own_rate_hz or len(samples) != self.n_channels:
            self.changes_format = True
            samples = samples[np.arange(self.n_channels) % len(samples)]
        with np.errstate(invalid="ignore", over="ignore"):
            if not np.isfinite(np.vecdot(samples, samples)).all():
                samples = np.nan_to_num(samples, posinf=0, neginf=0).clip(-_MAX_SAMPLE, _MAX_SAMPLE)
        self._measure_bit_depth(samples[:, :: 1 + samples.shape[1] // _SAMPLES_CHECKED])
        if self.rate_hz < self.own_rate_hz:
            self._add_to_spectrum(samples)
        return Block(samples, block.sample_rate_hz)

    def _measure_bit_depth(self, samples: Floats) -> None:
        while self.bit_depth < _BIT_DEPTHS[-1] and np.modf(samples * 2.0 ** (self.bit_depth - 1))[0].any():
            self.bit_depth = _BIT_DEPTHS[_BIT_DEPTHS.index(self.bit_depth) + 1]
        if len(self._values) <= _EIGHT_BIT_VALUES:
            self._values = np.union1d(self._values, samples)
            self._n_values_seen += int(np.count_nonzero(samples))

    def _add_to_spectrum(self, samples: Floats) -> None:
        length = 2 * len(self._spectrum_sum)
        n_frames = samples.shape[1] // length
        frames = samples[:, : n_frames * length].reshape(self.n_channels, n_frames, length)
        # A short sound needs all of its frames, except the first and the last, which may hold its abrupt ends.
        frames = frames[:, 1 : -1 : min(1 + n_frames // 8, _SPECTRUM_EVERY_FRAMES)]
        power = np.square(np.abs(frame_spectra(frames)))
        self._spectrum_sum += power.sum(axis=(0, 1))
        self._n_spectra += frames.shape[0] * frames.shape[1]
        first_top_bin = round(_TOP_FROM_SHARE * length * self.rate_hz / self.own_rate_hz)
        top = power[:, :, first_top_bin:].sum(axis=(0, 2), dtype=float)
        self._top_sums += len(top), top.sum(), top @ top

    def _resampled(self, blocks: Iterable[Block]) -> Iterator[Floats]:
        for rate_hz, run in groupby(blocks, key=attrgetter("sample_rate_hz")):
            if rate_hz == self.rate_hz:
                yield from (block.samples for block in run)
                continue
            resampler = soxr.ResampleStream(rate_hz, self.rate_hz, self.n_channels, quality="HQ")
            for block in run:
                yield resampler.resample_chunk(np.column_stack(list(block.samples))).T
            yield resampler.resample_chunk(np.empty((0, self.n_channels), np.float32), last=True).T
