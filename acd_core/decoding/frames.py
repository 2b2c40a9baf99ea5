"""Gathers the small frames that FFmpeg decodes into blocks of samples."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import av
import numpy as np
from av.audio.frame import AudioFrame
from numpy.typing import NDArray

from acd_core.audio import BLOCK_SAMPLES, Block, to_floats


def to_blocks(frames: Iterator[AudioFrame], block_s: float | None = None) -> Iterator[Block]:
    """Yield blocks of exactly `block_s`, or by default of whole frames that add up to at least BLOCK_SAMPLES.

    A block is shorter at the end, and where the rate, the sample format or the channels change. Frames are gathered
    first because converting each one to an array costs as much as decoding it.
    """
    fifo = av.AudioFifo()
    block_samples = 0
    for frame in frames:
        # The FIFO would refuse a frame whose timestamp does not follow from the frame before.
        frame.pts = None
        try:
            fifo.write(frame)
        except ValueError:
            # The rate, the sample format or the channels have changed, and a FIFO holds only one kind.
            yield from _read_block(fifo)
            fifo = av.AudioFifo()
            block_samples = 0
            fifo.write(frame)
        if not block_samples:
            block_samples = math.ceil(block_s * frame.sample_rate) if block_s else BLOCK_SAMPLES
        while fifo.samples >= block_samples:
            yield from _read_block(fifo, block_samples if block_s else 0)
    yield from _read_block(fifo)


def _read_block(fifo: av.AudioFifo, n_samples: int = 0) -> Iterator[Block]:
    """Yield the next `n_samples`, or by default all that there are, as one block. An empty FIFO yields nothing."""
    frame = fifo.read(n_samples)
    if frame is None:
        return
    samples: NDArray[Any]
    if frame.format.name.startswith("s64"):
        # PyAV's `to_ndarray` does not support 64-bit integers.
        n_values = frame.samples * frame.layout.nb_channels // len(frame.planes)
        samples = np.stack([np.frombuffer(bytes(plane), np.int64, n_values) for plane in frame.planes])
    else:
        samples = frame.to_ndarray()
    if not frame.format.is_planar:
        samples = samples.reshape(frame.samples, -1).T
    yield Block(to_floats(samples), frame.sample_rate)
