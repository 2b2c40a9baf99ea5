"""Learns phones without labels.

Clusters of similar segments give the first phones. Each round then transcribes the audio with the phones, and fits the
phones again to that transcription, until the transcription hardly changes.
"""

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

# These values were set by hand. More phones and components tell more sounds apart, but need more audio and more time.
# The number of phones is this many times the square root of the number of distinct segments, up to MAX_PHONES.
_PHONES_PER_ROOT_SEGMENTS = 8
MAX_PHONES = 1024
N_COMPONENTS = 4
# The background model's one Gaussian is doubled this many times, which gives up to 16 components.
_BACKGROUND_SPLITS = 4
# Training stops when a round changes less than SETTLED_SHARE of the transcribed phones, or after MAX_ROUNDS.
SETTLED_SHARE = 0.05
MAX_ROUNDS = 20
# A component is split in two only if it has this many frames, or each half would be fitted to too few.
MIN_SPLIT_FRAMES = 60
# The two halves start this many standard deviations to either side of the old mean.
_SPLIT_DEVIATIONS = 0.2
# Each variance is drawn towards the pooled variance of all components, with the weight of this many frames. That keeps
# the Gaussians wide enough for copies, which vary more than the originals that they are fitted to.
PRIOR_FRAMES = 50.0


def learn(pieces: Sequence[Floats], tally: Tally) -> tuple[Mixtures, list[float]]:
    """Learn phones from the features of some pieces of audio.

    Also return, for each round, the edit distance from the previous transcription as a share of the new one's length.
    """
    features = np.concatenate(pieces)
    labels = _clustered(pieces)
    n_phones = int(labels.max()) + 1
    mixtures = _fitted(features, labels, np.zeros_like(labels), (1, n_phones))
    piece_ends = np.cumsum([len(piece) for piece in pieces])
    before = [Transcription.of(each).phones for each in np.split(labels, piece_ends[:-1])]
    distances: list[float] = []
    for _ in tally.track(range(MAX_ROUNDS), "Learning phones", MAX_ROUNDS):
        paths = list(map(mixtures.transcribe, pieces))
        after = [Transcription.of(path).phones for path in paths]
        distances.append(sum(map(edit_distance, before, after)) / sum(map(len, after)))
        before = after
        labels = np.concatenate(paths)
        if len(mixtures.weights) < N_COMPONENTS:
            mixtures = _split(mixtures, np.bincount(labels, minlength=n_phones))
        elif distances[-1] < SETTLED_SHARE:
            break
        mixtures = _fitted(features, labels, mixtures.components(features, labels), mixtures.weights.shape)
    return mixtures, distances


def background(pieces: Sequence[Floats]) -> Mixtures:
    """Return the background model, which is a single mixture fitted to all the frames."""
    features = np.concatenate(pieces)
    labels = np.zeros(len(features), np.int64)
    mixtures = _fitted(features, labels, labels, (1, 1))
    for _ in range(_BACKGROUND_SPLITS):
        mixtures = _split(mixtures, np.array([len(features)]))
        mixtures = _fitted(features, labels, mixtures.components(features, labels), mixtures.weights.shape)
    return mixtures


def _clustered(pieces: Sequence[Floats]) -> Integers:
    """Return a first phone for each frame, which is the k-means cluster of the frame's segment."""
    segments = [each for piece in pieces for each in segment(piece)]
    means = np.array([each.mean(axis=0) for each in segments])
    means /= np.sqrt(np.mean([each.var(axis=0) for each in segments], axis=0) + 1e-3)
    distinct = np.unique(means.round(3), axis=0)
    n_phones = min(MAX_PHONES, len(distinct), round(_PHONES_PER_ROOT_SEGMENTS * math.sqrt(len(distinct))))
    starts = np.random.default_rng(0).choice(distinct, n_phones, replace=False)
    # KMeans warns about empty clusters, which do no harm here: they only leave some phones unused.
    with warnings.catch_warnings(action="ignore"):
        labels = KMeans(n_phones, init=starts, max_iter=10).fit_predict(means)
    return np.repeat(labels.astype(np.int64), list(map(len, segments)))


def _fitted(features: Floats, phones: Integers, components: Integers, shape: tuple[int, ...]) -> Mixtures:
    """Fit each Gaussian to the frames that are assigned to it. `shape` is (n_components, n_phones)."""
    cells = np.ravel_multi_index((components, phones), shape)
    n_frames = len(features)
    members = sparse.csr_array((np.ones(n_frames), (cells, np.arange(n_frames))), (math.prod(shape), n_frames))
    counts = members.sum(axis=1)[:, None]
    means = members @ features / np.maximum(counts, 1)
    scatter = members @ (features - means.astype(np.float32)[cells]) ** 2
    variances = (scatter + PRIOR_FRAMES * (scatter.sum(axis=0) / n_frames + 1e-2)) / (counts + PRIOR_FRAMES)
    weights = counts.reshape(shape) / np.maximum(counts.reshape(shape).sum(axis=0), 1)
    return Mixtures(
        means=means.reshape(*shape, -1).astype(np.float32),
        variances=variances.reshape(*shape, -1).astype(np.float32),
        weights=weights.astype(np.float32),
    )


def _split(mixtures: Mixtures, n_frames: Integers) -> Mixtures:
    """Double the number of components, given each phone's number of frames.

    A component with enough frames becomes two that share its weight. Any other gets a partner of weight 0.
    """
    splits = (mixtures.weights * n_frames >= MIN_SPLIT_FRAMES).astype(np.float32)
    either_way = np.array([-_SPLIT_DEVIATIONS, _SPLIT_DEVIATIONS], np.float32)
    deviations = np.random.default_rng(len(splits)).choice(either_way, mixtures.means.shape)
    steps = deviations * np.sqrt(mixtures.variances) * splits[..., None]
    return Mixtures(
        np.concatenate([mixtures.means + steps, mixtures.means - steps]),
        np.concatenate([mixtures.variances] * 2),
        np.concatenate([mixtures.weights * (1 - splits / 2), mixtures.weights * splits / 2]),
    )


@njit(cache=True)
def edit_distance(one: Integers, other: Integers) -> int:
    """Return the Levenshtein distance between two strings of phones."""
    row = np.arange(len(other) + 1)
    for i in range(len(one)):
        diagonal = row[0]
        row[0] = i + 1
        for j in range(len(other)):
            above = row[j + 1]
            row[j + 1] = min(diagonal + (one[i] != other[j]), row[j] + 1, above + 1)
            diagonal = above
    return int(row[-1])
