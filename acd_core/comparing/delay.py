"""Measures where a short probe of one file lies within a stretch of the other, to a fraction of a sample."""

from __future__ import annotations

import math
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from acd_core.audio import Floats

# The whitened correlation of two stretches must reach this for them to be the same sound. Chance stays under 0.1.
_MIN_CORRELATION = 0.2
# Through a codec's noise, the delay of a dull sound can be measured wrongly by up to this much.
MAX_SLIP_SAMPLES = 3


def find_delay(probe: Floats, around: Floats, held: int | None) -> float | None:
    """Return where `probe` starts within `around`, or None if it is not there.

    Tones and loops fit in several places. Then the place that is `held` wins, or else the one nearest the middle.
    """
    size = 1 << (len(around) - 1).bit_length()
    taper = np.hanning(len(probe)).astype(np.float32)
    around[: len(probe) // 16] *= taper[: len(probe) // 16 * 8 : 8]
    around[: -(len(probe) // 16) - 1 : -1] *= taper[: len(probe) // 16 * 8 : 8]
    ours, theirs = spectrum(probe * taper, size), spectrum(around, size)
    weights = _whitening(ours)
    ours, theirs = ours * weights, theirs * weights
    n_places = len(around) - len(probe) + 1
    correlation = np.fft.irfft(theirs * ours.conj(), size, norm="ortho")[:n_places] * math.sqrt(size)
    # Both energies are taken under the probe's taper, or a place beside a loud sound would fit better than the sound.
    squares = np.square(np.fft.irfft(theirs, size, norm="ortho"))
    energies = np.fft.irfft(spectrum(squares, size) * _taper_spectrum(len(probe), size), size, norm="ortho")
    energies = np.abs(energies[:n_places]) + 1e-4 * energies.max()
    whitened = np.fft.irfft(ours, size, norm="ortho")[: len(probe)]
    fits = np.abs(correlation) / np.sqrt(energies * (whitened @ (whitened / (taper + 0.01))) + 1e-30)
    if fits.max() < _MIN_CORRELATION:
        return None
    if held is not None and fits[held - 1 : held + 2].max() > 0.8 * fits.max():
        return float(held)
    near = np.abs(np.arange(n_places) - n_places // 2) / n_places
    place = int(np.argmax(fits * (1 - 0.02 * near)))
    return _refined(probe * taper, around, place, taper)


def spectrum(samples: Floats, size: int) -> NDArray[np.complex64]:
    # Without a norm, numpy works in double precision and takes twice as long.
    return np.fft.rfft(samples, size, norm="ortho").astype(np.complex64, copy=False)


@lru_cache(maxsize=4)
def _taper_spectrum(length: int, size: int) -> NDArray[np.complex64]:
    return np.fft.rfft(np.hanning(length), size).conj().astype(np.complex64)


def _whitening(spectrum: NDArray[np.complex64]) -> Floats:
    """Return weights that stop the bass from blurring the peak, and keep out the bands that hold only noise."""
    width = (len(spectrum) - 1) // 256
    power = np.square(np.abs(spectrum[:-1])).reshape(-1, width).mean(axis=1)
    # Codecs filter out rumble, which shifts its phase as a delay would.
    is_kept = np.arange(len(power)) > 0
    weights = is_kept * (np.convolve(power, np.ones(3), "same") + 1e-3 * power[2:].mean() + 1e-30) ** -0.5
    return np.append(np.repeat(weights, width), 0).astype(np.float32)


def _refined(tapered: Floats, around: Floats, place: int, taper: Floats) -> float:
    """Add the fraction of a sample, from the slope of the phase between the two."""
    size = max(1 << (len(taper) - 1).bit_length(), 512)
    ours, theirs = spectrum(tapered, size), spectrum(around[place : place + len(taper)] * taper, size)
    radians = 2 * np.pi * np.fft.rfftfreq(size)
    cross = ours * theirs.conj() * np.square(_whitening(ours))
    cross *= np.sign(cross.real.sum())
    fraction = 0.0
    for _ in range(3):
        turned = cross * np.exp(-1j * fraction * radians)
        fraction += float((turned.imag @ radians) / (np.abs(turned.real @ np.square(radians)) + 1e-30))
    if not abs(fraction) < MAX_SLIP_SAMPLES:
        return place
    # Most copies are delayed by whole samples, so a fraction must explain clearly more than the nearest whole number.
    total = np.square(np.abs([ours, theirs]) * _whitening(ours)).sum(axis=1).prod() ** 0.5
    exact, whole = (total - (cross * np.exp(-1j * each * radians)).real.sum() for each in (fraction, round(fraction)))
    return place + (fraction if exact < 0.96 * whole - 1e-6 * total else round(fraction))
