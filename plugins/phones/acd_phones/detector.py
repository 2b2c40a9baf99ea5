"""Trains the SVM that rejects unknown songs, on the library's own audio: roughened copies, and decoys."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

from acd_classical.matcher import runs
from acd_core import Effort, Tally
from acd_core.audio import Doubles, Floats
from acd_core.odds import Chances
from acd_phones.features import BANK, N_BANDS
from acd_phones.model import Model
from acd_phones.songs import Songs
from acd_phones.window import PhoneWindow

# A trial for each second that the phones were learnt from, within these.
MIN_TRIALS, MAX_TRIALS = 200, 800
# Scores suppose four queries without a copy for each with one, and here there is one for each.
_DECOY_WEIGHT = 4
_SNIPPET_S = (1.5, 10.0)
_MIN_EXAMPLES = 10


class Piece(NamedTuple):
    recording: int
    first_frame: int
    energies: Floats


def fit(model: Model, songs: Songs, pieces: Sequence[Piece], tally: Tally) -> Doubles | None:
    """Return the model's `detector`, or None if the audio is too little to show both kinds."""
    rng, n_trials = np.random.default_rng(0), int(np.clip(model.trained_s, MIN_TRIALS, MAX_TRIALS))
    trials = tally.track(range(n_trials), "Learning to reject", n_trials)
    rows = [row for number in trials for row in _trial(model, songs, pieces, rng, is_copy=number % 2 == 0)]
    scores, labels = np.array([row[0] for row in rows]), np.array([row[1] for row in rows])
    if min(np.count_nonzero(labels), np.count_nonzero(labels == 0)) < _MIN_EXAMPLES:
        return None
    scaler, weights = StandardScaler().fit(scores), np.where(labels, 1, _DECOY_WEIGHT)
    svm = LinearSVC(C=0.03, intercept_scaling=10).fit(standard := scaler.transform(scores), labels, weights)
    # Platt's scaling. Its penalty keeps the slope finite where the two kinds never overlap.
    platt = LogisticRegression(C=1).fit(svm.decision_function(standard)[:, None], labels, weights)
    slopes = svm.coef_[0] / scaler.scale_
    plane = platt.coef_[0, 0] * np.append(slopes, svm.intercept_[0] - slopes @ scaler.mean_)
    plane[-1] += platt.intercept_[0] + Chances().log(0, songs.contents().total_size * BANK.frame_s)
    return np.asarray(plane)


def _trial(
    model: Model, songs: Songs, pieces: Sequence[Piece], rng: np.random.Generator, *, is_copy: bool
) -> Iterator[tuple[Doubles, bool]]:
    piece, other = (pieces[n] for n in rng.integers(len(pieces), size=2))
    # A decoy plays backwards, or too far from its tempo to be followed. So duplicates in the library do no harm.
    tempo = 1 + rng.choice([0, 0.1]) * rng.uniform(-1, 1) if is_copy else rng.choice([-1, -1, 0.65, 1.5])
    n_frames = int(np.exp(rng.uniform(*np.log(_SNIPPET_S))) / BANK.frame_s)
    last = len(piece.energies) - 1
    places = np.arange(min(n_frames, int(last / abs(tempo)) + 1)) * tempo
    places += rng.random() * (last - np.ptp(places)) - places.min()
    energies = _roughened(_between(piece.energies, places), other.energies, rng)
    # Half lie inside other sound.
    room_frames = int(_SNIPPET_S[1] / BANK.frame_s - len(places)) // 2
    n_before, n_after = rng.integers(max(1, room_frames), size=2) * rng.integers(2)
    before, after = (_stranger(other.energies, count, energies, rng) for count in (n_before, n_after))
    # Where there are other songs, a decoy that plays forwards is not tried against its own.
    among = None if is_copy or tempo < 0 else songs.contents().sizes.keys() - {piece.recording} or None
    window = PhoneWindow(model, songs, np.vstack([before, energies, after]), among, Effort.NORMAL)
    middle = len(places) // 2
    for run in runs(window):
        error_s = (run.line.at(n_before + middle) - piece.first_frame - places[middle]) * BANK.frame_s
        if not is_copy or (run.line.recording == piece.recording and abs(error_s) < 0.2):
            yield window.scores(run), is_copy


def _roughened(energies: Floats, other: Floats, rng: np.random.Generator) -> Floats:
    """Add, each half the time, what a change of pitch, EQ, noise and other sound would."""
    amounts = rng.random(4) * rng.integers(2, size=4)
    bands = np.arange(N_BANDS)
    energies = _between(energies.T, (bands + amounts[0] * rng.choice([-0.6, 0.6])).clip(0, N_BANDS - 1)).T
    energies = energies * 10 ** (amounts[1] * np.interp(bands, [0, 10, 20, 31], rng.uniform(-0.8, 0.8, 4)))
    noise = rng.gamma(4, size=energies.shape) * (bands + 1.0) ** rng.uniform(-1, 1)
    for added, amount in zip((noise, other), amounts[2:], strict=True):
        energies = energies + _stranger(added, len(energies), energies, rng) * 10 ** (2.5 * amount - 3)
    return np.asarray(energies, np.float32)


def _stranger(other: Floats, n_frames: int, like: Floats, rng: np.random.Generator) -> Floats:
    """Return some of `other`, backwards so that it is no copy, and as loud as `like`."""
    frames = other.take(rng.integers(len(other)) - np.arange(n_frames), axis=0, mode="wrap")
    return np.asarray(frames * like.mean() / (other.mean() + 1e-12), np.float32)


def _between(rows: Floats, places: Doubles) -> Floats:
    before, shares = places.astype(int), (places % 1).astype(np.float32)[:, None]
    between: Floats = rows[before] * (1 - shares) + rows.take(before + 1, axis=0, mode="clip") * shares
    return between
