"""Proposes candidates for one chunk of a query: the places in the library that it may copy.

Recall matters here, and precision does not. The nearest neighbours of the chunk's descriptors vote for places, and the
places are then ranked by how well the stored descriptors around them agree with the chunk's.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from acd_core.audio import Doubles, Floats, Integers
from acd_core.neural.budgets import SearchBudget
from acd_core.neural.features import to_vectors
from acd_core.neural.neighbours import Hits
from acd_core.neural.query import QueryVectors
from acd_core.neural.store import Store

if TYPE_CHECKING:
    # That module imports ONNX Runtime, which a machine that only takes training steps need not have.
    from acd_core.neural.scan import Scan

# All the values in this file were set by hand.
# A neighbour's vote is the square of how far its cosine is above a floor. The floor is CHANCE_COSINE, or VOTE_MARGIN
# under the furthest neighbour's cosine if that is lower, so that the neighbours of a badly damaged query still vote.
CHANCE_COSINE = 0.45
VOTE_MARGIN = 0.12
# A line is also scored over halves of the chunk, whose scores are multiplied by this. A larger value favours brief
# copies, and chance matches with them.
HALF_WEIGHT = 0.68
# The similarity of the candidate at this rank is what the query reaches by chance. Margins are measured from it.
_BACKGROUND_RANK = 16
# Votes for places within the same 1.5 s of a reference add up. A narrower bin would scatter a stretched copy's votes.
_VOTE_BIN_FRAMES = 48
# The lines that are tried through each place: five tempos, at seven offsets that together span one bin of votes.
_SLOPES = np.exp2(np.linspace(-0.36, 0.36, 5))
_OFFSET_FRAMES = np.arange(-24, 25, 8)
# The centre and the half-width of the whole chunk and of its first, middle and last half, as shares of its length.
_PART_CENTRES = np.array([[0], [-0.25], [0], [0.25]])
_PART_REACHES = np.array([[0.5], [0.26], [0.26], [0.26]])
# The screen needs a little more of each sketch than these lines reach, so this many extra windows are read at each end.
_SPARE_WINDOWS = 1


@dataclass(frozen=True)
class References:
    """The part of a library that one query may match."""

    search: Callable[[Floats, int], Hits]
    # Gives the function that scans for a template, or None if there are more seconds to scan than it is allowed.
    scanner: Callable[[float], Scan | None]
    store: Store
    duration_s: float
    # The search of a passage may stop at this many recordings that hold it. With None, all of them are wanted.
    max_holders: int | None = None

    def are_enough(self, holders: Iterable[int]) -> bool:
        """Say whether the search of a passage may stop, given the recordings that are known to hold it."""
        return self.max_holders is not None and len(set(holders)) >= self.max_holders


class Candidate(NamedTuple):
    """A rough line: `query_frame` is near `reference_frame`, and time runs at about `tempo`."""

    recording: int
    query_frame: float
    reference_frame: float
    tempo: float
    # The root mean square of the descriptors' cosines along the line.
    similarity: float
    # How far the similarity is above what the same view of the query reaches in many places.
    margin: float = 0.0
    # The query is about this many bins higher than the reference.
    pitch_bins: int = 0


@dataclass(frozen=True)
class Candidates:
    """Candidates, best first, with an array for each field of `Candidate`.

    `sketches` holds the packed sketch around each candidate, which begins at that candidate's entry in `first_frames`.
    """

    recordings: Integers
    query_frames: Doubles
    reference_frames: Doubles
    tempos: Doubles
    similarities: Floats
    margins: Floats
    pitches_bins: Integers
    sketches: NDArray[np.uint8]
    first_frames: Integers

    def __len__(self) -> int:
        return len(self.recordings)

    def __getitem__(self, number: int) -> Candidate:
        columns = self.query_frames, self.reference_frames, self.tempos, self.similarities, self.margins
        return Candidate._make(column[number].item() for column in (self.recordings, *columns, self.pitches_bins))

    def only(self, kept: NDArray[np.bool_]) -> Candidates:
        return Candidates(*(column[kept] for column in vars(self).values()))


class _Stacked:
    """A chunk's vectors for every probe and view in one array. Each `QueryVectors` that went into it is a series."""

    def __init__(self, query: Sequence[QueryVectors]) -> None:
        self.vectors = np.concatenate([series.vectors for series in query])
        self.frames = np.concatenate([series.frames for series in query])
        self.series = np.repeat(np.arange(len(query)), [len(series.frames) for series in query])
        self.tempos = np.array([series.probe.tempo for series in query])
        self.pitches_bins = np.array([series.probe.pitch_bins * series.probe.is_far for series in query])
        self.views = np.array([series.view for series in query])
        self.middle = (self.frames.min() + self.frames.max()) / 2
        # How far each vector lies after the middle of the chunk, in the original's time as its probe supposes it.
        self.lead_frames = (self.frames - self.middle) * self.tempos[self.series]


