"""Proposes places in the library for one chunk of a query. Recall matters here; precision does not."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from acd_core.audio import Floats
from acd_core.engine import Descriptor
from acd_core.neural.chunks import Chunk
from acd_core.neural.features import Features, describe, to_vectors
from acd_core.neural.frontend import N_BINS
from acd_core.neural.segments import Hits
from acd_core.neural.sketch import window

# A neighbour votes by how far it is above this, or above a little under the last neighbour.
CHANCE_COSINE, VOTE_MARGIN = 0.45, 0.12
# What the best half of a line counts for, against the whole.
HALF_WORTH = 0.68
# The place of this rank shows what similarity is common.
_CROWD = 16
_VOTE_BIN_FRAMES = 48
_SLOPES = np.exp2(np.linspace(-0.36, 0.36, 5))
_OFFSET_FRAMES = np.arange(-24, 25, 8)


@dataclass(frozen=True)
class References:
    """The part of a library that one query may match."""

    search: Callable[[Floats, int], Hits]
    features: Callable[[int], Features]
    window_frames: int
    duration_s: float


class Probe(NamedTuple):
    """A guess at a large change, which is undone before the query is described."""

    tempo: float = 1.0
    pitch_bins: int = 0


@dataclass(frozen=True)
class Questions:
    """A chunk's descriptors as one probe and one view see them, and the query frame that each is centred on."""

    vectors: Floats
    frames: NDArray[np.float64]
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
    # By how much that is above what the same view of the query finds in many places.
    surplus: float = 0.0

    def reference_frame_at(self, query_frame: float) -> float:
        return self.reference_frame + (query_frame - self.query_frame) * self.tempo


def ask(descriptor: Descriptor, chunk: Chunk, probe: Probe) -> list[Questions]:
    frames = np.arange(0, len(chunk.frames) - 0.999, 1 / probe.tempo)
    bins = np.abs(np.arange(N_BINS) + probe.pitch_bins)
    # The nearest frame will do: the network was trained on such stretches.
    power = chunk.frames[np.rint(frames).astype(int)][:, np.minimum(bins, 2 * (N_BINS - 1) - bins)]
    views = describe(descriptor, np.ascontiguousarray(power))
    centres = frames[:: descriptor.hop_frames] + chunk.start - chunk.n_lead
    kept = (centres >= chunk.start) & (centres < chunk.stop) & views[0].any(axis=1)
    # The last view sees through most, and the first is what an unedited copy matches best.
    wanted = range(len(views)) if probe == Probe() else [len(views) - 1]
    return [Questions(views[view, kept], centres[kept], probe, view) for view in wanted]


def retrieve(references: References, asked: Sequence[Questions], n_neighbours: int, n_places: int) -> list[Candidate]:
    """Return candidates, best first: neighbours vote for places, and whole lines through those are scored."""
    asked = [questions for questions in asked if len(questions.frames)]
    if not asked:
        return []
    vectors = np.concatenate([questions.vectors for questions in asked])
    frames = np.concatenate([questions.frames for questions in asked])
    askers = np.repeat(np.arange(len(asked)), [len(questions.frames) for questions in asked])
    tempos, views = np.array([(questions.probe.tempo, questions.view) for questions in asked]).T
    middle = (frames.min() + frames.max()) / 2
    lead_frames = (frames - middle) * tempos[askers]

    hits = references.search(vectors, n_neighbours)
    recordings, windows = _vote(hits, lead_frames, references.window_frames, n_places)
    if not len(recordings):
        return []

    # For each question and line, the window it should match, counted from the place voted for.
    along = lead_frames[:, None, None] * _SLOPES[:, None] + _OFFSET_FRAMES
    steps = np.rint(along / references.window_frames).astype(int).reshape(len(frames), -1)
    reach = int(np.abs(steps).max())
    stored = [
        window(references.features(each).descriptors, at - reach, at + reach + 1)
        for each, at in zip(recordings.tolist(), windows.tolist(), strict=True)
    ]
    cosines = vectors @ to_vectors(np.stack(stored, axis=1)).reshape(-1, vectors.shape[1]).T
    squares = np.square(np.maximum(cosines, 0, out=cosines), out=cosines).reshape(len(frames), -1, len(stored))
    # A copy may fill only part of the chunk: the whole, then three halves.
    shares = np.abs((frames - middle) / (np.ptp(frames) + 1) - np.array([[0], [-0.25], [0], [0.25]]))
    parts = (shares <= np.array([[0.5], [0.26], [0.26], [0.26]]))[:, None] & (askers == np.arange(len(asked))[:, None])
    sizes = parts.sum(axis=2, keepdims=True)
    averaging = (parts / np.maximum(sizes, sizes[0] / 2 / HALF_WORTH)).astype(np.float32).reshape(-1, len(frames))
    on_lines = squares[np.arange(len(frames))[:, None], steps + reach]
    scores = (averaging @ on_lines.reshape(len(frames), -1)).reshape(len(parts), len(asked), -1, len(stored))
    similarities = np.sqrt(scores.max(axis=0))

    # A voice is like many others, and must not crowd out what lies under it.
    best_lines = similarities.max(axis=1)
    crowds = {view: np.sort(best_lines[views == view].max(axis=0))[-_CROWD:][0] for view in set(views)}
    surpluses = best_lines - np.array([[crowds[view]] for view in views])
    places = np.argsort(-surpluses.max(axis=0))
    best_askers = surpluses.argmax(axis=0)[places]
    lines = similarities[best_askers, :, places].argmax(axis=1)
    slopes, offsets = np.divmod(lines, len(_OFFSET_FRAMES))
    # A line is surest where its evidence lies.
    weights = on_lines[:, lines, places] * (askers[:, None] == best_askers) + 1e-9
    pivots = frames @ weights / weights.sum(axis=0)
    line_tempos = tempos[best_askers] * _SLOPES[slopes]
    at_pivots = windows[places] * references.window_frames + _OFFSET_FRAMES[offsets] + (pivots - middle) * line_tempos
    columns = (
        recordings[places],
        pivots,
        at_pivots,
        line_tempos,
        *np.stack([best_lines, surpluses])[:, best_askers, places],
    )
    return list(map(Candidate, *(column.tolist() for column in columns)))


def _vote(
    hits: Hits, lead_frames: NDArray[np.float64], window_frames: int, n_places: int
) -> tuple[NDArray[np.int32], NDArray[np.int64]]:
    """Return the recordings and windows of the best supported places for the middle of the chunk."""
    middle_frames = hits.windows * window_frames - lead_frames[hits.queries]
    keys = hits.recordings.astype(np.int64) * 2**32 + np.floor(middle_frames / _VOTE_BIN_FRAMES).astype(np.int64)
    _, firsts, bins = np.unique(keys, return_index=True, return_inverse=True)
    floors = np.full(len(lead_frames), CHANCE_COSINE, np.float32)
    np.minimum.at(floors, hits.queries, hits.cosines - VOTE_MARGIN)
    weights = (hits.cosines - floors[hits.queries]) ** 2
    votes = np.bincount(bins, weights)
    best = np.argsort(-votes)[:n_places]
    windows = np.rint(np.bincount(bins, weights * middle_frames)[best] / votes[best] / window_frames)
    return hits.recordings[firsts[best]], windows.astype(np.int64)
