"""Transforms that mix in other sound. Each amount is the level of the copy above that of the other sound, in dB."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from acd_core.audio import Floats
from acd_core.transform import Studio, Take

# This many recordings play at once in a background. The number was set by hand.
_BACKGROUND_LAYERS = 3
# The spectrum of noise is flat under this frequency. Otherwise most of the power of brown noise would be inaudible.
_NOISE_CORNER_HZ = 60


def backing_track(take: Take, draw: Callable[[], Floats]) -> Floats:
    """Join clips from `draw` end to end, to the length and the level of the take."""
    parts = [draw()]
    while sum(map(len, parts)) < len(take.samples):
        parts.append(draw())
    return _levelled(np.concatenate(parts)[: len(take.samples)], take)


def noise(take: Take, snr_db: float, studio: Studio) -> Take:
    """Add noise of a random colour between white and brown."""
    hz = np.fft.rfftfreq(len(take.samples), 1 / take.rate_hz)
    white = np.fft.rfft(studio.rng.standard_normal(len(take.samples)))
    spectrum = white / np.maximum(hz, _NOISE_CORNER_HZ) ** studio.rng.random()
    return _added(take, np.fft.irfft(spectrum, len(take.samples)).astype(np.float32), snr_db)


def background(take: Take, snr_db: float, studio: Studio) -> Take:
    """Add several other recordings at once."""
    layers = [backing_track(take, studio.other) for _ in range(_BACKGROUND_LAYERS)]
    return _added(take, np.sum(layers, axis=0), snr_db)


def mixup(take: Take, snr_db: float, studio: Studio) -> Take:
    """Add one other recording."""
    return _added(take, backing_track(take, studio.other), snr_db)


def talk(take: Take, snr_db: float, studio: Studio) -> Take:
    """Add speech."""
    return _added(take, backing_track(take, studio.speech), snr_db)


def _levelled(samples: Floats, take: Take) -> Floats:
    levelled: Floats = samples * np.float32(take.rms / (np.sqrt(np.mean(np.square(samples))) + 1e-9))
    return levelled


def _added(take: Take, samples: Floats, snr_db: float) -> Take:
    return take.sounding(take.samples + _levelled(samples, take) * np.float32(10 ** (-snr_db / 20)))