def retrieve(references: References, query: Sequence[QueryVectors], budget: SearchBudget) -> Candidates | None:
    """Return the candidates for one chunk, or None if no place has enough votes."""
    query = [series for series in query if len(series.frames)]
    if not query:
        return None
    stacked = _Stacked(query)
    # The views of one probe give similar vectors, so each moment is looked up in only one of them, in turn.
    n_views = Counter(series.probe for series in query)
    turns = [
        (np.arange(len(series.frames)) - series.view) % (n_views[series.probe] * budget.lookup_stride)
        for series in query
    ]
    is_looked_up = np.concatenate(turns) == 0
    hits = references.search(stacked.vectors[is_looked_up], budget.n_neighbours)
    recordings, windows, votes = _vote(
        hits, stacked.lead_frames[is_looked_up], references.store.window_frames, budget.n_candidates
    )
    if not len(votes) or votes[0] <= budget.min_votes:
        return None
    return _ranked(stacked, references.store, recordings, windows)


def _vote(hits: Hits, lead_frames: Doubles, window_frames: int, n_places: int) -> tuple[Integers, Integers, Doubles]:
    """Return the recordings, windows and votes of the best supported places for the middle of the chunk."""
    middle_frames = hits.windows * window_frames - lead_frames[hits.queries]
    keys = hits.recordings * 2**32 + np.floor(middle_frames / _VOTE_BIN_FRAMES).astype(np.int64)
    _, firsts, bins = np.unique(keys, return_index=True, return_inverse=True)
    floors = np.full(len(lead_frames), CHANCE_COSINE, np.float32)
    np.minimum.at(floors, hits.queries, hits.cosines - VOTE_MARGIN)
    weights = (hits.cosines - floors[hits.queries]) ** 2
    votes = np.asarray(np.bincount(bins, weights), np.float64)
    best = np.argsort(-votes)[:n_places]
    windows = np.rint(np.bincount(bins, weights * middle_frames)[best] / votes[best] / window_frames)
    return hits.recordings[firsts[best]], windows.astype(np.int64), votes[best]


def _ranked(query: _Stacked, store: Store, recordings: Integers, windows: Integers) -> Candidates:
    """Find the best line through each place, and order the places by their margins."""
    # For each query vector and line, find the stored window that it should match, counted from the place voted for.
    along = query.lead_frames[:, None, None] * _SLOPES[:, None] + _OFFSET_FRAMES
    steps = np.rint(along / store.window_frames).astype(int).reshape(len(along), -1)
    reach = int(np.abs(steps).max())
    firsts = windows - reach - _SPARE_WINDOWS
    stored, sketches = store.excerpts(recordings.tolist(), firsts.tolist(), 2 * (reach + _SPARE_WINDOWS) + 1)
    reached = np.ascontiguousarray(stored[:, _SPARE_WINDOWS:-_SPARE_WINDOWS].swapaxes(0, 1))
    cosines = query.vectors @ to_vectors(reached).reshape(-1, store.n_dimensions).T
    squares = np.square(np.maximum(cosines, 0, out=cosines), out=cosines).reshape(len(along), -1, len(stored))
    # The squared cosines, shaped (n_vectors, n_lines, n_places).
    on_lines = squares[np.arange(len(along))[:, None], steps + reach]
    similarities = _similarities(query, on_lines)

    # A voice over the copy resembles many stored voices. Measuring each view against its own background keeps those
    # voices from displacing the copy.
    best_lines = similarities.max(axis=1)
    backgrounds = [np.sort(best_lines[query.views == view].max(axis=0))[-_BACKGROUND_RANK:][0] for view in query.views]
    margins = best_lines - np.array(backgrounds)[:, None]
    order = np.argsort(-margins.max(axis=0))
    series = margins.argmax(axis=0)[order]
    lines = similarities[series, :, order].argmax(axis=1)
    slopes, offsets = np.divmod(lines, len(_OFFSET_FRAMES))

    # A line is most exact around the moments that match best, so its position is given at their weighted mean.
    weights = on_lines[:, lines, order] * (query.series[:, None] == series) + 1e-9
    query_frames = query.frames @ weights / weights.sum(axis=0)
    tempos = query.tempos[series] * _SLOPES[slopes]
    middle_frames = windows[order] * store.window_frames + _OFFSET_FRAMES[offsets]
    return Candidates(
        recordings=recordings[order],
        query_frames=query_frames,
        reference_frames=middle_frames + (query_frames - query.middle) * tempos,
        tempos=tempos,
        similarities=best_lines[series, order],
        margins=margins[series, order],
        pitches_bins=query.pitches_bins[series],
        sketches=sketches[order],
        first_frames=firsts[order] * store.window_frames,
    )


def _similarities(query: _Stacked, on_lines: Floats) -> Floats:
    """Return the root mean square cosine along each line, shaped (n_series, n_lines, n_places).

    A copy may fill only part of the chunk, so each line is scored over the whole and over three halves.
    """
    n_series = len(query.views)
    shares = (query.frames - query.middle) / (np.ptp(query.frames) + 1)
    in_part = np.abs(shares - _PART_CENTRES) <= _PART_REACHES
    counted = in_part[:, None] & (query.series == np.arange(n_series)[:, None])
    sizes = counted.sum(axis=2, keepdims=True)
    averaging = (counted / np.maximum(sizes, sizes[0] / 2 / HALF_WEIGHT)).astype(np.float32)
    means = averaging.reshape(-1, len(shares)) @ on_lines.reshape(len(shares), -1)
    best: Floats = np.sqrt(means.reshape(len(in_part), n_series, *on_lines.shape[1:]).max(axis=0))
    return best
