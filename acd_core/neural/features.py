"""What the built-in engine stores of a recording: a descriptor every half second, and a sketch."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from acd_core.audio import Floats
from acd_core.engine import Descriptor
from acd_core.neural import sketch
from acd_core.neural.chunks import Chunk, Chunker
from acd_core.neural.sketch import Sketch

# A query is described at every hop, so a library needs only every second one.
STORED_HOPS = 2
# A recording is analysed about 98 s at a time. Longer chunks take more memory, and shorter ones repeat more context.
_CHUNK_FRAMES = 3072
# Descriptors are multiplied by this and stored in 8 bits. That clips components beyond 0.64, which is five standard
# deviations for a random unit vector of 64 dimensions.
INT8_SCALE = 200


@dataclass(frozen=True)
class Features:
    """What is stored of one recording."""

    # There is one row for each window of STORED_HOPS hops. The row of a silent window is all zeros.
    descriptors: NDArray[np.int8]
    sketch: Sketch

    @classmethod
    def unpack(cls, descriptors: bytes, packed_sketch: bytes, n_dimensions: int) -> Features:
        return cls(np.frombuffer(descriptors, np.int8).reshape(-1, n_dimensions), Sketch.unpack(packed_sketch))


def to_vectors(descriptors: NDArray[np.generic]) -> Floats:
    """Turn stored 8-bit descriptors back into vectors of about unit length."""
    return descriptors.astype(np.float32) * np.float32(1 / INT8_SCALE)


def describe(descriptor: Descriptor, power: Floats, views: Sequence[int] = (0,)) -> Floats:
    """Return each view's vector for each hop of `power`, or zeros where there is only silence within two hops."""
    hop = descriptor.hop_frames
    heard = np.convolve(sketch.audible(power), np.ones(4 * hop + 1))[2 * hop :: hop] > 0
    vectors = descriptor.describe(power, views)
    silenced: Floats = vectors * heard[: vectors.shape[1], None]
    return silenced


def extract(descriptor: Descriptor, spectrogram: Iterable[Floats]) -> tuple[bytes, bytes]:
    """Return a recording's packed descriptors and sketch, holding little of its spectrogram at a time."""
    chunker = Chunker(_CHUNK_FRAMES, descriptor.context_frames)

    def chunks() -> Iterator[Chunk]:
        for power in spectrogram:
            yield from chunker.feed(power)
        yield chunker.flush()

    descriptors, rows = [], []
    for chunk in chunks():
        vectors = chunk.own(describe(descriptor, chunk.frames)[0], descriptor.hop_frames)[::STORED_HOPS]
        descriptors.append(np.rint(vectors * INT8_SCALE).clip(-127, 127).astype(np.int8).tobytes())
        contrast = sketch.unsquashed_contrast(chunk.frames, sketch.ROW_FRAMES)
        rows.append(sketch.pack(chunk.own(contrast, sketch.ROW_FRAMES)))
    return b"".join(descriptors), b"".join(rows)
