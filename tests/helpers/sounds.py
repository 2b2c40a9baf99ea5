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
