"""The engine behind MASK and Philips, whose fingerprints are 32-bit codes.

A query's codes are looked up exactly in an inverted file, and the hits vote for lines through the references. Along
each line, all the codes are then compared by Hamming distance.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Container, Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from functools import cache

import numpy as np
from numba import njit

from acd_classical import inverted
from acd_classical.bands import Filterbank
from acd_classical.inverted import Codes, Fingerprints, Hits, InvertedFile, Postings
from acd_classical.lines import MAX_TEMPO, MIN_ITEMS, MIN_TEMPO, Line, Run, SearchBudget, Window
from acd_classical.matcher import WindowMatcher
from acd_core import Effort, Engine, Sound, Storage, Tally, UsageError
from acd_core.audio import Doubles, Floats, Integers
from acd_core.engine import Damage

# These values were set by hand, like those in lines.py. Larger limits find fainter copies, but take longer.
_BUDGETS = {
    Effort.LOW: SearchBudget(n_tried=8, n_fitted=3),
    Effort.NORMAL: SearchBudget(n_tried=24, n_fitted=6),
    Effort.HIGH: SearchBudget(n_tried=96, n_fitted=24),
}
# At most this many hits vote in one window. The hits of the rarest codes are chosen.
_MAX_HITS = 20_000
# Hits vote together if they lie in a band this wide around one line. A narrower band needs more tempos to be tried, and
# a wider one collects more chance hits.
_TOLERANCE_FRAMES = 5
# A search among up to this many recordings inverts them in memory. That is quick, and the postings of other recordings
# then cannot displace theirs.
_FEW_RECORDINGS = 16
# A code's agreement falls by this share times the square of its distance in frames, which centres a line on its codes.
_OFFSET_PENALTY = 0.05


@dataclass(frozen=True)
class Method:
    """What sets one fingerprinting method apart from another."""

    bank: Filterbank
    # This turns a reference's band energies into its fingerprints.
    fingerprints: Callable[[Floats], Fingerprints]
    # This does the same for a query, and also gives the codes to look up, shaped (n_fingerprints, n_variants).
    probes: Callable[[Floats, Effort], tuple[Fingerprints, Codes]]
    # Two codes are compared only if they are at most `reach_frames` apart, and equal in the bits of `same_bits`.
    reach_frames: int
    same_bits: int
    # The agreement of two codes at each Hamming distance from 0 to 32.
    agreement_by_distance: Floats
    # A weight for each field of Evidence, and then a constant. recipes/classical_odds.py fits them.
    log_odds_weights: Sequence[float]


class HashedEngine(Engine):
    """Stores and searches the fingerprints of one `Method`."""

    def __init__(self, storage: Storage, method: Method) -> None:
        self._database = storage.database
        self._method = method
        self._file = InvertedFile(storage)

    def create(self, model: bytes | None) -> None:
        _refuse_model(model)
        for statement in inverted.SCHEMA:
            self._database.execute(statement)

    def is_current(self, model: bytes | None) -> bool:
        _refuse_model(model)
        return True

    def analyse(self, sounds: Iterable[Sound]) -> Fingerprints:
        return self._method.fingerprints(self._method.bank.energies(sounds))

    def store(self, recording: int, analysis: Fingerprints) -> None:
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
        is_among_few = among is not None and len(among) <= _FEW_RECORDINGS
        budget = _BUDGETS[effort]._replace(finds_all=among is None)

        @cache
        def postings_of_few() -> Iterable[Postings]:
            return self._file.in_memory({each: self._file.contents().sizes.get(each, 0) for each in among or ()})

        def open_window(energies: Floats) -> Window | None:
            fingerprints, probes = self._method.probes(energies, effort)
            if len(fingerprints.frames) < MIN_ITEMS:
                return None
            contents = self._file.contents()
            hits = _hits(postings_of_few() if is_among_few else contents.segments, probes, contents.wanted(among))
            return _HashedWindow(self._method, self._file, fingerprints, hits, budget)

        return WindowMatcher(self._method.bank, open_window)


def _refuse_model(model: bytes | None) -> None:
    if model is not None:
        raise UsageError("this engine takes no model")


class _HashedWindow(Window):
    """A window whose items are the query's codes."""

    def __init__(
        self, method: Method, file: InvertedFile, fingerprints: Fingerprints, hits: Hits, budget: SearchBudget
    ) -> None:
        self._method = method
        self._file = file
        self._contents = file.contents()
        self._hits = hits
        self.frames, self._codes = fingerprints
        self.budget = budget
        self.frame_s = method.bank.frame_s
        self.library_s = self._contents.total_size * self.frame_s

    def lines(self) -> Iterator[Line]:
        return _voted_lines(self.frames[self._hits.probes], self._hits)

    def n_frames(self, recording: int) -> int:
        return self._contents.sizes.get(recording, 0)

    def agreement(self, recording: int, items: slice, reference_frames: Integers) -> Floats:
        starts, stored = self._file.by_frame(recording)
        return _agreement(
            self._codes[items],
            reference_frames,
            starts,
            stored,
            self._method.reach_frames,
            self._method.same_bits,
            self._method.agreement_by_distance,
        )

    def log_odds(self, run: Run) -> float:
        return float(np.dot([*run.evidence, 1], self._method.log_odds_weights))


