"""Transforms that add other sound. Each amount is the copy's level over the other's, in decibels."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from acd_core.audio import Floats
from acd_core.transform import Studio, Take

_BACKGROUND_LAYERS = 3


def bed(take: Take, draw: Callable[[], Floats]) -> Floats:
    """Return other clips end to end, as long and as loud as the take."""
    parts = [draw()]
    while sum(map(len, parts)) < len(take.samples):
        parts.append(draw())
    return _levelled(np.concatenate(parts)[: len(take.samples)], take)


def noise(take: Take, snr_db: float, studio: Studio) -> Take:
    """Add noise between white and brown."""
    hz = np.fft.rfftfreq(len(take.samples), 1 / take.rate_hz)
    spectrum = np.fft.rfft(studio.rng.standard_normal(len(take.samples))) / np.maximum(hz, 60) ** studio.rng.random()
    return _added(take, np.fft.irfft(spectrum, len(take.samples)).astype(np.float32), snr_db)


def background(take: Take, snr_db: float, studio: Studio) -> Take:
    """Add a hubbub of several recordings."""
    return _added(take, np.sum([bed(take, studio.other) for _ in range(_BACKGROUND_LAYERS)], axis=0), snr_db)


def mixup(take: Take, snr_db: float, studio: Studio) -> Take:
    return _added(take, bed(take, studio.other), snr_db)


def talk(take: Take, snr_db: float, studio: Studio) -> Take:
    return _added(take, bed(take, studio.speech), snr_db)


def _levelled(samples: Floats, take: Take) -> Floats:
    levelled: Floats = samples * np.float32(take.rms / (np.sqrt(np.mean(np.square(samples))) + 1e-9))
    return levelled


def _added(take: Take, samples: Floats, snr_db: float) -> Take:
    return take.sounding(take.samples + _levelled(samples, take) * np.float32(10 ** (-snr_db / 20)))
