"""An engine that looks codes up exactly, then compares them by Hamming distance along the lines they vote for."""

from __future__ import annotations

from collections.abc import Callable, Collection, Container, Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from functools import cache

import numpy as np
from numba import njit

from acd_classical import inverted
from acd_classical.bands import Filterbank
from acd_classical.inverted import Codes, Hits, InvertedFile, Postings, Prints
from acd_classical.lines import MAX_TEMPO, MIN_ITEMS, MIN_TEMPO, Breadth, Line, Run, Window
from acd_classical.matcher import WindowMatcher
from acd_core import Effort, Engine, Sound, Storage, Tally, UsageError
from acd_core.audio import Doubles, Floats, Integers
from acd_core.engine import Damage

# How many lines are tried, and how many of those are fitted.
_BREADTHS = {Effort.LOW: (8, 3), Effort.NORMAL: (24, 6), Effort.HIGH: (96, 24)}
# Only this many hits vote, those of the rarest codes.
_MAX_HITS = 20_000
# Hits this close to one line vote together.
_TOLERANCE_FRAMES = 5
# Against so few recordings, inverting them afresh is quick, and others cannot crowd them out.
_FEW_RECORDINGS = 16


@dataclass(frozen=True)
class Method:
    bank: Filterbank
    prints: Callable[[Floats], Prints]
    # Gives a query's prints, and a row of codes to look up for each.
    probes: Callable[[Floats, Effort], tuple[Prints, Codes]]
    # Two codes are compared if they are at most so many frames apart, and equal in these bits.
    reach_frames: int
    same_bits: int
    # The agreement at each Hamming distance from 0 to 32.
    credits: Floats
    # The log odds: a weight for each field of Evidence, and a constant. recipes/classical_odds.py fits them.
    weights: Sequence[float]


