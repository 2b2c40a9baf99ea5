"""The types in which audio passes from decoders to engines.

A decoder returns an `Audio`, which yields `Block`s at the file's own rate. `listen` turns each block into a `Sound`,
which also holds the audio in mono at a low rate, and engines are fed with those.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from operator import attrgetter
from typing import Any, Protocol, runtime_checkable

import numpy as np
import soxr
from numpy.typing import NDArray

from acd_core.errors import DecodeError, UsageError
from acd_core.extras import Extras

type Floats = NDArray[np.float32]
type Doubles = NDArray[np.float64]
type Integers = NDArray[np.int64]

# The usual length of a block, which is about 6 s at 44.1 kHz. It is set by hand: shorter blocks spend more time in
# Python for each second of audio, and longer ones take more memory.
BLOCK_SAMPLES = 1 << 18
# The rate at which engines listen. It is the telephone's, and holds the band under 4 kHz, which even poor copies keep.
NARROWBAND_HZ = 8000
# Audio under this level, relative to full scale, counts as silence. It is set by hand, above the dither of 16-bit
# audio (about -96 dB) and under the quiet passages of music.
SILENCE_DB = -75.0

# These limits are set by hand, well beyond real recordings. They keep a damaged header from using up memory or time.
MIN_RATE_HZ = 1000
MAX_RATE_HZ = 1_536_000
MAX_CHANNELS = 64
# This one applies to a file or a clip. A stream may go on for ever.
MAX_HOURS = 168

# If a block's energy overflows, its samples are clipped to this, which is 120 dB over full scale.
_MAX_SAMPLE = 1e6
# Channels are taken to cancel when their mean has less than this share of the first channel's energy. It is set by
# hand at -30 dB, far under the -3 dB of two unrelated channels.
_CANCELLED_ENERGY_SHARE = 1e-3

_WIDE_ENCODINGS = ("s16", "s24", "s32", "u16", "u24", "u32", "f32", "f64")
RAW_ENCODINGS = (*(name + order for name in _WIDE_ENCODINGS for order in ("le", "be")), "s8", "u8", "alaw", "mulaw")


@dataclass(frozen=True)
class Block:
    """Consecutive samples, shaped (n_channels, n_samples), with full scale at 1."""

    samples: Floats
    sample_rate_hz: int

    @property
    def duration_s(self) -> float:
        return float(self.samples.shape[1] / self.sample_rate_hz)

    @cached_property
    def mono(self) -> Floats:
        """The mean of the channels, shaped (n_samples,) and free of NaN and infinity."""
        n_channels = len(self.samples)
        with np.errstate(invalid="ignore", over="ignore"):
            weights = np.full(n_channels, 1 / n_channels, np.float32)
            mono: Floats = weights @ self.samples if n_channels > 1 else self.samples[0]
            energy = mono @ mono
            if not np.isfinite(energy):
                clean = np.nan_to_num(self.samples, posinf=0, neginf=0).clip(-_MAX_SAMPLE, _MAX_SAMPLE)
                return Block(clean, self.sample_rate_hz).mono
        # Channels that were wired in opposite polarity cancel in the mean. Either one then holds the whole sound.
        first: Floats = self.samples[0]
        return first if energy < _CANCELLED_ENERGY_SHARE * (first @ first) else mono


class Coded(Protocol):
    """Identifies a file's audio as it is stored, still encoded, and without its tags, covers or video.

    With it, a library can see that only the tags of a file have changed, and need not analyse the file again.
    """

    @property
    def header_hash(self) -> bytes:
        """A hash that is known as soon as the file is open, and that differs between most recordings."""

    @property
    def size_bytes(self) -> int:
        """The size of the encoded audio. It is known once the blocks have been read."""

    def hash(self) -> bytes:
        """Return a hash that is equal only for audio that decodes to the same samples.

        It may be called after reading the blocks, or instead of reading them, which saves decoding the file.
        """


@dataclass(frozen=True)
class Audio:
    """One open recording, whose blocks can be read once. The rate and the channels may change between blocks."""

    blocks: Iterator[Block]
    codec: str = "pcm"
    lossless: bool = True
    coded: Coded | None = None
    # Once the blocks have been read, this says whether some of the audio was lost.
    damaged: Callable[[], bool] = lambda: False
    # This reads the file's tags, chapters and other streams. It decodes nothing, and may be called at any time.
    extras: Callable[[], Extras] = Extras
    # How long after the start of its file, and so of any video, the audio starts.
    lateness_s: float = 0.0


@runtime_checkable
class Readable(Protocol):
    """A source of bytes that may still be arriving, such as a pipe."""

    def read(self, size: int, /) -> bytes:
        """Return up to `size` bytes, and wait only if none have arrived. An empty result marks the end."""


@dataclass(frozen=True)
class Raw:
    """Describes interleaved samples that have no header. `encoding` is ffmpeg's name, such as "s16le"."""

    encoding: str
    rate_hz: int
    n_channels: int

    def __post_init__(self) -> None:
        if self.encoding not in RAW_ENCODINGS:
            raise UsageError(f"raw audio is one of {', '.join(RAW_ENCODINGS)}; not {self.encoding!r}")
        if not MIN_RATE_HZ <= self.rate_hz <= MAX_RATE_HZ:
            raise UsageError(f"the rate must be {MIN_RATE_HZ:,} to {MAX_RATE_HZ:,} Hz, not {self.rate_hz}")
        if not 1 <= self.n_channels <= MAX_CHANNELS:
            raise UsageError(f"there must be 1 to {MAX_CHANNELS} channels, not {self.n_channels}")


