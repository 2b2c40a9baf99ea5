"""Walks through a query of any length, a few seconds at a time, whether it is audio or already stored."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise

import numpy as np

from acd_core.audio import Floats, Sound
from acd_core.engine import Alignment, Descriptor
from acd_core.neural import sketch
from acd_core.neural.breadth import GLANCE, ONWARD, QUICK, SKIM, THOROUGH, Breadth
from acd_core.neural.calibration import Calibration
from acd_core.neural.chunks import Chunk
from acd_core.neural.features import Features, to_vectors
from acd_core.neural.follower import CHUNK_FRAMES, OVERLAP_FRAMES, Follower
from acd_core.neural.frontend import N_BINS, FrontEnd
from acd_core.neural.history import N_PLANES
from acd_core.neural.retrieve import Probe, Questions, References, ask
from acd_core.neural.sketch import ROW_FRAMES, Sketch
from acd_core.neural.track import Run
from acd_core.records import Effort

# These lengths were set by hand.
# The restorer is given this much context to each side. Frames further away hardly change its output.
RESTORER_CONTEXT_FRAMES = 16
# The first chunk is longer than the others, so that a clip of up to 5.6 s is searched in one piece.
FIRST_STOP_FRAMES = 176
# The first three chunks of a query, about 14 s, are searched more widely than the rest.
SHORT_FRAMES = FIRST_STOP_FRAMES + 2 * CHUNK_FRAMES
# A glance is a quick search of the last 2 s, which is short enough for the first moments of a copy to stand out. Two
# glances fit between one chunk and the next. More would announce a copy sooner, and take more time.
GLANCE_FRAMES = 64
GLANCE_EVERY_FRAMES = 43


class AudioMatcher:
    """Searches each chunk as it is completed, and glances at the latest audio in between to notice a copy early.

    The same audio gives the same alignments, however it is cut into sounds.
    """

    def __init__(
        self, descriptor: Descriptor, references: Callable[[], References], effort: Effort, *, glancing: bool = True
    ) -> None:
        self._descriptor, self._references, self._effort = descriptor, references, effort
        self._front_end, self._step_frames = FrontEnd(), GLANCE_EVERY_FRAMES if glancing else CHUNK_FRAMES
        self._follower = Follower(references(), Calibration(**descriptor.calibration), stored=False)
        # The part of the spectrogram that is still needed, which begins at frame `_first`.
        self._power, self._first = np.empty((0, N_BINS), np.float32), 0
        self._next_stop, self._searched_stop, self._heard_stop = FIRST_STOP_FRAMES, 0, 0

    def feed(self, sound: Sound) -> list[Alignment]:
        return self._alignments(self._front_end.feed(sound.narrowband), final=False)

    def flush(self) -> list[Alignment]:
        return self._alignments(self._front_end.flush(), final=True)

    def ongoing(self) -> list[Alignment]:
        return self._follower.ongoing()

    def runs(self, power: Floats) -> list[Run]:
        """Match a whole spectrogram, and return its runs unscored."""
        return _runs(self._follower, self._steps(power, final=True))

    def _alignments(self, power: Floats, *, final: bool) -> list[Alignment]:
        return [found for last in self._steps(power, final=final) for found in self._follower.alignments(last=last)]

    def _steps(self, power: Floats, *, final: bool) -> Iterator[bool]:
        """Run each search that `power` makes possible. After each, yield whether it was the query's last."""
        self._power = np.concatenate([self._power, power])
        while self._next_stop <= self._first + len(self._power):
            self._search(self._next_stop, last=False)
            self._next_stop = min(self._next_stop + self._step_frames, self._searched_stop + CHUNK_FRAMES)
            yield False
        if final:
            self._search(self._first + len(self._power), last=True)
            yield True

    def _search(self, stop: int, *, last: bool) -> None:
        thorough = last or stop >= self._searched_stop + CHUNK_FRAMES
        start = max(0, min(stop - CHUNK_FRAMES, self._searched_stop) if thorough else stop - GLANCE_FRAMES)
        self._follower.references = self._references()
        breadth = self._breadth(stop, explained=self._hear(stop, last=last)) if thorough else GLANCE
        # Half of the descriptor's context is enough here, since earlier frames hardly change its vectors.
        first = max(0, start - self._descriptor.context_frames // 2)
        chunk = Chunk(self._frames(first, stop), start, stop, start - first)
        asked = [questions for probe in breadth.probes for questions in ask(self._descriptor, chunk, probe)]
        if places := self._follower.propose(asked, breadth):
            if not thorough:
                self._hear(stop, last=last)
            self._follower.search(places, asked, start, stop, breadth, last=last)
        if thorough:
            self._power, self._first, self._searched_stop = self._power[first - self._first :], first, stop

    def _breadth(self, stop: int, *, explained: bool) -> Breadth:
        if explained and self._effort == Effort.NORMAL:
            return QUICK
        return (THOROUGH if stop <= SHORT_FRAMES else ONWARD)[self._effort]

    def _hear(self, stop: int, *, last: bool) -> bool:
        """Give the follower the planes up to `stop`, and say whether it is following a close copy.

        The end of the previous call's planes is computed again, because those frames then lacked their later context.
        """
        start = max(0, self._heard_stop - RESTORER_CONTEXT_FRAMES)
        first, self._heard_stop = max(0, start - RESTORER_CONTEXT_FRAMES), stop
        power = self._frames(first, stop)
        restored = self._descriptor.restore(power) * sketch.audible(power)[:, None]
        planes = np.concatenate([restored, sketch.contrast(power)[None]])
        return self._follower.hear(start, planes[:, start - first :], last=last)

    def _frames(self, start: int, stop: int) -> Floats:
        return self._power[start - self._first : stop - self._first]


def match_features(descriptor: Descriptor, references: References, query: Features) -> list[Alignment]:
    """Match a stored recording, from its features alone."""
    follower = Follower(references, Calibration(**descriptor.calibration), stored=True)
    return [found for last in _stored_steps(follower, query) for found in follower.alignments(last=last)]


def stored_runs(descriptor: Descriptor, references: References, query: Features) -> list[Run]:
    """Match a stored recording, and return its runs unscored."""
    follower = Follower(references, Calibration(**descriptor.calibration), stored=True)
    return _runs(follower, _stored_steps(follower, query))


def _runs(follower: Follower, steps: Iterable[bool]) -> list[Run]:
    return [run for last in steps for scored in follower.collect(last=last) for run, _ in scored]


def _stored_steps(follower: Follower, query: Features) -> Iterator[bool]:
    """Search a stored recording chunk by chunk, using its sketch in place of all three planes."""
    n_frames, window_frames = len(query.sketch) * ROW_FRAMES, follower.references.store.window_frames
    centres = np.flatnonzero(query.descriptors.any(axis=1)) * window_frames
    breadth = QUICK if n_frames <= 2 * SHORT_FRAMES else SKIM
    # A tail of under a third of a chunk is searched together with the chunk before it.
    for start, stop in pairwise(
        [*range(0, max(n_frames - CHUNK_FRAMES // 3, min(n_frames, 1)), CHUNK_FRAMES), n_frames]
    ):
        last = stop == n_frames
        signs = _frames(query.sketch, start, min(stop + OVERLAP_FRAMES, n_frames))
        follower.hear(start, np.broadcast_to(signs, (N_PLANES, *signs.shape)), last=last)
        frames = centres[slice(*np.searchsorted(centres, [start, stop]))]
        vectors = to_vectors(query.descriptors[frames // window_frames])
        asked = [Questions(vectors, frames.astype(float), Probe())]
        if places := follower.propose(asked, breadth):
            follower.search(places, asked, start, stop, breadth, last=last)
        yield last


def _frames(stored: Sketch, start: int, stop: int) -> Floats:
    """Return a sketch's signs for every frame, by interpolating between its rows."""
    rows = stored.rows(start // ROW_FRAMES, stop // ROW_FRAMES + 1)
    frames = np.repeat(rows[:-1], ROW_FRAMES, axis=0)
    frames[1::ROW_FRAMES] = (rows[:-1] + rows[1:]) / 2
    return frames
