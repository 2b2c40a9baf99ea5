"""Trains the SVM that tells copies from unknown songs, using only the library's own audio.

Each trial searches the library for a snippet of that audio. A positive trial uses a degraded copy. A negative one uses
a decoy, which plays backwards or at a tempo that the search cannot follow. A decoy is a copy of nothing, even if the
library holds duplicates.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

from acd_classical.matcher import best_runs
from acd_core import Effort, Tally
from acd_core.audio import Doubles, Floats
from acd_core.odds import Chances
from acd_phones.features import BANK, N_BANDS
from acd_phones.model import Model
from acd_phones.songs import Songs
from acd_phones.window import PhoneWindow

# Scores suppose four queries without a copy for each query with one, while the trials have one for each.
_DECOY_WEIGHT = 4

# The remaining values, and the ranges in `_degraded`, were set by hand.
# There is a trial for each second that the phones were learnt from, within these limits. More trials take longer.
MIN_TRIALS = 200
MAX_TRIALS = 800
# The SVM is not trained on fewer examples of either class than this.
_MIN_EXAMPLES = 10
# There are few examples, so the SVM's weights are regularised strongly. The scaling mostly spares its intercept.
_SVM_C = 0.03
_INTERCEPT_SCALING = 10
# The range of the snippets' lengths.
_SNIPPET_S = (1.5, 10.0)
# Half of the copies change tempo, by up to this share.
_MAX_TEMPO_CHANGE = 0.1
# A decoy's tempo is one of these. Half play backwards, and the others lie well outside the tempos that are searched.
_DECOY_TEMPOS = (-1, -1, 0.65, 1.5)
# A copy's run is a positive example only if it is this near the true place. Any other run may be a repeat.
_MAX_ERROR_S = 0.2


class Piece(NamedTuple):
    """A stretch of a stored recording's band energies, which the phones were learnt from."""

    recording: int
    first_frame: int
    energies: Floats


def fit(model: Model, songs: Songs, pieces: Sequence[Piece], tally: Tally) -> Doubles | None:
    """Return the weights for `Model.detector`, or None if the audio gives too few examples of either class."""
    rng = np.random.default_rng(0)
    n_trials = int(np.clip(model.trained_s, MIN_TRIALS, MAX_TRIALS))
    trials = tally.track(range(n_trials), "Learning to reject", n_trials)
    examples = [each for number in trials for each in _trial(model, songs, pieces, rng, is_copy=number % 2 == 0)]
    measures = np.array([measures for measures, _ in examples])
    labels = np.array([is_copy for _, is_copy in examples])
    if min(np.count_nonzero(labels), np.count_nonzero(labels == 0)) < _MIN_EXAMPLES:
        return None

    weights = np.where(labels, 1, _DECOY_WEIGHT)
    scaler = StandardScaler().fit(measures)
    standardised = scaler.transform(measures)
    svm = LinearSVC(C=_SVM_C, intercept_scaling=_INTERCEPT_SCALING).fit(standardised, labels, weights)
    # Platt scaling turns the SVM's margins into log odds. Its penalty keeps the slope finite even if the classes
    # do not overlap.
    platt = LogisticRegression(alpha=1).fit(svm.decision_function(standardised)[:, None], labels, weights)

    # The three steps are all linear, so they fold into one hyperplane.
    slopes = svm.coef_[0] / scaler.scale_
    plane = platt.coef_[0, 0] * np.append(slopes, svm.intercept_[0] - slopes @ scaler.mean_)
    # The trials searched this whole library, while an engine gives its odds for a library of one hour.
    plane[-1] += platt.intercept_[0] + Chances().log(0, songs.contents().total_size * BANK.frame_s)
    return np.asarray(plane)


