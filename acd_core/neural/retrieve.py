"""Proposes places in the library for one chunk of a query. Recall matters here; precision does not."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from acd_core.audio import Floats
from acd_core.engine import Descriptor
from acd_core.neural.chunks import Chunk
from acd_core.neural.features import Features, describe, to_vectors
from acd_core.neural.frontend import BINS_PER_OCTAVE, N_BINS
from acd_core.neural.segments import Hits
from acd_core.neural.sketch import window

N_NEIGHBOURS = 24
N_RESCORED = 64
# A neighbour votes by how far it is above this.
CHANCE_COSINE = 0.3
_VOTE_BIN_FRAMES = 48
_SLOPES = np.exp2(np.linspace(-0.4, 0.4, 7))
_OFFSET_FRAMES = np.arange(-30, 31, 6)


@dataclass(frozen=True)
class References:
    """The part of a library that one query may match."""

    search: Callable[[Floats, int], Hits]
    features: Callable[[int], Features]
    window_frames: int
    duration_s: float


@dataclass(frozen=True)
class Probe:
    """A guess at a large change, which is undone before the query is described."""

    tempo: float = 1.0
    pitch_bins: int = 0


_FAR = 7
PROBES = (
    Probe(),
    Probe(2 ** (_FAR / BINS_PER_OCTAVE), _FAR),
    Probe(2 ** (-_FAR / BINS_PER_OCTAVE), -_FAR),
)


@dataclass(frozen=True)
class Questions:
    """A chunk's descriptors as one probe sees them, and the query frame that each is centred on."""

    vectors: Floats
    frames: NDArray[np.float64]
    probe: Probe


@dataclass(frozen=True)
class Candidate:
    """A rough line: `query_frame` is near `reference_frame`, and time runs at about `tempo`."""

    recording: int
    query_frame: float
    reference_frame: float
    tempo: float
    similarity: float


def ask(descriptor: Descriptor, chunk: Chunk, probe: Probe) -> Questions:
    frames = np.arange(0, len(chunk.frames) - 0.999, 1 / probe.tempo)
    bins = np.abs(np.arange(N_BINS) + probe.pitch_bins)
    # The nearest frame will do: the network was trained on rougher stretches than that.
    power = chunk.frames[np.rint(frames).astype(int)][:, np.minimum(bins, 2 * (N_BINS - 1) - bins)]
    vectors = describe(descriptor, np.ascontiguousarray(power))
    centres = frames[:: descriptor.hop_frames] + chunk.start - chunk.n_lead
    kept = (centres >= chunk.start) & (centres < chunk.stop) & vectors.any(axis=1)
    return Questions(vectors[kept], centres[kept], probe)


def retrieve(references: References, asked: Sequence[Questions]) -> list[Candidate]:
    """Return candidates, best first: neighbours vote for places, and whole lines through those are scored."""
    asked = [questions for questions in asked if len(questions.frames)]
    if not asked:
        return []
    vectors = np.concatenate([questions.vectors for questions in asked])
    frames = np.concatenate([questions.frames for questions in asked])
    probes = np.concatenate([np.full(len(questions.frames), n) for n, questions in enumerate(asked)])
    tempos = np.array([questions.probe.tempo for questions in asked])[probes]
    middle = (frames.min() + frames.max()) / 2
    lead_frames = (frames - middle) * tempos

    hits = references.search(vectors, N_NEIGHBOURS)
    places = _vote(hits, hits.windows * references.window_frames - lead_frames[hits.queries], references.window_frames)
    if not places:
        return []

    # For each question and line, the window it should match, counted from the place voted for.
    along = lead_frames[:, None, None] * _SLOPES[:, None] + _OFFSET_FRAMES
    steps = np.rint(along / references.window_frames).astype(int).reshape(len(frames), -1)
    reach = int(np.abs(steps).max())
    stored = np.stack(
        [window(references.features(each).descriptors, at - reach, at + reach + 1) for each, at in places]
    )
    surplus = np.maximum(to_vectors(stored).reshape(-1, vectors.shape[1]) @ vectors.T, 0) ** 2
    surplus = np.ascontiguousarray(surplus.reshape(len(places), -1).T)
    on_lines = surplus[(steps + reach) * len(frames) + np.arange(len(frames))[:, None]]
    of_probe = probes == np.arange(len(asked))[:, None]
    averaging = (of_probe / of_probe.sum(axis=1, keepdims=True)).astype(np.float32)
    scores = (averaging @ on_lines.reshape(len(frames), -1)).reshape(-1, len(places))

    candidates = []
    for n, (best, (recording, at)) in enumerate(zip(scores.argmax(axis=0), places, strict=True)):
        probe, slope, offset = np.unravel_index(best, (len(asked), len(_SLOPES), len(_OFFSET_FRAMES)))
        weights = on_lines[:, slope * len(_OFFSET_FRAMES) + offset, n] * of_probe[probe] + 1e-9
        # The line is surest where its evidence lies.
        pivot = float(weights @ frames / weights.sum())
        tempo = float(asked[probe].probe.tempo * _SLOPES[slope])
        reference_frame = at * references.window_frames + _OFFSET_FRAMES[offset] + (pivot - middle) * tempo
        candidates.append(Candidate(recording, pivot, float(reference_frame), tempo, float(np.sqrt(scores[best, n]))))
    return sorted(candidates, key=lambda candidate: -candidate.similarity)


def _vote(hits: Hits, middle_frames: NDArray[np.float64], window_frames: int) -> list[tuple[int, int]]:
    """Return the best supported (recording, window) places for the middle of the chunk."""
    keys = hits.recordings.astype(np.int64) * 2**32 + np.floor(middle_frames / _VOTE_BIN_FRAMES).astype(np.int64)
    _, firsts, bins = np.unique(keys, return_index=True, return_inverse=True)
    weights = np.maximum(hits.cosines - CHANCE_COSINE, 0.01) ** 3
    votes = np.bincount(bins, weights)
    windows = np.rint(np.bincount(bins, weights * middle_frames) / votes / window_frames)
    return [(int(hits.recordings[firsts[n]]), int(windows[n])) for n in np.argsort(-votes)[:N_RESCORED]]
