"""Statistics of a few seconds of sound that ignore when things happen in it, and how loud it is.

A network that read the spectrogram itself would need far more clips than most people have labelled.
"""

from __future__ import annotations

from functools import cache

import numpy as np

from acd_core.audio import Floats
from acd_core.spectra import Spectra, band_weights, mel

RATE_HZ, WINDOW_S = 32_000, 5.0
N_BANDS, N_FRAMES = 64, 625
_FFT_SAMPLES, _HOP_SAMPLES = 1024, 256
_RIPPLE_BANDS = (0.8, 2, 6)
# Beats from 25 a second down to one in 1.6 s.
_LAG_FRAMES = (5, 12, 30, 80)
_MAX_LAG_FRAMES = 200
_PADDED_FRAMES = 1024


def band_power(samples: Floats) -> Floats:
    """Return (N_FRAMES, N_BANDS), with silence after a short sound."""
    whole = np.pad(samples, (0, round(WINDOW_S * RATE_HZ) + _FFT_SAMPLES - len(samples)))
    return Spectra(_FFT_SAMPLES, _HOP_SAMPLES).feed(whole)[:N_FRAMES] @ _bank()


def texture(power: Floats) -> Floats:
    power = power / (power.mean() + 1e-20)
    level, loudness = np.log(power + 1e-4), power.sum(axis=1, keepdims=True)
    # The quiet between events says less of their kind.
    weights = np.sqrt(_smoothed(loudness, 6)[0, :, 0].clip(1e-9))
    weights /= weights.sum()
    amplitude = np.sqrt(power @ _means(N_BANDS, 8) + 1e-5)
    parts = (
        weights @ level @ _means(N_BANDS, 16),
        *_changes(level, weights),
        *_peakiness(amplitude, weights),
        _beats(np.log(amplitude) @ _means(8, 4), weights),
        np.sort(np.log(loudness[:, 0] + 0.01))[(np.array([0.1, 0.3, 0.5, 0.7, 0.9, 0.99]) * N_FRAMES).astype(int)],
    )
    return np.concatenate(parts, axis=None, dtype=np.float32)


def _changes(level: Floats, weights: Floats) -> list[Floats]:
    """How much four registers flutter at each rate, and how much their spectra ripple at each fineness."""
    smooth = _smoothed(level, 1, 2, 4, 8, 16, 32, 64)
    flutter = np.diff(smooth, axis=0, prepend=level[None])
    ripples = smooth[1::2, None, ::2] @ _ripple_filters()
    depths = weights @ np.abs(flutter), 2 * weights[::2] @ np.abs(ripples)
    return [np.log(depth @ _means(N_BANDS, 4) + 0.01) for depth in depths]


def _peakiness(amplitude: Floats, weights: Floats) -> list[Floats]:
    """Tells crackle from hiss, and a sound that strikes and fades from one that swells."""
    blurred, level = np.concatenate([amplitude[None], _smoothed(amplitude, 4, 16)]), np.log(amplitude)
    quick, slow = _smoothed(level, 2, 4)
    bursts, rises = level - slow, np.diff(quick, axis=0)
    squares, rise_squares = bursts * bursts, rises * rises
    variance = weights @ squares + 1e-3
    return [
        np.log(blurred.std(axis=1) / blurred.mean(axis=1) + 0.01),
        np.arcsinh(weights @ (squares * bursts) / variance**1.5),
        np.log(weights @ (squares * squares) / variance**2 + 0.1),
        np.arcsinh((rise_squares * rises).mean(axis=0) / (rise_squares.mean(axis=0) + 1e-4) ** 1.5),
    ]


def _beats(level: Floats, weights: Floats) -> Floats:
    """How well each register repeats itself, over each range of lags."""
    swings = (level - _smoothed(level, 32)[0]) * np.sqrt(weights)[:, None]
    likeness = np.fft.irfft(np.abs(np.fft.rfft(swings, _PADDED_FRAMES, axis=0)) ** 2, axis=0)[:_MAX_LAG_FRAMES]
    best: Floats = np.maximum.reduceat(likeness / (likeness[0] + 1e-4), _LAG_FRAMES)
    return best


def _smoothed(cells: Floats, *widths_frames: int) -> Floats:
    """Blur in time with a Gaussian of each width."""
    lead = (_PADDED_FRAMES - N_FRAMES) // 2
    spectrum = np.fft.rfft(np.pad(cells.T, ((0, 0), (lead, _PADDED_FRAMES - N_FRAMES - lead)), "symmetric"))
    exponents = 2 * (np.pi * np.outer(widths_frames, np.fft.rfftfreq(_PADDED_FRAMES))) ** 2
    gains = np.exp(-exponents.clip(max=30), dtype=np.float32)
    blurred = np.fft.irfft(spectrum * gains[:, None]).astype(np.float32, copy=False)
    return blurred[..., lead : lead + N_FRAMES].swapaxes(1, 2)


@cache
def _bank() -> Floats:
    return band_weights(mel(N_BANDS, 30, 14_000), _FFT_SAMPLES, RATE_HZ)


@cache
def _means(n_bands: int, n_groups: int) -> Floats:
    return np.repeat(np.eye(n_groups, dtype=np.float32), n_bands // n_groups, axis=0) * (n_groups / n_bands)


@cache
def _ripple_filters() -> Floats:
    apart = np.subtract.outer(np.arange(N_BANDS), np.arange(N_BANDS))
    blurs = np.exp(-np.minimum((apart / np.array([1e-3, *_RIPPLE_BANDS])[:, None, None]) ** 2 / 2, 30))
    return np.asarray(np.diff(blurs / blurs.sum(axis=1, keepdims=True), axis=0), np.float32)
