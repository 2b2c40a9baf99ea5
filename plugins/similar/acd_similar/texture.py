"""Computes the texture of a few seconds of sound: statistics that ignore its level and when its events happen.

The network reads these statistics because, if it read the spectrogram itself, it would need far more clips than most
people have labelled. The statistics and their constants were chosen by hand. Changing any of them needs a new
`model.METHOD`.
"""

from __future__ import annotations

from functools import cache

import numpy as np

from acd_core.audio import Floats
from acd_core.spectra import Spectra, band_weights, mel

# A window is 5 s long, and has 625 frames of 8 ms in 64 mel bands.
RATE_HZ = 32_000
WINDOW_S = 5.0
N_BANDS = 64
N_FRAMES = 625
_FFT_SAMPLES = 1024
_HOP_SAMPLES = 256
# Spectral ripple is measured between Gaussian blurs of these widths.
_RIPPLE_WIDTHS_BANDS = (0.8, 2, 6)
# Periodicity is measured in ranges of lag that begin at these values, from 40 ms up to a limit of 1.6 s.
_LAG_FRAMES = (5, 12, 30, 80)
_MAX_LAG_FRAMES = 200
# FFTs along time have this length, so that the end of the window does not wrap round to its start.
_PADDED_FRAMES = 1024
_LOUDNESS_QUANTILES = np.array([0.1, 0.3, 0.5, 0.7, 0.9, 0.99])


def band_power(samples: Floats) -> Floats:
    """Return the mel power of at most one window, shaped (N_FRAMES, N_BANDS). A short sound is padded with silence."""
    whole = np.pad(samples, (0, round(WINDOW_S * RATE_HZ) + _FFT_SAMPLES - len(samples)))
    return Spectra(_FFT_SAMPLES, _HOP_SAMPLES).feed(whole)[:N_FRAMES] @ _bank()


def texture(power: Floats) -> Floats:
    """Return the statistics of one window's `band_power`, as a flat vector."""
    power = power / (power.mean() + 1e-20)
    level = np.log(power + 1e-4)
    loudness = power.sum(axis=1, keepdims=True)
    # Loud frames get more weight, because the quiet between events says little about the kind of sound.
    weights = np.sqrt(_smoothed(loudness, 6)[0, :, 0].clip(1e-9))
    weights /= weights.sum()
    amplitude = np.sqrt(power @ _means(N_BANDS, 8) + 1e-5)
    parts = (
        weights @ level @ _means(N_BANDS, 16),
        *_modulation_depths(level, weights),
        *_envelope_moments(amplitude, weights),
        _periodicity(np.log(amplitude) @ _means(8, 4), weights),
        np.sort(np.log(loudness[:, 0] + 0.01))[(_LOUDNESS_QUANTILES * N_FRAMES).astype(int)],
    )
    return np.concatenate(parts, axis=None, dtype=np.float32)


def _modulation_depths(level: Floats, weights: Floats) -> list[Floats]:
    """Return how deeply each quarter of the bands is modulated, at each rate in time and each scale in frequency."""
    smooth = _smoothed(level, 1, 2, 4, 8, 16, 32, 64)
    flutter = np.diff(smooth, axis=0, prepend=level[None])
    ripples = smooth[1::2, None, ::2] @ _ripple_filters()
    depths = weights @ np.abs(flutter), 2 * weights[::2] @ np.abs(ripples)
    return [np.log(depth @ _means(N_BANDS, 4) + 0.01) for depth in depths]


def _envelope_moments(amplitude: Floats, weights: Floats) -> list[Floats]:
    """Return the spread, skewness and kurtosis of each band's envelope, and the skewness of its slope.

    These tell crackle from hiss, and a sound that strikes and fades from one that swells.
    """
    blurred = np.concatenate([amplitude[None], _smoothed(amplitude, 4, 16)])
    level = np.log(amplitude)
    quick, slow = _smoothed(level, 2, 4)
    bursts = level - slow
    rises = np.diff(quick, axis=0)
    squares = bursts * bursts
    rise_squares = rises * rises
    variance = weights @ squares + 1e-3
    return [
        np.log(blurred.std(axis=1) / blurred.mean(axis=1) + 0.01),
        np.arcsinh(weights @ (squares * bursts) / variance**1.5),
        np.log(weights @ (squares * squares) / variance**2 + 0.1),
        np.arcsinh((rise_squares * rises).mean(axis=0) / (rise_squares.mean(axis=0) + 1e-4) ** 1.5),
    ]


def _periodicity(level: Floats, weights: Floats) -> Floats:
    """Return the highest autocorrelation of each band's level within each range of lags."""
    swings = (level - _smoothed(level, 32)[0]) * np.sqrt(weights)[:, None]
    correlation = np.fft.irfft(np.abs(np.fft.rfft(swings, _PADDED_FRAMES, axis=0)) ** 2, axis=0)[:_MAX_LAG_FRAMES]
    best: Floats = np.maximum.reduceat(correlation / (correlation[0] + 1e-4), _LAG_FRAMES)
    return best


def _smoothed(cells: Floats, *widths_frames: int) -> Floats:
    """Blur in time with a Gaussian of each width. The result is shaped (n_widths, N_FRAMES, n_bands)."""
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
    """Return the matrix that averages `n_bands` in `n_groups` of neighbours."""
    return np.repeat(np.eye(n_groups, dtype=np.float32), n_bands // n_groups, axis=0) * (n_groups / n_bands)


@cache
def _ripple_filters() -> Floats:
    """Return band-pass filters along frequency, as the differences of successive Gaussian blurs."""
    gaps = np.subtract.outer(np.arange(N_BANDS), np.arange(N_BANDS))
    blurs = np.exp(-np.minimum((gaps / np.array([1e-3, *_RIPPLE_WIDTHS_BANDS])[:, None, None]) ** 2 / 2, 30))
    return np.asarray(np.diff(blurs / blurs.sum(axis=1, keepdims=True), axis=0), np.float32)