class HashedEngine(Engine):
    def __init__(self, storage: Storage, method: Method) -> None:
        self._database, self._method, self._file = storage.database, method, InvertedFile(storage)

    def create(self, model: bytes | None) -> None:
        self.is_current(model)
        for statement in inverted.SCHEMA:
            self._database.execute(statement)

    def is_current(self, model: bytes | None) -> bool:
        if model is not None:
            raise UsageError("this engine takes no model")
        return True

    def analyse(self, sounds: Iterable[Sound]) -> Prints:
        return self._method.prints(self._method.bank.whole(sounds))

    def store(self, recording: int, analysis: Prints) -> None:
        self._file.put(recording, analysis)

    def forget(self, recording: int) -> None:
        self._file.delete(recording)

    def settle(self, tally: Tally) -> None:
        self._file.settle()

    def check(self, recordings: Set[int]) -> Damage:
        return self._file.check(recordings, self.forget)

    def facts(self) -> Mapping[str, str | int | float]:
        (n_bytes,) = self._database.execute("SELECT total(length(codes)) FROM hashed_recordings").fetchone()
        return {"fingerprints": int(n_bytes) // 4}

    def matcher(self, among: Collection[int] | None, effort: Effort) -> WindowMatcher:
        @cache
        def few() -> Iterable[Postings]:
            return self._file.in_memory({each: self._file.contents().sizes.get(each, 0) for each in among or ()})

        def open_window(energies: Floats) -> Window | None:
            prints, probes = self._method.probes(energies, effort)
            if len(prints.frames) < MIN_ITEMS:
                return None
            contents = self._file.contents()
            searched = few() if among is not None and len(among) <= _FEW_RECORDINGS else contents.segments
            hits = _hits(searched, probes, contents.wanted(among))
            return _HashedWindow(
                self._method, self._file, prints, hits, Breadth(*_BREADTHS[effort], finds_all=among is None)
            )

        return WindowMatcher(self._method.bank, open_window)


class _HashedWindow(Window):
    def __init__(self, method: Method, file: InvertedFile, prints: Prints, hits: Hits, breadth: Breadth) -> None:
        self._method, self._file, self._contents, self._hits = method, file, file.contents(), hits
        self.frames, self._codes = prints
        self.breadth, self.frame_s = breadth, method.bank.frame_s
        self.library_s = self._contents.total_size * self.frame_s

    def lines(self) -> Iterator[Line]:
        return _voted(self.frames[self._hits.probes], self._hits)

    def n_frames(self, recording: int) -> int:
        return self._contents.sizes.get(recording, 0)

    def agreement(self, recording: int, items: slice, reference_frames: Integers) -> Floats:
        method, stored = self._method, self._file.by_frame(recording)
        return _agreement(
            self._codes[items], reference_frames, *stored, method.reach_frames, method.same_bits, method.credits
        )

    def log_odds(self, run: Run) -> float:
        return float(np.dot([*run.evidence, 1], self._method.weights))


def _hits(searched: Iterable[Postings], probes: Codes, wanted: Container[int]) -> Hits:
    """Return the hits that are to vote, with each probe named by its row."""
    order = probes.argsort(axis=None)
    codes = probes.ravel()[order]
    found = np.hstack([np.empty((4, 0), np.int64), *(each.look_up(codes) for each in searched)])
    recordings, owners = np.unique(Hits(*found).recordings, return_inverse=True)
    found = found[:, np.fromiter(map(wanted.__contains__, recordings.tolist()), bool)[owners]]
    hits = Hits(*found[:, Hits(*found).crowds.argsort(kind="stable")[:_MAX_HITS]])
    return hits._replace(probes=order[hits.probes] // probes.shape[1])


def _voted(query_frames: Integers, hits: Hits) -> Iterator[Line]:
    """Yield the lines that pass through the most hits, at any tempo. Of equals, the nearest to the original's wins."""
    if not len(query_frames):
        return
    span = int(np.ptp(query_frames)) + 1
    step = _TOLERANCE_FRAMES / span
    tempos = 1 + step * np.arange(np.ceil((MIN_TEMPO - 1) / step), (MAX_TEMPO - 1) / step)
    # Recordings lie far apart on one axis. The low bits keep each hit's number through the sort.
    n_bits = _MAX_HITS.bit_length()
    owners = np.unique(hits.recordings, return_inverse=True)[1]
    axis = (owners << 32) + hits.frames + (1 << 16)
    votes, best_tempos = np.zeros(len(axis)), np.ones(len(axis))
    weights = 1 / np.log2(hits.crowds + 3)
    for tempo in sorted(tempos.tolist(), key=lambda tempo: abs(tempo - 1)):
        keys = np.sort((axis - np.rint(tempo * query_frames).astype(np.int64)) << n_bits | np.arange(len(axis)))
        _vote(keys >> n_bits, keys & ((1 << n_bits) - 1), weights, tempo, votes, best_tempos)
    while votes[best := int(votes.argmax())] > 0:
        line = Line(int(hits.recordings[best]), int(query_frames[best]), int(hits.frames[best]), best_tempos[best])
        yield line
        off_line = np.abs(axis - axis[best] - (query_frames - line.query_frame) * line.tempo)
        votes[off_line <= 2 * _TOLERANCE_FRAMES] = 0


@njit(cache=True)
def _vote(offsets: Integers, hits: Integers, weights: Doubles, tempo: float, votes: Doubles, tempos: Doubles) -> None:
    """Give each hit the weight of those at about its offset, and this tempo, if that is the most it has had."""
    first, stop, total = 0, 0, 0.0
    for n in range(len(offsets)):
        while stop < len(offsets) and offsets[stop] <= offsets[n] + _TOLERANCE_FRAMES // 2:
            total += weights[hits[stop]]
            stop += 1
        while offsets[first] < offsets[n] - _TOLERANCE_FRAMES // 2:
            total -= weights[hits[first]]
            first += 1
        if total > votes[hits[n]] + 1e-6:
            votes[hits[n]], tempos[hits[n]] = total, tempo


@njit(cache=True)
def _agreement(
    codes: Codes, frames: Integers, starts: Integers, stored: Codes, reach_frames: int, same_bits: int, credits: Floats
) -> Floats:
    """Credit each code for the likest stored one near its frame. Further frames get less, which centres a line."""
    agreement = np.zeros(frames.shape, np.float32)
    for line in range(len(frames)):
        for item in range(len(codes)):
            frame, best = frames[line, item], -np.inf
            for near in range(max(frame - reach_frames, 0), min(frame + reach_frames + 1, len(starts) - 1)):
                for other in range(starts[near], starts[near + 1]):
                    differing = np.int64(codes[item] ^ stored[other])
                    if not differing & same_bits:
                        best = max(best, credits[_count_bits(differing)] * (1 - 0.05 * (near - frame) ** 2))
            if best > -np.inf:
                agreement[line, item] = best
    return agreement


@njit(cache=True)
def _count_bits(bits: np.int64) -> int:
    count = 0
    # The compiler knows this loop, and makes one instruction of it.
    while bits:
        bits &= bits - 1
        count += 1
    return count
