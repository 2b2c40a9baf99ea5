"""Walks through a query of any length in chunks of a few seconds, whether it is audio or already stored."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import cycle, pairwise

import numpy as np

from acd_core.audio import Floats, Sound
from acd_core.engine import Alignment, Descriptor
from acd_core.neural import budgets
from acd_core.neural.budgets import SearchBudget
from acd_core.neural.calibration import LIBRARY_EXPONENT, Calibration
from acd_core.neural.chunks import Chunk
from acd_core.neural.features import Features, to_vectors
from acd_core.neural.follower import CHUNK_FRAMES, OVERLAP_FRAMES, Follower
from acd_core.neural.frontend import N_BINS, FrontEnd
from acd_core.neural.history import AudioHistory, StoredHistory
from acd_core.neural.query import UNCHANGED, Probe, QueryVectors, describe_query
from acd_core.neural.retrieve import References
from acd_core.neural.sketch import ROW_FRAMES
from acd_core.neural.track import Run
from acd_core.odds import Chances
from acd_core.records import Effort

# These lengths were set by hand.
# The first chunk is longer than the others, so that a clip of up to 5.5 s is searched in one piece. It is a few frames
# short of a multiple of 16, so that every chunk of a stream is complete just as one of the stream's blocks ends.
FIRST_CHUNK_FRAMES = 172
# The first three chunks of a query, about 14 s, are searched more widely than the rest.
OPENING_FRAMES = FIRST_CHUNK_FRAMES + 2 * CHUNK_FRAMES
# A brief stretch is 2 s long. That is short enough for the first moments of a copy to stand out in it.
BRIEF_FRAMES = 64


class AudioSearch:
    """One query's history, and a follower of the copies in it. `references` is asked anew for each search."""

    def __init__(self, descriptor: Descriptor, references: Callable[[], References], chances: Chances) -> None:
        self._descriptor = descriptor
        self._references = references
        self.history = AudioHistory()
        self.follower = Follower(references(), Calibration.of(descriptor.calibration), self.history, chances)

    def search(self, start: int, budget: SearchBudget, *, last: bool, ignored: Collection[int] = ()) -> None:
        """Search the frames from `start` to the end of the history, in all but the `ignored` recordings."""
        stop = self.history.stop
        query = self._describe(start, stop, budget.probes)
        self.follower.references = self._references()
        self.follower.search(query, start, stop, budget, last=last, ignored=ignored)
        for scan in budget.scans:
            if not self.follower.has_met_sure_copy:
                self.follower.scan(query, scan, last=last)
        if budget.far and not self.follower.has_met_sure_copy:
            far_query = [series for probe in budget.far.probes for series in self._describe_middle(start, stop, probe)]
            self.follower.search(far_query, start, stop, budget.far, last=last)
        is_whole_query = last and start == 0
        if budget.retries_briefly and not is_whole_query and not self.follower.has_sure_copy:
            for first in range(start, stop - BRIEF_FRAMES + 1, BRIEF_FRAMES // 2):
                brief = [series.between(first, first + BRIEF_FRAMES) for series in query if series.probe == UNCHANGED]
                self.follower.search(brief, first, first + BRIEF_FRAMES, budgets.BRIEF, last=last)

    def _describe_middle(self, start: int, stop: int, probe: Probe) -> list[QueryVectors]:
        """Describe the middle of some frames: as much as is a brief stretch of the original, if the probe is right."""
        spare = max(0, round(stop - start - BRIEF_FRAMES / probe.tempo)) // 2
        start, stop = start + spare, stop - spare
        return describe_query(self._descriptor, Chunk(self.history.power(start, stop), start, stop, 0), probe)

    def _describe(self, start: int, stop: int, probes: Iterable[Probe]) -> list[QueryVectors]:
        # Half of the descriptor's context is enough here, since earlier frames hardly change its vectors.
        first = max(0, start - self._descriptor.context_frames // 2)
        chunk = Chunk(self.history.power(first, stop), start, stop, start - first)
        return [vectors for probe in probes for vectors in describe_query(self._descriptor, chunk, probe)]


class AudioMatcher:
    """Searches each chunk of a file or a stream as soon as that chunk is complete.

    The same audio gives the same alignments, however it is cut into sounds.
    """

    def __init__(self, descriptor: Descriptor, references: Callable[[], References], effort: Effort) -> None:
        self._effort = effort
        self._later_budgets = cycle(budgets.LATER[effort])
        self._front_end = FrontEnd()
        self._chances = Chances(LIBRARY_EXPONENT)
        self._chunks = AudioSearch(descriptor, references, self._chances)
        # The frames that have arrived, and that do not complete a chunk yet.
        self._pending = np.empty((0, N_BINS), np.float32)

    def feed(self, sound: Sound) -> list[Alignment]:
        return self.match(self._front_end.feed(sound.narrowband), final=False)

    def flush(self) -> list[Alignment]:
        return self.match(self._front_end.flush(), final=True)

    def ongoing(self) -> list[Alignment]:
        return self._chunks.follower.ongoing()

    def match(self, power: Floats, *, final: bool) -> list[Alignment]:
        """Take the next frames of the query's spectrogram, and return the alignments that have become final."""
        return _alignments(self._chunks.follower, self._steps(power, final=final))

    def runs(self, power: Floats) -> list[Run]:
        """Match a whole spectrogram, and return its runs unscored."""
        return _runs(self._chunks.follower, self._steps(power, final=True))

    def _steps(self, power: Floats, *, final: bool) -> Iterator[bool]:
        """Search each chunk that `power` completes. After each, yield whether it was the query's last."""
        self._pending = np.concatenate([self._pending, power])
        while (n_frames := CHUNK_FRAMES if self._chunks.history.stop else FIRST_CHUNK_FRAMES) <= len(self._pending):
            self._search_next(n_frames, last=False)
            yield False
        if final:
            self._search_next(len(self._pending), last=True)
            yield True

    def _search_next(self, n_frames: int, *, last: bool) -> None:
        history, follower = self._chunks.history, self._chunks.follower
        history.extend(self._pending[:n_frames])
        self._pending = self._pending[n_frames:]
        # The tracks stay alive even in the last chunk, until they have had their say in how widely it is searched.
        follower.grow(last=False)
        if not follower.has_enough_holders:
            # The last chunk would often be very short, so it reaches back into the one before.
            self._chunks.search(max(0, history.stop - max(n_frames, CHUNK_FRAMES)), self._budget(last=last), last=last)
        follower.grow(last=last)

    def _budget(self, *, last: bool) -> SearchBudget:
        if self._effort == Effort.NORMAL and self._chunks.follower.has_close_copy:
            return budgets.BESIDE_CLOSE_COPY
        n_frames = self._chunks.history.stop
        if last and n_frames < FIRST_CHUNK_FRAMES:
            return budgets.ONLY[self._effort]
        if n_frames <= OPENING_FRAMES:
            return (budgets.END_OF_OPENING if last or n_frames == OPENING_FRAMES else budgets.OPENING)[self._effort]
        budget = next(self._later_budgets)
        # A copy that is stopped at the gate of the last chunk would get no other chance.
        return budget.ungated() if last else budget


def match_features(descriptor: Descriptor, references: References, query: Features) -> list[Alignment]:
    """Match a stored recording, from its features alone."""
    return _alignments(*_stored_search(descriptor, references, query))


def stored_runs(descriptor: Descriptor, references: References, query: Features) -> list[Run]:
    """Match a stored recording, and return its runs unscored."""
    return _runs(*_stored_search(descriptor, references, query))


def _alignments(follower: Follower, steps: Iterable[bool]) -> list[Alignment]:
    return [found for last in steps for found in follower.alignments(last=last)]


def _runs(follower: Follower, steps: Iterable[bool]) -> list[Run]:
    return [run for last in steps for scored in follower.collect(last=last) for run, _ in scored]


def _stored_search(descriptor: Descriptor, references: References, query: Features) -> tuple[Follower, Iterator[bool]]:
    """Return a follower, and the steps that search a stored recording with it chunk by chunk."""
    history = StoredHistory(query.sketch)
    follower = Follower(references, Calibration.of(descriptor.calibration), history, Chances(LIBRARY_EXPONENT))
    windows = np.flatnonzero(query.descriptors.any(axis=1))
    described = QueryVectors(
        to_vectors(query.descriptors[windows]), windows.astype(float) * references.store.window_frames
    )
    n_frames = len(query.sketch) * ROW_FRAMES
    rotation = budgets.SHORT_STORED if n_frames <= 2 * OPENING_FRAMES else budgets.LONG_STORED
    # A tail of under a third of a chunk is searched together with the chunk before it.
    starts = range(0, max(n_frames - CHUNK_FRAMES // 3, min(n_frames, 1)), CHUNK_FRAMES)

    def steps() -> Iterator[bool]:
        for (start, stop), budget in zip(pairwise([*starts, n_frames]), cycle(rotation)):
            last = stop == n_frames
            history.stop = min(stop + OVERLAP_FRAMES, n_frames)
            follower.grow(last=False)
            if not follower.has_enough_holders:
                follower.search([described.between(start, stop)], start, stop, budget, last=last)
            follower.grow(last=last)
            yield last

    return follower, steps()
