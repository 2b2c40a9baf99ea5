"""Transforms that change the timbre of a copy, and leave its timing and pitch alone."""

from __future__ import annotations

import numpy as np
from scipy import signal

from acd_core.audio import Floats
from acd_core.edits.ffmpeg import resampled, through_codec
from acd_core.transform import Studio, Take

# These values were set by hand.
# A filter's upper edge stays at or under this share of the sample rate, because it must be below the Nyquist frequency.
_MAX_EDGE_SHARE = 0.48
# A room's first reflections arrive this long after the direct sound.
_PRE_DELAY_S = 0.008
_VOCODER_WINDOW_S = 0.064
# More rounds of phase estimation would sound cleaner, and take longer.
_GRIFFIN_LIM_ROUNDS = 12


def band_pass(take: Take, low_hz: float, high_hz: float) -> Take:
    """Keep the band from `low_hz` to `high_hz`. The filter runs in both directions, so it adds no delay."""
    edges_hz = [low_hz, min(high_hz, _MAX_EDGE_SHARE * take.rate_hz)]
    sections = signal.butter(4, edges_hz, "bandpass", output="sos", fs=take.rate_hz)
    return take.sounding(signal.sosfiltfilt(sections, take.samples).astype(np.float32))


def crop(take: Take, octaves: float, studio: Studio) -> Take:
    """Keep a band that is `octaves` wide, with a random centre within half an octave of 1 kHz."""
    centre_hz = 1000 * 2 ** studio.rng.uniform(-0.5, 0.5)
    return band_pass(take, centre_hz * 2 ** (-octaves / 2), centre_hz * 2 ** (octaves / 2))


def downsample(take: Take, rate_hz: float, studio: Studio) -> Take:
    """Resample to `rate_hz` and back, which removes everything above half of that rate."""
    return take.sounding(resampled(resampled(take.samples, take.rate_hz, rate_hz), rate_hz, take.rate_hz))


def reverb(take: Take, decay_s: float, studio: Studio) -> Take:
    """Add the reverberation of a room whose sound falls by 60 dB in `decay_s`. A longer decay is also louder."""
    times_s = np.arange(round(decay_s * take.rate_hz)) / take.rate_hz
    response = studio.rng.standard_normal(len(times_s)) * 1e-3 ** (times_s / decay_s) * (times_s > _PRE_DELAY_S)
    response *= np.sqrt(decay_s / (response @ response))
    response[0] = 1
    return take.sounding((signal.fftconvolve(take.samples, response) / np.sqrt(1 + decay_s)).astype(np.float32))


def vocoder(take: Take, n_bands: float, studio: Studio) -> Take:
    """Resynthesise the sound from a mel spectrogram of `n_bands` by Griffin-Lim, to imitate a neural vocoder."""
    window_samples = 2 ** round(np.log2(_VOCODER_WINDOW_S * take.rate_hz))
    frames = {"nperseg": window_samples, "noverlap": window_samples * 3 // 4}
    padded = np.pad(take.samples, (0, window_samples))
    mels = np.log1p(np.fft.rfftfreq(window_samples, 1 / take.rate_hz) / 700)
    knots = np.linspace(0, mels[-1], round(n_bands))
    bank = np.array([np.interp(mels, knots, peak) for peak in np.eye(len(knots))], np.float32)
    # The magnitudes are averaged within each band and then spread over the bins again, which loses their fine detail.
    magnitude = bank.T @ (bank @ np.abs(signal.stft(padded, **frames)[2]) / (bank.sum(axis=1, keepdims=True) + 1e-9))
    spectrum = np.exp(2j * np.pi * studio.rng.random(magnitude.shape)).astype(np.complex64)
    samples: Floats = padded
    for _ in range(_GRIFFIN_LIM_ROUNDS):
        samples = signal.istft(magnitude * spectrum / (np.abs(spectrum) + 1e-20), **frames)[1]
        spectrum = signal.stft(samples, **frames)[2]
    return take.sounding(samples)


def codec(name: str, take: Take, kbps: float, studio: Studio) -> Take:
    """Encode with the codec `name` (mp3, aac or opus) at `kbps`, and decode again."""
    return take.sounding(through_codec(take.samples, take.rate_hz, name, kbps))
