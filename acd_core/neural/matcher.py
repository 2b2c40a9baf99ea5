"""Walks through a query of any length, a few seconds at a time, whether it is audio or already stored."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from acd_core.audio import Floats, Sound
from acd_core.engine import Alignment, Descriptor
from acd_core.neural import sketch
from acd_core.neural.calibration import Calibration
from acd_core.neural.chunks import Chunk, Chunker
from acd_core.neural.features import Features, to_vectors
from acd_core.neural.follower import CHUNK_FRAMES, MAX_VERIFIED, Follower
from acd_core.neural.frontend import FrontEnd
from acd_core.neural.retrieve import PROBES, Probe, Questions, References, ask
from acd_core.neural.sketch import ROW_FRAMES, Sketch
from acd_core.neural.track import Run

# How many unlikely places to verify in a chunk that a close copy already explains, or in a stored recording.
QUICK_LONG_SHOTS = 3


class AudioMatcher:
    """The same audio gives the same alignments, however it is cut into sounds."""

    def __init__(self, descriptor: Descriptor, references: References) -> None:
        self._descriptor = descriptor
        self._front_end = FrontEnd()
        self._chunker = Chunker(CHUNK_FRAMES, descriptor.context_frames)
        self._follower = Follower(references, Calibration(**descriptor.calibration))

    def feed(self, sound: Sound) -> list[Alignment]:
        return self._alignments(self._front_end.feed(sound.narrowband), final=False)

    def flush(self) -> list[Alignment]:
        return self._alignments(self._front_end.flush(), final=True)

    def runs(self, power: Floats) -> list[Run]:
        """Match a whole spectrogram, and return its runs unscored."""
        chunks = self._search(power, final=True)
        return [run for last in chunks for runs in self._follower.collect(last=last) for run in runs]

    def _alignments(self, power: Floats, *, final: bool) -> list[Alignment]:
        return [found for last in self._search(power, final=final) for found in self._follower.alignments(last=last)]

    def _search(self, power: Floats, *, final: bool) -> Iterator[bool]:
        """Search each chunk that `power` completes, then yield whether it was the query's last."""
        for chunk in self._chunker.feed(power):
            self._search_chunk(chunk, last=False)
            yield False
        if final:
            self._search_chunk(self._chunker.flush(), last=True)
            yield True

    def _search_chunk(self, chunk: Chunk, *, last: bool) -> None:
        explained = self._follower.hear(chunk.start, sketch.contrast(chunk.frames)[chunk.n_lead :], last=last)
        asked = [ask(self._descriptor, chunk, probe) for probe in (PROBES[:1] if explained else PROBES)]
        self._follower.search(
            asked, chunk.start, chunk.stop, QUICK_LONG_SHOTS if explained else MAX_VERIFIED, last=last
        )


def match_features(descriptor: Descriptor, references: References, query: Features) -> list[Alignment]:
    """Match a stored recording, with its sketch standing in for the contrast."""
    follower = Follower(references, Calibration(**descriptor.calibration))
    n_frames = len(query.sketch) * ROW_FRAMES
    window_frames = np.flatnonzero(query.descriptors.any(axis=1)) * references.window_frames
    alignments = []
    for start in range(0, n_frames, CHUNK_FRAMES):
        stop = min(start + CHUNK_FRAMES, n_frames)
        last = stop == n_frames
        follower.hear(start, _frames(query.sketch, start, min(stop + descriptor.context_frames, n_frames)), last=last)
        frames = window_frames[slice(*np.searchsorted(window_frames, [start, stop]))]
        vectors = to_vectors(query.descriptors[frames // references.window_frames])
        follower.search([Questions(vectors, frames.astype(float), Probe())], start, stop, QUICK_LONG_SHOTS, last=last)
        alignments += follower.alignments(last=last)
    return alignments


def _frames(stored: Sketch, start: int, stop: int) -> Floats:
    """Fill in the frames between a sketch's rows."""
    rows = stored.rows(start // ROW_FRAMES, stop // ROW_FRAMES + 1)
    frames = np.repeat(rows[:-1], ROW_FRAMES, axis=0)
    frames[1::ROW_FRAMES] = (rows[:-1] + rows[1:]) / 2
    return frames
