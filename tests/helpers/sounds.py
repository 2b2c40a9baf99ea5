"""Makes, cuts and saves test audio."""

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
