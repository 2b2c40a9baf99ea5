"""Makes, cuts and saves test audio."""

import subprocess

import numpy as np
import soundfile

from acd_core.cli.demo_music import RATE_HZ


def write(path, audio):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, audio, RATE_HZ)
    return path


def seconds(audio, start_s, end_s):
    return audio[round(start_s * RATE_HZ) : round(end_s * RATE_HZ)]


def hum(seed, length_s=1):
    times_s = np.arange(round(length_s * RATE_HZ)) / RATE_HZ
    return 0.3 * np.sign(np.sin(2 * np.pi * np.random.default_rng(seed).uniform(100, 300) * times_s))


def hiss(seed, length_s=1):
    return np.random.default_rng(seed).normal(0, 0.1, round(length_s * RATE_HZ))


def sinking_under_talk(music):
    """Return 18 s of the music, which after 6 s drops to about 19 dB under a voice that ffmpeg synthesises."""
    words = (
        "That was the latest single, and we have plenty more coming up after the news. First the weather, which stays "
        "dry in the north, with heavy rain moving in from the west by the early evening, so do take care on the roads."
    )
    command = ["ffmpeg", "-v", "error", "-f", "lavfi", "-i", f"flite=text='{words}':voice=rms"]
    talk = np.frombuffer(subprocess.check_output([*command, "-ar", str(RATE_HZ), "-f", "f32le", "-"]), np.float32)
    return np.concatenate([seconds(music, 0, 6), 0.33 * seconds(music, 6, 18) + seconds(talk, 0, 12)])


def babble(seed, length_s):
    """Return a sound that is busy like speech, and never repeats: syllables with random pitches and formants."""
    rng = np.random.default_rng(seed)
    syllables = []
    while sum(map(len, syllables)) <= length_s * RATE_HZ:
        n_samples = round(rng.uniform(0.1, 0.3) * RATE_HZ)
        turns = np.cumsum(np.linspace(*rng.uniform(90, 220, 2), n_samples)) / RATE_HZ
        voice = np.fft.rfft(turns % 1 - 0.5 + rng.normal(0, 0.05, n_samples))
        hz = np.fft.rfftfreq(n_samples, 1 / RATE_HZ)[:, None]
        voice *= (hz / 300 / (1 + ((hz - rng.uniform([300, 900, 2200], [800, 2000, 3400])) / 90) ** 2)).sum(axis=1)
        syllable = np.fft.irfft(voice, n_samples) * np.hanning(n_samples) ** 0.5
        syllables.append(syllable * rng.uniform(0.02, 0.05) / syllable.std())
    return seconds(np.concatenate(syllables), 0, length_s)
