"""Describes a stretch of a query with vectors that can be looked up among the stored descriptors."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from acd_core.audio import Doubles, Floats
from acd_core.engine import Descriptor
from acd_core.neural.chunks import Chunk
from acd_core.neural.features import describe
from acd_core.neural.frontend import BINS_PER_OCTAVE, N_BINS


class Probe(NamedTuple):
    """A guess at a large change of tempo and pitch, which is undone before the query is described."""

    tempo: float = 1.0
    pitch_bins: int = 0


UNCHANGED = Probe()
# These probes are 3.5 semitones up and down. A shift in pitch usually comes with either the same change of tempo or
# none, so each probe supposes a tempo half way between the two.
HIGHER, LOWER = (Probe(2 ** (bins / BINS_PER_OCTAVE / 2), bins) for bins in (7, -7))


@dataclass(frozen=True)
class QueryVectors:
    """The descriptors of a stretch of the query for one probe and one view, and the frame that each is centred on."""

    vectors: Floats
    frames: Doubles
    probe: Probe = UNCHANGED
    view: int = 0

    def between(self, start: int, stop: int) -> QueryVectors:
        kept = slice(*np.searchsorted(self.frames, [start, stop]))
        return replace(self, vectors=self.vectors[kept], frames=self.frames[kept])


def describe_query(descriptor: Descriptor, chunk: Chunk, probe: Probe) -> list[QueryVectors]:
    """Undo the probe's change of tempo and pitch, and describe the chunk's moments that are not silent."""
    frames = np.arange(0, len(chunk.frames) - 0.999, 1 / probe.tempo)
    if probe == UNCHANGED:
        power, views = chunk.frames, range(descriptor.n_views)
    else:
        # Beyond either end, the frequency axis is mirrored. Taking the nearest frame is enough, because the network was
        # trained on spectrograms that were stretched this way.
        bins = np.abs(np.arange(N_BINS) + probe.pitch_bins)
        power = chunk.frames[np.rint(frames).astype(int)][:, np.minimum(bins, 2 * (N_BINS - 1) - bins)]
        # The first view is best for an unedited copy, which this probe cannot find. The last view is the most robust.
        views = range(descriptor.n_views - 1, descriptor.n_views)
    described = describe(descriptor, np.ascontiguousarray(power), views)
    centres = frames[:: descriptor.hop_frames] + chunk.start - chunk.n_lead
    kept = (centres >= chunk.start) & (centres < chunk.stop) & described[0].any(axis=1)
    return [
        QueryVectors(vectors[kept], centres[kept], probe, view) for view, vectors in zip(views, described, strict=True)
    ]
