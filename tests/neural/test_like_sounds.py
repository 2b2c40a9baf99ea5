"""Sounds that share a voice, a room or a hum are no copies of each other, and their real copies are still found."""

import numpy as np
import pytest
from scipy import signal

from acd_core.cli.demo_music import RATE_HZ, sped_up
from tests.helpers.sounds import write

pytestmark = pytest.mark.slow

N_LINES = 40


def line(seed):
    """Return 1.2 s of babble in one voice: a buzz whose pitch and two resonances move from syllable to syllable."""
    rng, syllables = np.random.default_rng(seed), []
    for n_samples in rng.integers(0.12 * RATE_HZ, 0.3 * RATE_HZ, 10):
        buzz = signal.sawtooth(2 * np.pi * np.cumsum(np.linspace(*rng.uniform(105, 150, 2), n_samples)) / RATE_HZ)
        resonances = [signal.iirpeak(hz, 6, fs=RATE_HZ) for hz in (rng.uniform(300, 800), rng.uniform(900, 2400))]
        syllables.append(sum(signal.lfilter(*each, buzz) for each in resonances) * np.hanning(n_samples) ** 0.3)
    return np.concatenate(syllables)[: round(1.2 * RATE_HZ)]


def in_a_room(samples, seed):
    """Add the tail of a digital reverberator, which rings in the same way after any sound."""
    times_s = np.arange(2 * RATE_HZ) / RATE_HZ
    response = np.zeros(len(times_s))
    for gap_s in (0.0253, 0.0269, 0.029, 0.0307, 0.0322, 0.0338):
        response[:: round(gap_s * RATE_HZ)] += 0.25
    return signal.fftconvolve(samples, response * 1e-3 ** (times_s / 3))


def over_a_hum(samples, seed):
    paused = np.pad(samples, RATE_HZ)
    rng = np.random.default_rng(seed)
    hum = signal.square(2 * np.pi * (50 * np.arange(len(paused)) / RATE_HZ + rng.random()), duty=0.1)
    return paused + 0.03 * hum + rng.normal(0, 3e-4, len(paused))


@pytest.mark.parametrize("setting", [in_a_room, over_a_hum])
def test_among_like_sounds_the_real_copies_are_found_and_nothing_else(empty, tmp_path, setting):
    sounds = [setting(line(seed), seed) for seed in range(N_LINES)]
    for number, samples in enumerate(sounds):
        write(tmp_path / "lines" / f"{number}.flac", 0.5 * samples / np.abs(samples).max())
    for number, speed in [(3, 0.93), (17, 1.08)]:
        write(tmp_path / "lines" / f"{number}.wav", sped_up(0.5 * sounds[number] / np.abs(sounds[number]).max(), speed))

    records = empty.duplicates(tmp_path / "lines")

    pairs = {frozenset(path.rpartition("/")[2] for path in (each.query, each.reference)) for each in records}
    planted = {frozenset({"3.flac", "3.wav"}), frozenset({"17.flac", "17.wav"})}
    assert pairs == planted
