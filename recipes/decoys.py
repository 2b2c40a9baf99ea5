"""Synthesises decoys: families of sounds that are much alike but are not copies, such as one drum struck three times.

Real collections are full of such sounds, but a corpus seldom holds enough of them to make the scorer cautious.

Each function here takes two generators. All members of a family draw the same numbers from `shared`, and each member
draws its own from `own`. The ranges of the draws were set by hand.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray
from scipy import signal

from acd_core.audio import Doubles
from acd_core.training.reading import RATE_HZ

Rng = np.random.Generator


def decoy(shared: Rng, own: Rng) -> Doubles:
    """Return one member of the family that `shared` stands for."""
    # Struck sounds are listed three times, so that they are drawn more often.
    makers = [_struck, _struck, _struck, _held, _patter, _pulsing, _tune, _sweep]
    times_s = np.arange(round(np.exp(shared.uniform(-0.5, 1.8)) * own.uniform(0.8, 1.2) * RATE_HZ)) / RATE_HZ
    hiss = 10 ** (shared.uniform(-95, -35) / 20)
    samples = makers[shared.integers(len(makers))](times_s, shared, own)
    return samples / np.abs(samples).max() + hiss * own.standard_normal(len(times_s))


def drum(shared: Rng, own: Rng) -> Doubles:
    """Return one strike of a drum or a cymbal. Its modes stay the same, and each strike excites them differently."""
    times_s = np.arange(round(np.exp(shared.uniform(-1, 1.3)) * RATE_HZ)) / RATE_HZ
    n_modes = round(np.exp(shared.uniform(2, 6.5)))
    lowest_hz = np.exp(shared.uniform(np.log(45), np.log(500)))
    hz = lowest_hz * (4200 / lowest_hz) ** shared.random(n_modes) ** shared.uniform(0.5, 1.2)
    decays_s = times_s[-1] / shared.uniform(3, 9) * (hz / lowest_hz) ** -shared.uniform(0, 0.7)
    levels = shared.standard_normal(n_modes) * (hz / lowest_hz) ** -shared.uniform(0, 1.5)
    unevenness = np.exp(shared.uniform(-1.8, 0))
    excited = levels * (1 + unevenness * (own.standard_normal(n_modes) + 1j * own.standard_normal(n_modes)))
    # A harder strike starts at a higher pitch. The modes are worked out in blocks, which share most of the work.
    rates = 2j * np.pi * hz * (1 + own.normal(0, shared.choice([0, 0.001, 0.004]))) - 1 / decays_s
    ring = (excited * np.exp(np.outer(times_s[::200], rates)) @ np.exp(np.outer(rates, times_s[:200]))).real.ravel()
    glide_s = (
        shared.choice([0, 0.01, 0.03]) * own.uniform(0.3, 1.5) * (1 - np.exp(-times_s / shared.uniform(0.05, 0.3)))
    )
    ring = np.interp((times_s + glide_s) * RATE_HZ, np.arange(len(ring)), ring)
    rattle = coloured(own.standard_normal(len(times_s)), shared) * np.exp(-times_s / shared.uniform(0.003, 0.15))
    hiss = 10 ** (shared.uniform(-100, -55) / 20) * own.standard_normal(len(times_s))
    return ring / np.abs(ring).max() + rattle * 10 ** shared.uniform(-2.3, -0.5) + hiss


def _partials(times_s: Doubles, ratios: NDArray[np.number], bend: NDArray[np.number], shared: Rng, own: Rng) -> Doubles:
    """Return a sine wave for each of the frequency `ratios`, shaped (n_partials, n_samples).

    `bend` is the relative change of frequency at each sample. Members of a family differ a little in tuning, and in
    each partial's level and phase.
    """
    hz = np.exp(shared.uniform(np.log(50), np.log(700))) * ratios * (1 + own.normal(0, shared.uniform(0, 0.012)))
    levels_db = shared.normal(0, 7, len(hz)) - shared.uniform(3, 12) * np.log2(ratios) + own.normal(0, 3, len(hz))
    phases = 2 * np.pi * (np.outer(hz, times_s + np.cumsum(bend) / RATE_HZ) + own.random((len(hz), 1)))
    rows: Doubles = np.sin(phases) * (10 ** (levels_db / 20) * (hz < RATE_HZ / 2))[:, None]
    return rows


def _struck(times_s: Doubles, shared: Rng, own: Rng) -> Doubles:
    """Return a click followed by decaying partials, as from a drum, a bell or a plucked string."""
    count = shared.integers(2, 24)
    ratios = np.arange(1, count + 1) * (1 + shared.normal(0, shared.choice([0.003, 0.08]), count))
    glide = shared.choice([0, 0.2]) * own.uniform(0.5, 1.5) * np.exp(-times_s / shared.uniform(0.03, 0.5))
    decays_s = times_s[-1] / 6 / ratios ** shared.uniform(0, 1) * own.uniform(0.8, 1.2, count)
    ring = (_partials(times_s, ratios, glide, shared, own) * np.exp(-times_s / decays_s[:, None])).sum(axis=0)
    click = coloured(own.standard_normal(len(times_s)), shared) * np.exp(-times_s / shared.uniform(0.003, 0.08))
    struck: Doubles = ring + click * np.abs(ring).max() * 10 ** shared.uniform(-2, 0)
    return struck


def _held(times_s: Doubles, shared: Rng, own: Rng) -> Doubles:
    """Return a steady tone, hum or chord, which may have vibrato or may beep."""
    notes = shared.choice([1, 1.2, 1.25, 1.5, 2, 2.01], shared.choice([1, 1, 3]))
    ratios = np.outer(notes, np.arange(1, shared.choice([1, 4, 14]) + 1)).ravel()
    vibrato = shared.choice([0, 0, 0.01]) * np.sin(own.uniform(4, 7) * 2 * np.pi * times_s)
    period_s = shared.choice([100, 100, 0.6]) * own.uniform(0.7, 1.4)
    held: Doubles = _partials(times_s, ratios, vibrato, shared, own).sum(axis=0) * (times_s % period_s < period_s / 2)
    return held


def _sweep(times_s: Doubles, shared: Rng, own: Rng) -> Doubles:
    """Return a tone that glides up or down across the band, evenly in hertz or evenly in pitch."""
    ends_hz = shared.uniform([40, 800], [300, 5000]) * own.uniform(0.7, 1.4, 2)
    in_pitch = shared.integers(2)
    first_hz, last_hz = shared.permutation(ends_hz)
    hz = np.geomspace(first_hz, last_hz, len(times_s)) if in_pitch else np.linspace(first_hz, last_hz, len(times_s))
    sweep: Doubles = np.sin(2 * np.pi * np.cumsum(hz) / RATE_HZ)
    return sweep


def _patter(times_s: Doubles, shared: Rng, own: Rng) -> Doubles:
    """Return bursts of noise. Regular bursts sound like a clock or an engine, and irregular ones like rain."""
    gap_s = np.exp(shared.uniform(np.log(0.004), np.log(0.7)))
    unevenness = shared.choice([0.01, 0.05, 1])
    gaps_s = gap_s * np.abs(1 + unevenness * own.standard_normal(int(times_s[-1] / gap_s) + 2))
    hits = np.histogram(np.cumsum(gaps_s) - gaps_s[0] * own.random(), len(times_s), (0, times_s[-1]))[0]
    pole = np.exp(-1 / (shared.uniform(0.001, 0.03) * RATE_HZ))
    return coloured((signal.lfilter([1], [1, -pole], hits) + 1e-3) * own.standard_normal(len(times_s)), shared)


def _pulsing(times_s: Doubles, shared: Rng, own: Rng) -> Doubles:
    """Return noise that swells at steady rates, like that of a machine or a crowd."""
    rates_hz = np.exp(shared.uniform(-1, 2)) * own.uniform(0.7, 1.4, (shared.integers(1, 4), 1))
    swells = np.exp(-shared.uniform(1, 8) * ((rates_hz * times_s + own.random(rates_hz.shape)) % 1)).sum(axis=0)
    steady = shared.uniform(0, 0.2) * coloured(own.standard_normal(len(times_s)), shared)
    pulsing: Doubles = steady + swells * coloured(own.standard_normal(len(times_s)), shared)
    return pulsing


def _tune(times_s: Doubles, shared: Rng, own: Rng) -> Doubles:
    """Return a pentatonic tune. Members of a family play different notes with the same instrument, key and tempo."""
    beat_samples = round(shared.uniform(0.12, 0.5) * RATE_HZ)
    tune = np.zeros(len(times_s))
    note = _struck(np.arange(RATE_HZ * 2) / RATE_HZ, shared, own)
    for start in range(0, len(tune), beat_samples):
        for semitones in own.choice([0, 2, 4, 7, 9, 12], own.integers(1, 3)):
            played = np.interp(np.arange(0, len(note), 2 ** (semitones / 12)), np.arange(len(note)), note)
            tune[start:][: len(played)] += own.uniform(0.4, 1) * played[: len(tune) - start]
    return tune


def coloured(noise: Doubles, shared: Rng) -> Doubles:
    response = shared.standard_normal(400) * np.exp(-np.arange(400) / shared.uniform(3, 100))
    coloured: Doubles = signal.fftconvolve(noise, response / np.linalg.norm(response))[: len(noise)]
    return coloured
