"""Learns phones without labels: cluster segments, then retrain on the phones' own transcriptions until those settle."""

from __future__ import annotations

import math
import warnings
from collections.abc import Sequence

import numpy as np
from numba import njit
from scipy import sparse
from sklearn.cluster import KMeans

from acd_core import Tally
from acd_core.audio import Floats, Integers
from acd_phones.acoustics import Mixtures, Transcription
from acd_phones.features import segment

MAX_PHONES, N_COMPONENTS, MAX_ROUNDS = 1024, 4, 20
# Transcriptions have settled when a round edits fewer than this share of their phones.
SETTLED_SHARE = 0.05
# A component with so many frames may be split in two.
MIN_SPLIT_FRAMES = 60
# Each variance is drawn towards that of all components, as if by so many frames. Copies stray more than originals.
PRIOR_FRAMES = 50.0


def learn(pieces: Sequence[Floats], tally: Tally) -> tuple[Mixtures, list[float]]:
    """Return the phones, and each round's edit distance from the last, for each phone transcribed."""
    features, labels = np.concatenate(pieces), _clustered(pieces)
    n_phones = int(labels.max()) + 1
    mixtures = _fitted(features, labels, np.zeros_like(labels), (1, n_phones))
    before = [Transcription.of(each).phones for each in np.split(labels, np.cumsum([*map(len, pieces)])[:-1])]
    distances: list[float] = []
    for _ in tally.track(range(MAX_ROUNDS), "Learning phones", MAX_ROUNDS):
        paths = list(map(mixtures.transcribe, pieces))
        after = [Transcription.of(path).phones for path in paths]
        distances.append(sum(map(edit_distance, before, after)) / sum(map(len, after)))
        before, labels, growing = after, np.concatenate(paths), len(mixtures.weights) < N_COMPONENTS
        if distances[-1] < SETTLED_SHARE and not growing:
            break
        if growing:
            mixtures = _split(mixtures, np.bincount(labels, minlength=n_phones))
        mixtures = _fitted(features, labels, mixtures.components(features, labels), mixtures.weights.shape)
    return mixtures, distances


def background(pieces: Sequence[Floats]) -> Mixtures:
    """Return one phone for all sound, which shows how well a frame can be explained without knowing it."""
    features = np.concatenate(pieces)
    labels = np.zeros(len(features), np.int64)
    mixtures = _fitted(features, labels, labels, (1, 1))
    for _ in range(4):
        mixtures = _split(mixtures, np.array([len(features)]))
        mixtures = _fitted(features, labels, mixtures.components(features, labels), mixtures.weights.shape)
    return mixtures


def _clustered(pieces: Sequence[Floats]) -> Integers:
    """Return a first phone for each frame: the cluster of its segment."""
    segments = [each for piece in pieces for each in segment(piece)]
    means = np.array([each.mean(axis=0) for each in segments])
    means /= np.sqrt(np.mean([each.var(axis=0) for each in segments], axis=0) + 1e-3)
    distinct = np.unique(means.round(3), axis=0)
    n_phones = min(MAX_PHONES, len(distinct), round(8 * math.sqrt(len(distinct))))
    starts = np.random.default_rng(0).choice(distinct, n_phones, replace=False)
    # It warns of empty clusters, which only leave phones unused.
    with warnings.catch_warnings(action="ignore"):
        labels = KMeans(n_phones, init=starts, max_iter=10).fit_predict(means)
    return np.repeat(labels.astype(np.int64), list(map(len, segments)))


def _fitted(features: Floats, phones: Integers, components: Integers, shape: tuple[int, ...]) -> Mixtures:
    cells, n_frames = np.ravel_multi_index((components, phones), shape), len(features)
    members = sparse.csr_array((np.ones(n_frames), (cells, np.arange(n_frames))), (math.prod(shape), n_frames))
    counts = members.sum(axis=1)[:, None]
    means = members @ features / np.maximum(counts, 1)
    scatter = members @ (features - means.astype(np.float32)[cells]) ** 2
    variances = (scatter + PRIOR_FRAMES * (scatter.sum(axis=0) / n_frames + 1e-2)) / (counts + PRIOR_FRAMES)
    weights = counts.reshape(shape) / np.maximum(counts.reshape(shape).sum(axis=0), 1)
    return Mixtures(
        *(each.astype(np.float32) for each in (means.reshape(*shape, -1), variances.reshape(*shape, -1), weights))
    )


def _split(mixtures: Mixtures, n_frames: Integers) -> Mixtures:
    """Double the components. Those with enough frames become two, a little to either side, and the others gain none."""
    splits = (mixtures.weights * n_frames >= MIN_SPLIT_FRAMES).astype(np.float32)
    signs = np.random.default_rng(len(splits)).choice(np.array([-0.2, 0.2], np.float32), mixtures.means.shape)
    steps = signs * np.sqrt(mixtures.variances) * splits[..., None]
    return Mixtures(
        np.concatenate([mixtures.means + steps, mixtures.means - steps]),
        np.concatenate([mixtures.variances] * 2),
        np.concatenate([mixtures.weights * (1 - splits / 2), mixtures.weights * splits / 2]),
    )


@njit(cache=True)
def edit_distance(one: Integers, other: Integers) -> int:
    row = np.arange(len(other) + 1)
    for i in range(len(one)):
        diagonal, row[0] = row[0], i + 1
        for j in range(len(other)):
            diagonal, row[j + 1] = row[j + 1], min(diagonal + (one[i] != other[j]), row[j] + 1, row[j + 1] + 1)
    return int(row[-1])
