"""Audio on its way in: the blocks that decoders yield and engines are fed."""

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

Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]
Integers = NDArray[np.int64]

BLOCK_SAMPLES = 1 << 18
NARROWBAND_HZ = 8000
# Audio under this level, relative to full scale, counts as silence.
SILENCE_DB = -75.0
MIN_RATE_HZ, MAX_RATE_HZ = 1000, 1_536_000
MAX_CHANNELS = 64
# Of a file or a clip. A stream may go on for ever.
MAX_HOURS = 168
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
        """The mean of the channels, free of NaN and infinity."""
        n_channels = len(self.samples)
        with np.errstate(invalid="ignore", over="ignore"):
            weights = np.full(n_channels, 1 / n_channels, np.float32)
            mono: Floats = weights @ self.samples if n_channels > 1 else self.samples[0]
            energy = mono @ mono
            if not np.isfinite(energy):
                clean = np.nan_to_num(self.samples, posinf=0, neginf=0).clip(-1e6, 1e6)
                return Block(clean, self.sample_rate_hz).mono
        # Channels wired in opposite polarity cancel, and one of them is then the whole sound.
        first: Floats = self.samples[0]
        return first if energy < 1e-3 * (first @ first) else mono


class Coded(Protocol):
    """A file's audio as it is stored, without tags, covers or video. It lets a tag edit pass without analysis."""

    @property
    def header_hash(self) -> bytes:
        """Known at once, and different for most recordings."""

    @property
    def size_bytes(self) -> int:
        """Known once the blocks are read."""

    def hash(self) -> bytes:
        """Equal only for audio that decodes alike. Called in place of reading the blocks, it skips the decoding."""


@dataclass(frozen=True)
class Audio:
    """One recording, to be read once. The rate and channel count may change between blocks."""

    blocks: Iterator[Block]
    codec: str = "pcm"
    lossless: bool = True
    coded: Coded | None = None
    # Says whether some of the audio was lost, once the blocks are read.
    damaged: Callable[[], bool] = lambda: False
    # Reads what the file holds beside this audio. It decodes nothing, and may be called before or after the blocks.
    extras: Callable[[], Extras] = Extras


@runtime_checkable
class Readable(Protocol):
    """Bytes that may still be arriving. `read` returns what is there, waits if nothing is, and ends with none."""

    def read(self, size: int, /) -> bytes: ...


@dataclass(frozen=True)
class Raw:
    """Describes interleaved samples that have no header. The encoding has ffmpeg's name for it."""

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


def to_floats(samples: NDArray[Any]) -> Floats:
    """Return contiguous floats, with an integer type's full range scaled to -1 to 1."""
    floats = np.ascontiguousarray(samples, np.float32)
    if samples.dtype.kind != "f":
        floats *= 2.0 ** (1 - 8 * samples.itemsize)
    if samples.dtype.kind == "u":
        floats -= 1
    return floats


def split(samples: Floats, sample_rate_hz: int) -> Iterator[Block]:
    """Cut (n_channels, n_samples) into blocks, so that long arrays are worked on in small parts."""
    for start in range(0, samples.shape[1], BLOCK_SAMPLES):
        yield Block(samples[:, start : start + BLOCK_SAMPLES], sample_rate_hz)


def join(blocks: Iterable[Block]) -> Iterator[Block]:
    """Make one block of each run that has the same rate and channels. Empty ones are dropped."""
    filled = (block for block in blocks if block.duration_s)
    for _, run in groupby(filled, key=lambda block: (block.sample_rate_hz, len(block.samples))):
        first, *rest = run
        yield Block(np.hstack([each.samples for each in (first, *rest)]), first.sample_rate_hz) if rest else first


@dataclass(frozen=True)
class Sound:
    """What an engine is fed: a block, and about the same stretch in mono at NARROWBAND_HZ.

    Each of the two is gapless from one Sound to the next, and either may be empty.
    """

    block: Block
    narrowband: Floats


def check_limits(rate_hz: int, n_channels: int, duration_s: float = 0.0) -> None:
    if not MIN_RATE_HZ <= rate_hz <= MAX_RATE_HZ:
        raise DecodeError(f"its sample rate of {rate_hz:,} Hz is outside {MIN_RATE_HZ:,} to {MAX_RATE_HZ:,}")
    if not 1 <= n_channels <= MAX_CHANNELS:
        raise DecodeError(f"it has {n_channels} channels, and the limit is {MAX_CHANNELS}")
    if duration_s > MAX_HOURS * 3600:
        raise DecodeError(f"it is longer than the limit of {MAX_HOURS} hours")


def listen(blocks: Iterable[Block], mono_hz: int = NARROWBAND_HZ, *, endless: bool = False) -> Iterator[Sound]:
    """Resample once for everything that needs it. Audio without a sample raises DecodeError."""
    empty, heard_s = True, 0.0
    for rate_hz, run in groupby(blocks, key=attrgetter("sample_rate_hz")):
        empty = False
        check_limits(rate_hz, 1)
        resampler = soxr.ResampleStream(rate_hz, mono_hz, 1, quality="MQ")
        for block in run:
            heard_s += 0 if endless else block.duration_s
            check_limits(rate_hz, len(block.samples), heard_s)
            yield Sound(block, resampler.resample_chunk(np.ascontiguousarray(block.mono)))
        nothing = Block(np.empty((1, 0), np.float32), rate_hz)
        yield Sound(nothing, resampler.resample_chunk(nothing.mono, last=True))
    if empty:
        raise DecodeError("it holds no audio")
