"""Walks through a query of any length, a few seconds at a time, whether it is audio or already stored."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import pairwise

import numpy as np

from acd_core.audio import Floats, Sound
from acd_core.engine import Alignment, Descriptor
from acd_core.neural import sketch
from acd_core.neural.calibration import Calibration
from acd_core.neural.chunks import Chunk
from acd_core.neural.features import Features, to_vectors
from acd_core.neural.follower import CHUNK_FRAMES, MAX_VERIFIED, Follower
from acd_core.neural.frontend import N_BINS, FrontEnd
from acd_core.neural.retrieve import PROBES, Probe, Questions, References, ask
from acd_core.neural.sketch import ROW_FRAMES, Sketch
from acd_core.neural.track import Run

# How many unlikely places to verify in a chunk that a close copy already explains, or in a stored recording.
QUICK_LONG_SHOTS = 3
# A clip up to this long is searched in one piece.
FIRST_STOP_FRAMES = 176
# A short window lets the first moments of a copy stand out, and two fit between thorough searches.
GLANCE_FRAMES, GLANCE_EVERY_FRAMES, GLANCE_LONG_SHOTS = 64, 43, 2


class AudioMatcher:
    """Searches each chunk as it is completed, and glances at the latest audio in between, to be early in a stream.

    The same audio gives the same alignments, however it is cut into sounds.
    """

    def __init__(self, descriptor: Descriptor, references: Callable[[], References]) -> None:
        self._descriptor, self._references = descriptor, references
        self._front_end = FrontEnd()
        self._follower = Follower(references(), Calibration(**descriptor.calibration))
        # The latest power, which begins at frame `_first`.
        self._power, self._first = np.empty((0, N_BINS), np.float32), 0
        self._next_stop, self._searched_stop = FIRST_STOP_FRAMES, 0

    def feed(self, sound: Sound) -> list[Alignment]:
        return self._alignments(self._front_end.feed(sound.narrowband), final=False)

    def flush(self) -> list[Alignment]:
        return self._alignments(self._front_end.flush(), final=True)

    def ongoing(self) -> list[Alignment]:
        return self._follower.ongoing()

    def runs(self, power: Floats) -> list[Run]:
        """Match a whole spectrogram, and return its runs unscored."""
        steps = self._steps(power, final=True)
        return [run for last in steps for scored in self._follower.collect(last=last) for run, _ in scored]

    def _alignments(self, power: Floats, *, final: bool) -> list[Alignment]:
        return [found for last in self._steps(power, final=final) for found in self._follower.alignments(last=last)]

    def _steps(self, power: Floats, *, final: bool) -> Iterator[bool]:
        """Take each step that `power` completes, then yield whether it was the query's last."""
        self._power = np.concatenate([self._power, power])
        while self._next_stop <= self._first + len(self._power):
            self._search(self._next_stop, last=False)
            self._next_stop = min(self._next_stop + GLANCE_EVERY_FRAMES, self._searched_stop + CHUNK_FRAMES)
            yield False
        if final:
            self._search(self._first + len(self._power), last=True)
            yield True

    def _search(self, stop: int, *, last: bool) -> None:
        thorough = last or stop >= self._searched_stop + CHUNK_FRAMES
        start = max(0, min(stop - CHUNK_FRAMES, self._searched_stop) if thorough else stop - GLANCE_FRAMES)
        first = max(0, start - self._descriptor.context_frames)
        chunk = Chunk(self._power[first - self._first : stop - self._first], start, stop, start - first)
        if thorough:
            self._power, self._first, self._searched_stop = self._power[first - self._first :], first, stop
        self._follower.references = self._references()
        explained = self._follower.hear(start, sketch.contrast(chunk.frames)[chunk.n_lead :], last=last)
        n_long_shots = GLANCE_LONG_SHOTS if not thorough else QUICK_LONG_SHOTS if explained else MAX_VERIFIED
        asked = [
            ask(self._descriptor, chunk, probe) for probe in (PROBES if thorough and not explained else PROBES[:1])
        ]
        self._follower.search(asked, start, stop, n_long_shots, last=last)


def match_features(descriptor: Descriptor, references: References, query: Features) -> list[Alignment]:
    """Match a stored recording, with its sketch standing in for the contrast."""
    follower = Follower(references, Calibration(**descriptor.calibration))
    n_frames = len(query.sketch) * ROW_FRAMES
    window_frames = np.flatnonzero(query.descriptors.any(axis=1)) * references.window_frames
    alignments = []
    # A short tail goes with the chunk before it.
    for start, stop in pairwise(
        [*range(0, max(n_frames - CHUNK_FRAMES // 3, min(n_frames, 1)), CHUNK_FRAMES), n_frames]
    ):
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
