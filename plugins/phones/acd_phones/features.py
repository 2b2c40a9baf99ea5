"""Computes mel-frequency cepstral coefficients (MFCCs), and cuts audio into segments where they change."""

from __future__ import annotations

from itertools import pairwise

import numpy as np

from acd_classical.bands import SILENT_POWER, Filterbank
from acd_core.audio import Floats, Integers
from acd_core.spectra import mel

# The values in this file were set by hand. A library's phones depend on them, so a change makes stored phones useless.
N_BANDS = 32
N_CEPSTRA = 13
# The windows are 100 ms long and 20 ms apart.
BANK = Filterbank(mel(N_BANDS, 100, 3600), np.hamming, window_samples=800, hop_samples=160, fft_samples=1024)
# The features are the cepstra and their two derivatives. Of the first cepstrum, which is the level, only the
# derivatives are kept.
N_FEATURES = 3 * N_CEPSTRA - 1
# The mean cepstrum of the second around each frame is subtracted from that frame, which removes any equalisation.
_NEARBY_FRAMES = 51
# This share of that second's mean energy is added to every band. It hides the faint bands, which noise and codecs would
# change. A larger share makes different sounds look more alike.
_FLOOR_SHARE = 0.2
# To find a change, this many frames before a moment are compared with as many after it.
_CHANGE_FRAMES = 6
# This is added to the variances in that comparison, so that a tiny change in a steady sound does not count as large.
_VARIANCE_FLOOR = 0.05
# A cut must be the greatest change within this many frames to each side.
_MIN_SEGMENT_FRAMES = 5
_DCT = np.cos(np.pi / N_BANDS * np.outer(np.arange(N_BANDS) + 0.5, np.arange(N_CEPSTRA))).astype(np.float32)


def cepstra(energies: Floats) -> Floats:
    """Return the coefficients with their first and second derivatives, shaped (n_frames, N_FEATURES)."""
    floor = _FLOOR_SHARE * _moving_mean(energies.mean(axis=1, keepdims=True), _NEARBY_FRAMES) + SILENT_POWER / N_BANDS
    static = np.log(energies + floor) @ _DCT
    deltas = _deltas(static)
    static -= _moving_mean(static, _NEARBY_FRAMES)
    return np.hstack([static[:, 1:], deltas, _deltas(deltas)])


def segment(features: Floats) -> list[Floats]:
    """Cut a piece where Gaussians fitted to the frames before and after differ most, by symmetric KL divergence."""
    static = features[:, : N_CEPSTRA - 1]
    means = _moving_mean(static, _CHANGE_FRAMES)
    variances = np.maximum(_moving_mean(static**2, _CHANGE_FRAMES) - means**2, 0) + _VARIANCE_FLOOR
    before, after = slice(None, -_CHANGE_FRAMES), slice(_CHANGE_FRAMES, None)
    ratios = variances[before] / variances[after]
    squares = (means[before] - means[after]) ** 2
    change = (ratios + 1 / ratios + squares / variances[before] + squares / variances[after]).sum(axis=1)
    cuts = _peaks(change) + _CHANGE_FRAMES // 2
    return [features[first:stop] for first, stop in pairwise([0, *cuts.tolist(), len(features)])]


def _peaks(values: Floats) -> Integers:
    padded = np.pad(values, _MIN_SEGMENT_FRAMES + 1)
    nearby = np.lib.stride_tricks.sliding_window_view(padded, 2 * _MIN_SEGMENT_FRAMES + 1)[1:-1]
    return np.flatnonzero(nearby.argmax(axis=1) == _MIN_SEGMENT_FRAMES)


def _deltas(rows: Floats) -> Floats:
    """Return the slope at each row, by the usual regression over two rows to each side."""
    padded = np.pad(rows, ((2, 2), (0, 0)), mode="edge")
    deltas: Floats = (padded[3:-1] - padded[1:-3] + 2 * (padded[4:] - padded[:-4])) / 10
    return deltas


def _moving_mean(rows: Floats, n_frames: int) -> Floats:
    """Return the mean of the `n_frames` rows around each row, or of fewer near the ends."""
    sums = np.pad(rows, ((1, 0), (0, 0))).cumsum(axis=0, dtype=np.float64)
    firsts = np.arange(len(rows)) - n_frames // 2
    firsts, stops = firsts.clip(0), (firsts + n_frames).clip(max=len(rows))
    means: Floats = ((sums[stops] - sums[firsts]) / (stops - firsts)[:, None]).astype(np.float32)
    return means
