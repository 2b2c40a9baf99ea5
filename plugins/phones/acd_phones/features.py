"""MFCCs, and where they change."""

from __future__ import annotations

from itertools import pairwise

import numpy as np

from acd_classical.bands import SILENT_POWER, Filterbank
from acd_core.audio import Floats, Integers
from acd_core.spectra import mel

N_BANDS, N_CEPSTRA = 32, 13
BANK = Filterbank(mel(N_BANDS, 100, 3600), np.hamming, window_samples=800, hop_samples=160, fft_samples=1024)
# The first cepstrum is the level, of which only the changes are kept.
N_FEATURES = 3 * N_CEPSTRA - 1
# Each frame is heard against the second around it. Its mean spectrum is taken off, and with that any EQ.
_NEARBY_FRAMES = 51
# Bands with less than this share of the mean energy there are lost to noise and codecs, and so are covered up.
_FLOOR_SHARE = 0.2
_CHANGE_FRAMES, _MIN_SEGMENT_FRAMES = 6, 5
_COSINES = np.cos(np.pi / N_BANDS * np.outer(np.arange(N_BANDS) + 0.5, np.arange(N_CEPSTRA))).astype(np.float32)


def cepstra(energies: Floats) -> Floats:
    """Return the coefficients with their first and second derivatives, shaped (n_frames, N_FEATURES)."""
    floor = _FLOOR_SHARE * _around(energies.mean(axis=1, keepdims=True), _NEARBY_FRAMES) + SILENT_POWER / N_BANDS
    static = np.log(energies + floor) @ _COSINES
    slopes = _slopes(static)
    static -= _around(static, _NEARBY_FRAMES)
    return np.hstack([static[:, 1:], slopes, _slopes(slopes)])


def segment(features: Floats) -> list[Floats]:
    """Cut where Gaussians fitted to the frames before and after differ most, by symmetric KL divergence."""
    static = features[:, : N_CEPSTRA - 1]
    means = _around(static, _CHANGE_FRAMES)
    variances = np.maximum(_around(static**2, _CHANGE_FRAMES) - means**2, 0) + 0.05
    before, after = slice(None, -_CHANGE_FRAMES), slice(_CHANGE_FRAMES, None)
    ratios, squares = variances[before] / variances[after], (means[before] - means[after]) ** 2
    change = (ratios + 1 / ratios + squares / variances[before] + squares / variances[after]).sum(axis=1)
    cuts = _peaks(change) + _CHANGE_FRAMES // 2
    return [features[first:stop] for first, stop in pairwise([0, *cuts.tolist(), len(features)])]


def _peaks(values: Floats) -> Integers:
    padded = np.pad(values, _MIN_SEGMENT_FRAMES + 1)
    nearby = np.lib.stride_tricks.sliding_window_view(padded, 2 * _MIN_SEGMENT_FRAMES + 1)[1:-1]
    return np.flatnonzero(nearby.argmax(axis=1) == _MIN_SEGMENT_FRAMES)


def _slopes(rows: Floats) -> Floats:
    padded = np.pad(rows, ((2, 2), (0, 0)), mode="edge")
    slopes: Floats = (padded[3:-1] - padded[1:-3] + 2 * (padded[4:] - padded[:-4])) / 10
    return slopes


def _around(rows: Floats, n_frames: int) -> Floats:
    """Return the mean of the `n_frames` rows around each, or of those that there are."""
    sums = np.pad(rows, ((1, 0), (0, 0))).cumsum(axis=0, dtype=np.float64)
    firsts = np.arange(len(rows)) - n_frames // 2
    firsts, stops = firsts.clip(0), (firsts + n_frames).clip(max=len(rows))
    means: Floats = ((sums[stops] - sums[firsts]) / (stops - firsts)[:, None]).astype(np.float32)
    return means
