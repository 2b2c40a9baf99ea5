"""Gathers the small frames that FFmpeg decodes into blocks of samples."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any

import av
import numpy as np
from av.audio.frame import AudioFrame, format_dtypes
from numpy.typing import NDArray

from acd_core.audio import BLOCK_SAMPLES, Block, Floats, check_limits, to_floats

# Frames pass through FFmpeg's FIFO in runs of this length, because converting each one to an array costs as much as
# decoding it. It is set by hand, so that a run stays in the processor's cache while it is copied in and out.
_RUN_SAMPLES = 1 << 15
# PyAV's table lacks 64-bit integers.
_DTYPES = format_dtypes | {"s64": "i8", "s64p": "i8"}


def _private_memory(shape: tuple[int, int]) -> Floats:
    return np.empty(shape, np.float32)


# This makes the array for a block of a given shape. A decoder process sets it, so that each block is written straight
# into the memory that the process shares with its caller.
block_memory: ContextVar[Callable[[tuple[int, int]], Floats]] = ContextVar("block_memory", default=_private_memory)


def to_blocks(frames: Iterator[AudioFrame], block_s: float | None = None) -> Iterator[Block]:
    """Yield blocks of exactly `block_s`, or by default of BLOCK_SAMPLES.

    A block is shorter at the end, and where the rate, the sample format or the channels change.
    """
    gatherer = None
    for frame in frames:
        # The FIFO would refuse a frame whose timestamp does not follow from the frame before.
        frame.pts = None
        gatherer = gatherer or _Gatherer(frame, block_s)
        try:
            gatherer.fifo.write(frame)
        except ValueError:
            # The rate, the sample format or the channels have changed, and a FIFO holds only one kind.
            yield from gatherer.flush()
            gatherer = _Gatherer(frame, block_s)
            gatherer.fifo.write(frame)
        while gatherer.fifo.samples >= gatherer.next_run_samples:
            yield from gatherer.read_run()
    if gatherer:
        yield from gatherer.flush()


class _Gatherer:
    """Fills blocks from a FIFO of frames that all have one rate, sample format and number of channels.

    It lets go of each block's array as early as it can, so that the next can take the same memory.
    """

    next_run_samples: int

    def __init__(self, like: AudioFrame, block_s: float | None) -> None:
        self.fifo = av.AudioFifo()
        self._rate_hz = like.sample_rate
        # A damaged header could otherwise ask for a block that no memory holds.
        check_limits(self._rate_hz, like.layout.nb_channels)
        self._shape = (like.layout.nb_channels, math.ceil(block_s * self._rate_hz) if block_s else BLOCK_SAMPLES)
        self._dtype = np.dtype(_DTYPES[like.format.name])
        self._start_block()

    def read_run(self) -> Iterator[Block]:
        """Move `next_run_samples` from the FIFO to the block, and yield the block if that has filled it."""
        self._move(self.next_run_samples)
        self.next_run_samples = min(_RUN_SAMPLES, self._shape[1] - self._n_filled)
        if not self.next_run_samples:
            yield Block(self._samples, self._rate_hz)
            del self._samples
            self._start_block()

    def flush(self) -> Iterator[Block]:
        """Yield whatever is left, as a short block."""
        self._move(self.fifo.samples)
        samples = self._samples[:, : self._n_filled].copy()
        del self._samples
        if self._n_filled:
            yield Block(samples, self._rate_hz)

    def _start_block(self) -> None:
        self._samples: Floats = block_memory.get()(self._shape)
        self._n_filled = 0
        self.next_run_samples = min(_RUN_SAMPLES, self._shape[1])

    def _move(self, n_samples: int) -> None:
        if (frame := self.fifo.read(n_samples)) is None:
            return
        planes = frame.planes
        # A plane holds either one channel, or all of them interleaved.
        n_interleaved = len(self._samples) // len(planes)
        for number, plane in enumerate(planes):
            samples: NDArray[Any] = np.ndarray((n_samples, n_interleaved), self._dtype, plane)
            rows = self._samples[number : number + n_interleaved, self._n_filled : self._n_filled + n_samples]
            to_floats(samples.T, out=rows)
        self._n_filled += n_samples
