"""Proposes places in the library for one chunk of a query. Recall matters here; precision does not."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from acd_core.audio import Doubles, Floats, Integers
from acd_core.engine import Descriptor
from acd_core.neural.chunks import Chunk
from acd_core.neural.features import describe, to_vectors
from acd_core.neural.frontend import N_BINS
from acd_core.neural.neighbours import Hits
from acd_core.neural.store import Store

# All the values in this file were set by hand.
# A neighbour's vote is the square of how far its cosine is above a floor. The floor is CHANCE_COSINE, or VOTE_MARGIN
# under the furthest neighbour's cosine if that is lower, so that the neighbours of a badly damaged query still vote.
CHANCE_COSINE = 0.45
VOTE_MARGIN = 0.12
# A line is also scored over halves of the chunk, whose scores are multiplied by this. A larger value favours brief
# copies, and chance matches with them.
HALF_WORTH = 0.68
# The similarity of the place at this rank is taken as common for the query, and is subtracted to give the surpluses.
_CROWD = 16
# Votes for places within the same 1.5 s of a reference add up. A narrower bin would scatter a stretched copy's votes.
_VOTE_BIN_FRAMES = 48
# The lines that are tried through each place: five tempos, at seven offsets that together span one bin of votes.
_SLOPES = np.exp2(np.linspace(-0.36, 0.36, 5))
_OFFSET_FRAMES = np.arange(-24, 25, 8)
# The screen needs a little more of each sketch than these lines reach, so this many extra windows are read at each end.
_SPARE_WINDOWS = 1


@dataclass(frozen=True)
class References:
    """The part of a library that one query may match."""

    search: Callable[[Floats, int], Hits]
    store: Store
    duration_s: float


class Probe(NamedTuple):
    """A guess at a large change of tempo and pitch, which is undone before the query is described."""

    tempo: float = 1.0
    pitch_bins: int = 0


@dataclass(frozen=True)
class Questions:
    """A chunk's descriptors for one probe and one view, and the query frame that each is centred on."""

    vectors: Floats
    frames: Doubles
    probe: Probe
    view: int = 0


@dataclass(frozen=True)
class Candidate:
    """A rough line: `query_frame` is near `reference_frame`, and time runs at about `tempo`."""

    recording: int
    query_frame: float
    reference_frame: float
    tempo: float
    similarity: float
    # How far the similarity is above what the same view of the query reaches in many places.
    surplus: float = 0.0


@dataclass(frozen=True)
class Places:
    """Candidates, best first, with an array for each field of `Candidate`.

    `sketches` holds the packed sketch around each place, which begins at that place's entry in `first_frames`.
    """

    recordings: Integers
    query_frames: Doubles
    reference_frames: Doubles
    tempos: Doubles
    similarities: Floats
    surpluses: Floats
    sketches: NDArray[np.uint8]
    first_frames: Integers

    def __len__(self) -> int:
        return len(self.recordings)

    def candidate(self, n: int) -> Candidate:
        columns = self.query_frames, self.reference_frames, self.tempos, self.similarities, self.surpluses
        return Candidate(int(self.recordings[n]), *(float(column[n]) for column in columns))

    def only(self, kept: slice | NDArray[np.bool_]) -> Places:
        return Places(*(column[kept] for column in vars(self).values()))


def ask(descriptor: Descriptor, chunk: Chunk, probe: Probe) -> list[Questions]:
    """Undo the probe's change of tempo and pitch, and describe the chunk's moments that are not silent."""
    frames = np.arange(0, len(chunk.frames) - 0.999, 1 / probe.tempo)
    bins = np.abs(np.arange(N_BINS) + probe.pitch_bins)
    # Taking the nearest frame is enough, because the network was trained on spectrograms that were stretched this way.
    power = chunk.frames[np.rint(frames).astype(int)][:, np.minimum(bins, 2 * (N_BINS - 1) - bins)]
    # An unedited copy matches the first view best. The last view is the most robust, so the other probes use it alone.
    wanted = range(descriptor.n_views) if probe == Probe() else [descriptor.n_views - 1]
    views = describe(descriptor, np.ascontiguousarray(power), wanted)
    centres = frames[:: descriptor.hop_frames] + chunk.start - chunk.n_lead
    kept = (centres >= chunk.start) & (centres < chunk.stop) & views[0].any(axis=1)
    return [Questions(vectors[kept], centres[kept], probe, view) for view, vectors in zip(wanted, views, strict=True)]


