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
    """A guess at a change of tempo and pitch, which is undone before the query is described or scanned for."""

    tempo: float = 1.0
    pitch_bins: int = 0

    @property
    def is_far(self) -> bool:
        """Whether the probe looks for pitches that the verifier does not try unless it is told to."""
        return abs(self.pitch_bins) > HIGHER.pitch_bins


UNCHANGED = Probe()
# These probes are 3.5 semitones up and down. A shift in pitch usually comes with either the same change of tempo or
# none, so each probe supposes a tempo half way between the two.
HIGHER, LOWER = (Probe(2 ** (bins / BINS_PER_OCTAVE / 2), bins) for bins in (7, -7))
# These are about 9 semitones up and down. They lean towards a change of speed, which is the harder one to find.
FAR_HIGHER, FAR_LOWER = Probe(1.42, 19), Probe(0.7, -18)
# Where there is time, four probes take their place: each way, one for a change of speed and one for pitch alone.
FAR_EITHER_WAY = tuple(Probe(tempo, bins) for bins in (20, -19) for tempo in (2 ** (bins / BINS_PER_OCTAVE), 1))
# The probes near the original pitch reach half the tempo, but not quite twice the tempo.
FAR_FASTER = Probe(tempo=1.75)
# A scan tolerates so little that it needs a probe for every bin. These cover changes of speed of up to 3 semitones,
# which is how a sample is usually fitted to other music.
OTHER_SPEEDS = tuple(Probe(2 ** (bins / BINS_PER_OCTAVE), bins) for bins in range(-6, 7) if bins)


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