def _trial(
    model: Model, songs: Songs, pieces: Sequence[Piece], rng: np.random.Generator, *, is_copy: bool
) -> Iterator[tuple[Doubles, bool]]:
    """Search for one random copy or decoy, and yield the measures and label of each run that is a usable example."""
    piece, other = (pieces[n] for n in rng.integers(len(pieces), size=2))
    tempo = 1 + rng.choice([0, _MAX_TEMPO_CHANGE]) * rng.uniform(-1, 1) if is_copy else rng.choice(_DECOY_TEMPOS)
    positions = _snippet_positions(len(piece.energies), tempo, rng)
    energies = _degraded(_interpolated(piece.energies, positions), other.energies, rng)

    # Half of the snippets are surrounded by other sound.
    room_frames = int(_SNIPPET_S[1] / BANK.frame_s - len(positions)) // 2
    n_before, n_after = rng.integers(max(1, room_frames), size=2) * rng.integers(2)
    before, after = (_unrelated(other.energies, count, energies, rng) for count in (n_before, n_after))

    among = None
    if not is_copy and tempo > 0:
        # A decoy that plays forwards may still resemble its own song, so that song is left out if there are others.
        among = (songs.contents().sizes.keys() - {piece.recording}) or None
    window = PhoneWindow(model, songs, np.vstack([before, energies, after]), among, Effort.NORMAL)
    middle = len(positions) // 2
    for run in best_runs(window):
        error_s = (run.line.at(n_before + middle) - piece.first_frame - positions[middle]) * BANK.frame_s
        if not is_copy or (run.line.recording == piece.recording and abs(error_s) < _MAX_ERROR_S):
            yield window.measures(run), is_copy


def _snippet_positions(n_piece_frames: int, tempo: float, rng: np.random.Generator) -> Doubles:
    """Return the fractional frames of a piece that a random snippet plays at `tempo`."""
    n_frames = int(np.exp(rng.uniform(*np.log(_SNIPPET_S))) / BANK.frame_s)
    last = n_piece_frames - 1
    positions = np.arange(min(n_frames, int(last / abs(tempo)) + 1), dtype=np.float64) * tempo
    positions += rng.random() * (last - np.ptp(positions)) - positions.min()
    return positions


def _degraded(energies: Floats, other: Floats, rng: np.random.Generator) -> Floats:
    """Imitate a change of pitch, an equaliser, added noise and added sound. Each is applied half of the time."""
    pitch_amount, eq_amount, noise_amount, other_amount = rng.random(4) * rng.integers(2, size=4)
    bands = np.arange(N_BANDS)
    # The pitch moves by up to 0.6 of a band.
    energies = _interpolated(energies.T, (bands + pitch_amount * rng.choice([-0.6, 0.6])).clip(0, N_BANDS - 1)).T
    # The equaliser is a curve through four points, each within 8 dB of flat.
    energies = energies * 10 ** (eq_amount * np.interp(bands, [0, 10, 20, 31], rng.uniform(-0.8, 0.8, 4)))
    # The noise has a random slope. It and the other sound are each added 5 to 30 dB under the snippet.
    noise = rng.gamma(4, size=energies.shape) * (bands + 1.0) ** rng.uniform(-1, 1)
    for added, amount in ((noise, noise_amount), (other, other_amount)):
        energies = energies + _unrelated(added, len(energies), energies, rng) * 10 ** (2.5 * amount - 3)
    return np.asarray(energies, np.float32)


def _unrelated(other: Floats, n_frames: int, like: Floats, rng: np.random.Generator) -> Floats:
    """Return `n_frames` of `other`, made as loud as `like`, and played backwards so that they are a copy of nothing."""
    frames = other.take(rng.integers(len(other)) - np.arange(n_frames), axis=0, mode="wrap")
    return np.asarray(frames * like.mean() / (other.mean() + 1e-12), np.float32)


def _interpolated(rows: Floats, positions: Doubles) -> Floats:
    """Return the rows at fractional positions, by linear interpolation."""
    before = positions.astype(int)
    shares = (positions % 1).astype(np.float32)[:, None]
    between: Floats = rows[before] * (1 - shares) + rows.take(before + 1, axis=0, mode="clip") * shares
    return between
