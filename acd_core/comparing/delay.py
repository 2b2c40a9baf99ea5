"""Close comparison: finds where a short probe of one file lies in the other, to a fraction of a sample.

The method is generalised cross-correlation: both signals are whitened first, which sharpens the peak.
"""

from __future__ import annotations

import math
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from acd_core.audio import Floats

# Through a codec's noise, the delay of a dull sound can be measured wrongly by up to about this much.
MAX_SLIP_SAMPLES = 3
# Two stretches are the same sound if their whitened correlation reaches this. Chance stays under 0.1.
_MIN_CORRELATION = 0.2

# The remaining values were set by hand.
# Tones and loops fit in several places. The expected place wins if it has this share of the best correlation, and
# otherwise a place loses this share for its distance from the middle. A stronger preference would hide real cuts.
_EXPECTED_PLACE_SHARE = 0.8
_DISTANCE_PENALTY = 0.02
# Whitening works in this many bands, and does not raise any band that has under this share of the mean power, because
# such a band holds only noise.
_N_WHITENING_BANDS = 256
_WHITENING_FLOOR_SHARE = 1e-3
# Most copies are delayed by whole samples, so a fraction must leave under this share of the whole number's error.
_FRACTION_ERROR_SHARE = 0.96
_N_NEWTON_STEPS = 3


def find_delay(probe: Floats, around: Floats, expected: int | None) -> float | None:
    """Return the sample of `around` at which `probe` starts, or None if the probe is not there.

    Both are mono, and the ends of `around` are faded in place. If several places fit, the `expected` one is preferred,
    or else the one nearest the middle.
    """
    size = next_power_of_two(len(around))
    taper = hann_window(len(probe))
    n_faded = len(probe) // 16
    fade_in = taper[: 8 * n_faded : 8]
    around[:n_faded] *= fade_in
    around[: -n_faded - 1 : -1] *= fade_in
    ours, theirs = spectrum(probe * taper, size), spectrum(around, size)
    weights = _whitening_weights(ours)
    ours, theirs = ours * weights, theirs * weights
    n_places = len(around) - len(probe) + 1
    products = np.fft.irfft(theirs * ours.conj(), size, norm="ortho")[:n_places] * math.sqrt(size)

    # Both energies are taken under the probe's taper, or a place beside a loud sound would fit better than the sound.
    squares = np.square(np.fft.irfft(theirs, size, norm="ortho"))
    energies = np.fft.irfft(spectrum(squares, size) * _taper_spectrum(len(probe), size), size, norm="ortho")
    energies = np.abs(energies[:n_places]) + 1e-4 * energies.max()
    whitened = np.fft.irfft(ours, size, norm="ortho")[: len(probe)]
    probe_energy = whitened @ (whitened / (taper + 0.01))
    fits = np.abs(products) / np.sqrt(energies * probe_energy + 1e-30)

    if fits.max() < _MIN_CORRELATION:
        return None
    if expected is not None and fits[expected - 1 : expected + 2].max() > _EXPECTED_PLACE_SHARE * fits.max():
        return float(expected)
    distances = np.abs(np.arange(n_places) - n_places // 2) / n_places
    place = int(np.argmax(fits * (1 - _DISTANCE_PENALTY * distances)))
    return place + _remaining_delay(probe * taper, around[place : place + len(taper)] * taper)


def correlation(probe: Floats, around: Floats) -> Floats:
    """Return the sum of products, along the last axis, for each sample of `around` at which all of `probe` fits in."""
    size = next_power_of_two(around.shape[-1])
    products = np.fft.irfft(spectrum(around, size) * spectrum(probe, size).conj(), norm="ortho")
    sums: Floats = products[..., : around.shape[-1] - probe.shape[-1] + 1] * np.float32(math.sqrt(size))
    return sums


def next_power_of_two(length: int) -> int:
    """Return the least power of two that is not under `length`."""
    return 1 << (length - 1).bit_length()


def spectrum(samples: Floats, size: int) -> NDArray[np.complex64]:
    """Return the orthonormal real FFT of the samples, padded to `size`."""
    # Without a norm, numpy works in double precision and takes twice as long.
    return np.fft.rfft(samples, size, norm="ortho").astype(np.complex64, copy=False)


@lru_cache(maxsize=4)
def hann_window(length: int) -> Floats:
    """Return a symmetric Hann window. The array is shared, so the caller must not change it."""
    return np.hanning(length).astype(np.float32)


@lru_cache(maxsize=4)
def _taper_spectrum(length: int, size: int) -> NDArray[np.complex64]:
    return np.fft.rfft(np.hanning(length), size).conj().astype(np.complex64)


def _whitening_weights(bins: NDArray[np.complex64]) -> Floats:
    """Return a weight for each bin that flattens the spectrum, so that the bass does not blur the correlation."""
    width = (len(bins) - 1) // _N_WHITENING_BANDS
    power = np.square(np.abs(bins[:-1])).reshape(-1, width).mean(axis=1)
    weights = (np.convolve(power, np.ones(3), "same") + _WHITENING_FLOOR_SHARE * power[2:].mean() + 1e-30) ** -0.5
    # Codecs filter out rumble, which shifts its phase as a delay would.
    weights[0] = 0
    return np.append(np.repeat(weights, width), 0).astype(np.float32)


def _remaining_delay(probe: Floats, found: Floats) -> float:
    """Return the small delay between two tapered and nearly aligned stretches, from the slope of their phase."""
    size = max(next_power_of_two(len(probe)), 2 * _N_WHITENING_BANDS)
    ours, theirs = spectrum(probe, size), spectrum(found, size)
    weights = _whitening_weights(ours)
    radians = 2 * np.pi * np.fft.rfftfreq(size)
    cross = ours * theirs.conj() * np.square(weights)
    # This undoes an inverted polarity.
    cross *= np.sign(cross.real.sum())
    delay = 0.0
    for _ in range(_N_NEWTON_STEPS):
        turned = cross * np.exp(-1j * delay * radians)
        delay += float((turned.imag @ radians) / (np.abs(turned.real @ np.square(radians)) + 1e-30))
    if math.isnan(delay) or abs(delay) >= MAX_SLIP_SAMPLES:
        return 0
    perfect_fit = np.square(np.abs([ours, theirs]) * weights).sum(axis=1).prod() ** 0.5
    exact_error, whole_error = (
        perfect_fit - (cross * np.exp(-1j * each * radians)).real.sum() for each in (delay, round(delay))
    )
    return delay if exact_error < _FRACTION_ERROR_SHARE * whole_error - 1e-6 * perfect_fit else round(delay)