def to_floats(samples: NDArray[Any], *, out: Floats | None = None) -> Floats:
    """Return the samples as contiguous float32, or in `out`. The full range of an integer type becomes -1 to 1."""
    if samples.dtype == "<i2" and samples.shape[:-1] == (2,) and samples.flags.f_contiguous:
        return _stereo_to_floats(samples, np.empty(samples.shape, np.float32) if out is None else out)
    if out is None:
        floats = np.ascontiguousarray(samples, np.float32)
    else:
        floats = out
        floats[...] = samples
    if samples.dtype.kind != "f":
        floats *= 2.0 ** (1 - 8 * samples.itemsize)
    if samples.dtype.kind == "u":
        floats -= 1
    return floats


def _stereo_to_floats(interleaved: NDArray[np.int16], out: Floats) -> Floats:
    # numpy converts every second sample slowly, so each pair is read as 32 bits, and the other channel is masked out.
    # That is a third quicker, and saves about 1% of the time to index a CD rip.
    pairs = interleaved.T.view("<i4")[:, 0]
    out[0] = pairs << 16
    out[1] = pairs & -(1 << 16)
    out *= 2.0**-31
    return out


def split(samples: Floats, sample_rate_hz: int) -> Iterator[Block]:
    """Cut an array shaped (n_channels, n_samples) into blocks, so that long audio is worked on in small parts."""
    for start in range(0, samples.shape[1], BLOCK_SAMPLES):
        yield Block(samples[:, start : start + BLOCK_SAMPLES], sample_rate_hz)


def join(blocks: Iterable[Block]) -> Iterator[Block]:
    """Join consecutive blocks that have the same rate and number of channels. Empty blocks are dropped."""
    filled = (block for block in blocks if block.duration_s)
    for _, run in groupby(filled, key=lambda block: (block.sample_rate_hz, len(block.samples))):
        first, *rest = run
        if rest:
            yield Block(np.hstack([block.samples for block in (first, *rest)]), first.sample_rate_hz)
        else:
            yield first


@dataclass(frozen=True)
class Sound:
    """What an engine is fed: a block, and about the same stretch of audio in mono at NARROWBAND_HZ.

    The resampler holds a few samples back, so the two do not line up exactly. Each continues without a gap from one
    Sound to the next, and either may be empty.
    """

    block: Block
    narrowband: Floats


def check_limits(rate_hz: int, n_channels: int, duration_s: float = 0.0) -> None:
    """Raise DecodeError if the rate, the number of channels or the length is beyond what acd accepts."""
    if not MIN_RATE_HZ <= rate_hz <= MAX_RATE_HZ:
        raise DecodeError(f"its sample rate of {rate_hz:,} Hz is outside {MIN_RATE_HZ:,} to {MAX_RATE_HZ:,}")
    if not 1 <= n_channels <= MAX_CHANNELS:
        raise DecodeError(f"it has {n_channels} channels, and the limit is {MAX_CHANNELS}")
    if duration_s > MAX_HOURS * 3600:
        raise DecodeError(f"it is longer than the limit of {MAX_HOURS} hours")


def listen(blocks: Iterable[Block], mono_hz: int = NARROWBAND_HZ, *, endless: bool = False) -> Iterator[Sound]:
    """Pair each block with its audio in mono at `mono_hz`, so that all who need that share one resampling.

    Audio that is empty or beyond the limits raises DecodeError. An `endless` stream has no limit on its length.
    """
    is_empty = True
    heard_s = 0.0
    for rate_hz, run in groupby(blocks, key=attrgetter("sample_rate_hz")):
        is_empty = False
        check_limits(rate_hz, 1)
        resampler = soxr.ResampleStream(rate_hz, mono_hz, 1, quality="MQ")
        for block in run:
            if not endless:
                heard_s += block.duration_s
            check_limits(rate_hz, len(block.samples), heard_s)
            yield Sound(block, resampler.resample_chunk(np.ascontiguousarray(block.mono)))
        # The samples that the resampler has held back come out with an empty block.
        empty_block = Block(np.empty((1, 0), np.float32), rate_hz)
        yield Sound(empty_block, resampler.resample_chunk(empty_block.mono, last=True))
    if is_empty:
        raise DecodeError("it holds no audio")