def retrieve(
    references: References, asked: Sequence[Questions], n_neighbours: int, n_places: int, min_votes: float = 0.0
) -> Places | None:
    """Let the neighbours vote for places, and rank the places by the descriptors' similarity along the best line.

    Return None unless some place has more than `min_votes`.
    """
    asked = [questions for questions in asked if len(questions.frames)]
    if not asked:
        return None
    vectors = np.concatenate([questions.vectors for questions in asked])
    frames = np.concatenate([questions.frames for questions in asked])
    askers = np.repeat(np.arange(len(asked)), [len(questions.frames) for questions in asked])
    tempos, views = np.array([(questions.probe.tempo, questions.view) for questions in asked]).T
    middle = (frames.min() + frames.max()) / 2
    lead_frames = (frames - middle) * tempos[askers]

    # The views of one probe give similar vectors, so each moment is searched with only one of them, in turn.
    turns = [np.arange(len(each.frames)) % sum(other.probe == each.probe for other in asked) for each in asked]
    searching = np.concatenate([turn == each.view % (turn.max() + 1) for turn, each in zip(turns, asked, strict=True)])
    hits, window_frames = references.search(vectors[searching], n_neighbours), references.store.window_frames
    recordings, windows, votes = _vote(hits, lead_frames[searching], window_frames, n_places)
    if not len(votes) or votes[0] <= min_votes:
        return None

    # For each query vector and line, find the stored window that it should match, counted from the place voted for.
    along = lead_frames[:, None, None] * _SLOPES[:, None] + _OFFSET_FRAMES
    steps = np.rint(along / window_frames).astype(int).reshape(len(frames), -1)
    reach = int(np.abs(steps).max())
    firsts = windows - reach - _SPARE_WINDOWS
    stored, sketches = references.store.excerpts(recordings.tolist(), firsts.tolist(), 2 * (reach + _SPARE_WINDOWS) + 1)
    reached = np.ascontiguousarray(stored[:, _SPARE_WINDOWS:-_SPARE_WINDOWS].swapaxes(0, 1))
    cosines = vectors @ to_vectors(reached).reshape(-1, vectors.shape[1]).T
    squares = np.square(np.maximum(cosines, 0, out=cosines), out=cosines).reshape(len(frames), -1, len(stored))
    # A copy may fill only part of the chunk, so score the whole chunk, and also its first, middle and last half.
    shares = np.abs((frames - middle) / (np.ptp(frames) + 1) - np.array([[0], [-0.25], [0], [0.25]]))
    parts = (shares <= np.array([[0.5], [0.26], [0.26], [0.26]]))[:, None] & (askers == np.arange(len(asked))[:, None])
    sizes = parts.sum(axis=2, keepdims=True)
    averaging = (parts / np.maximum(sizes, sizes[0] / 2 / HALF_WORTH)).astype(np.float32).reshape(-1, len(frames))
    on_lines = squares[np.arange(len(frames))[:, None], steps + reach]
    scores = (averaging @ on_lines.reshape(len(frames), -1)).reshape(len(parts), len(asked), -1, len(stored))
    similarities = np.sqrt(scores.max(axis=0))

    # A voice over the copy resembles many stored voices. Ranking each view against its own common similarity keeps
    # those voices from displacing the copy.
    best_lines = similarities.max(axis=1)
    crowds = {view: np.sort(best_lines[views == view].max(axis=0))[-_CROWD:][0] for view in set(views)}
    surpluses = best_lines - np.array([[crowds[view]] for view in views])
    places = np.argsort(-surpluses.max(axis=0))
    best_askers = surpluses.argmax(axis=0)[places]
    lines = similarities[best_askers, :, places].argmax(axis=1)
    slopes, offsets = np.divmod(lines, len(_OFFSET_FRAMES))
    # A line is most exact around the moments that match best, so its position is given at their weighted mean.
    weights = on_lines[:, lines, places] * (askers[:, None] == best_askers) + 1e-9
    pivots = frames @ weights / weights.sum(axis=0)
    line_tempos = tempos[best_askers] * _SLOPES[slopes]
    at_pivots = windows[places] * window_frames + _OFFSET_FRAMES[offsets] + (pivots - middle) * line_tempos
    similarity, surplus = np.stack([best_lines, surpluses])[:, best_askers, places]
    nearby = sketches[places], firsts[places] * window_frames
    return Places(recordings[places], pivots, at_pivots, line_tempos, similarity, surplus, *nearby)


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