def _hits(searched: Iterable[Postings], probes: Codes, wanted: Container[int]) -> Hits:
    """Return the hits that may vote. Their `probes` are rows of `probes`, and so are items of the window."""
    order = probes.argsort(axis=None)
    codes = probes.ravel()[order]
    # The table has a row for each field of Hits, and a column for each hit.
    table = np.hstack([np.empty((len(Hits._fields), 0), np.int64), *(each.look_up(codes) for each in searched)])
    recordings, owners = np.unique(Hits(*table).recordings, return_inverse=True)
    table = table[:, np.fromiter(map(wanted.__contains__, recordings.tolist()), bool)[owners]]
    rarest = Hits(*table).list_lengths.argsort(kind="stable")[:_MAX_HITS]
    hits = Hits(*table[:, rarest])
    return hits._replace(probes=order[hits.probes] // probes.shape[1])


def _voted_lines(query_frames: Integers, hits: Hits) -> Iterator[Line]:
    """Yield the lines that pass through the most hits, best first, by a Hough transform over tempo and offset.

    Where several tempos get the same votes, the one nearest to 1 wins.
    """
    if not len(query_frames):
        return
    span_frames = int(np.ptp(query_frames)) + 1
    step = _TOLERANCE_FRAMES / span_frames
    tempos = 1 + step * np.arange(np.ceil((MIN_TEMPO - 1) / step), (MAX_TEMPO - 1) / step)
    # All recordings are laid far apart on one axis, with room before each for negative offsets.
    owners = np.unique(hits.recordings, return_inverse=True)[1]
    axis = (owners << 32) + hits.frames + (1 << 16)
    # A common code says less than a rare one, so its vote counts for less.
    weights = 1 / np.log2(hits.list_lengths + 3)
    votes = np.zeros(len(axis))
    best_tempos = np.ones(len(axis))
    # Each hit's number rides in the low bits of its offset, because a plain sort is quicker than an argsort.
    n_bits = _MAX_HITS.bit_length()
    for tempo in sorted(tempos.tolist(), key=lambda tempo: abs(tempo - 1)):
        keys = np.sort((axis - np.rint(tempo * query_frames).astype(np.int64)) << n_bits | np.arange(len(axis)))
        _vote(keys >> n_bits, keys & ((1 << n_bits) - 1), weights, tempo, votes, best_tempos)
    while votes[best := int(votes.argmax())] > 0:
        line = Line(int(hits.recordings[best]), int(query_frames[best]), int(hits.frames[best]), best_tempos[best])
        yield line
        # The hits around this line have been used, and must not propose it again.
        off_line = np.abs(axis - axis[best] - (query_frames - line.query_frame) * line.tempo)
        votes[off_line <= 2 * _TOLERANCE_FRAMES] = 0


@njit(cache=True)
def _vote(offsets: Integers, hits: Integers, weights: Doubles, tempo: float, votes: Doubles, tempos: Doubles) -> None:
    """Sum for each hit the weights of the hits at about the same offset.

    `offsets` is sorted, and `hits` gives the hit that each offset belongs to. Where a sum beats the hit's entry in
    `votes`, write the sum there and write `tempo` to `tempos`.
    """
    first, stop = 0, 0
    total = 0.0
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
    codes: Codes,
    frames: Integers,
    starts: Integers,
    stored: Codes,
    reach_frames: int,
    same_bits: int,
    agreement_by_distance: Floats,
) -> Floats:
    """Return each code's agreement with the most similar stored code near its frame, or 0 if there is none.

    `frames` and the result are shaped (n_lines, n_codes). `starts` and `stored` come from `InvertedFile.by_frame`.
    """
    agreement = np.zeros(frames.shape, np.float32)
    for line in range(len(frames)):
        for item in range(len(codes)):
            frame = frames[line, item]
            best = -np.inf
            for near in range(max(frame - reach_frames, 0), min(frame + reach_frames + 1, len(starts) - 1)):
                for other in range(starts[near], starts[near + 1]):
                    differing = np.int64(codes[item] ^ stored[other])
                    if not differing & same_bits:
                        nearness = 1 - _OFFSET_PENALTY * (near - frame) ** 2
                        best = max(best, agreement_by_distance[_count_bits(differing)] * nearness)
            if best > -np.inf:
                agreement[line, item] = best
    return agreement


@njit(cache=True)
def _count_bits(bits: np.int64) -> int:
    count = 0
    # The compiler recognises this loop, and replaces it with a single instruction.
    while bits:
        bits &= bits - 1
        count += 1
    return count
