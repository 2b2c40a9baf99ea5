"""Builds a corpus of real and synthetic speech, in which only the voice itself can give the answer away.

Needs espeak-ng, and Debian's package lists for the real speech.
"""

import argparse
import csv
import gzip
import io
import re
import subprocess
import sys
import zlib
from functools import cache, partial
from itertools import cycle
from pathlib import Path

import numpy as np
import onnxruntime
import piper
import pyworld
import soundfile
from huggingface_hub import hf_hub_download
from scipy import linalg, signal

from acd_core.edits import Studio, Take, colours
from acd_core.edits.ffmpeg import resampled
from acd_core.excerpts import read_mono

sys.path.append(str(Path(__file__).parents[1] / "recipes"))
from corpus import unpack

RATE_HZ, LENGTH_S, FRAME_SAMPLES = 16_000, 2, 160
KNOWN = ("espeak-ng", "griffin-lim", "piper-ljspeech", "lpc")
# For each set: its speakers, its generators, and how many clips are real and how many synthetic.
SETS = {
    "seed": (("asterisk-en", "tuxpaint-es"), KNOWN[:2], 150, 150),
    "pool": (("asterisk-it", "tuxpaint-fr", "tuxpaint-ru", "tuxpaint-ro", "tuxpaint-be"), KNOWN, 600, 600),
    "test": (
        ("asterisk-fr", "asterisk-ru", "tuxpaint-ca", "tuxpaint-bg", "tuxpaint-el"),
        ("piper-john", "piper-cori", "world", *KNOWN),
        300,
        490,
    ),
}
VOICES = {
    "ljspeech": "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx",
    "john": "en/en_US/john/medium/en_US-john-medium.onnx",
    "cori": "en/en_GB/cori/high/en_GB-cori-high.onnx",
}


def prompts(speaker: str, packages: Path) -> list[tuple[Path, str]]:
    """Return a speaker's recordings, each with its words."""
    source, language = speaker.split("-")
    if source == "tuxpaint":
        suffix = f"_desc_{language}.ogg"
        paths = sorted(unpack("tuxpaint-stamps-default", packages).rglob(f"*{suffix}"))
        captions = {path: Path(str(path).removesuffix(suffix) + ".txt") for path in paths}
        pattern = re.compile(rf"^{language}\.utf8=(.+)", re.M)
        found = {path: pattern.search(each.read_text()) for path, each in captions.items() if each.exists()}
        return [(path, words[1]) for path, words in found.items() if words]
    script = next(unpack(f"asterisk-core-sounds-{language}", packages).rglob("core-sounds-*.txt.gz"))
    lines = dict(re.findall(r"^([\w/-]+): *([^\[\]\n]{8,})$", gzip.decompress(script.read_bytes()).decode(), re.M))
    folder = next(unpack(f"asterisk-core-sounds-{language}-g722", packages).rglob("activated.g722")).parent
    return [(path, words) for name, words in lines.items() if (path := folder / f"{name}.g722").exists()]


def espeak(words: str, language: str, rng: np.random.Generator) -> np.ndarray:
    voice = f"{language}+{rng.choice(['m1', 'm3', 'm7', 'f2', 'f4'])}"
    wav = subprocess.check_output(["espeak-ng", "--stdout", "-v", voice], input=words.encode())
    samples, rate_hz = soundfile.read(io.BytesIO(wav), dtype="float32")
    return resampled(samples, rate_hz, RATE_HZ)


@cache
def piper_voice(name: str) -> piper.PiperVoice:
    model, config = (hf_hub_download("rhasspy/piper-voices", VOICES[name] + end) for end in ("", ".json"))
    voice, options = piper.PiperVoice.load(model, config), onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    voice.session = onnxruntime.InferenceSession(model, options)
    return voice


def piper_speech(name: str, words: str, language: str, rng: np.random.Generator) -> np.ndarray:
    """The voices are English, and are given the speaker's language so that it is no clue."""
    voice = piper_voice(name)
    voice.config.espeak_voice = language
    samples = np.concatenate([chunk.audio_float_array for chunk in voice.synthesize(words)])
    return resampled(samples, voice.config.sample_rate, RATE_HZ)


def world(samples: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return pyworld.synthesize(*pyworld.wav2world(samples.astype(float), RATE_HZ), RATE_HZ)


def griffin_lim(samples: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return colours.vocoder(Take(samples, RATE_HZ, 0, 0), rng.uniform(80, 128), Studio(rng, None, None)).samples


def lpc(samples: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Drive each frame's all-pole filter with pulses at its pitch, or with noise."""
    pitches_hz = np.repeat(pyworld.dio(samples.astype(float), RATE_HZ, frame_period=10)[0], FRAME_SAMPLES)
    pulses = np.diff(np.floor(np.cumsum(pitches_hz) / RATE_HZ), prepend=0) * np.sqrt(RATE_HZ / pitches_hz.clip(50))
    source = np.where(pitches_hz > 0, pulses, rng.standard_normal(len(pulses)))
    bright, window = signal.lfilter([1, -0.9], 1, samples), np.hanning(3 * FRAME_SAMPLES)
    made = np.zeros(len(samples))
    for start in range(0, len(samples) - len(window), FRAME_SAMPLES):
        frame = slice(start, start + len(window))
        lags = np.correlate(bright[frame] * window, bright[frame] * window, "full")[len(window) - 1 :][:19]
        poles = linalg.solve_toeplitz(lags[:-1] + 1e-9 * np.eye(18)[0], lags[1:])
        gain = np.sqrt(max(lags[0] - poles @ lags[1:], 0) / len(window))
        made[frame] += window * signal.lfilter([gain], [1, *-poles], source[frame])
    return signal.lfilter([1], [1, -0.9], made)


SPEAKERS = {"espeak-ng": espeak} | {f"piper-{name}": partial(piper_speech, name) for name in VOICES}
VOCODERS = {"-": lambda samples, rng: samples, "world": world, "griffin-lim": griffin_lim, "lpc": lpc}


def without_pauses(samples: np.ndarray) -> np.ndarray:
    frames = samples[: len(samples) // FRAME_SAMPLES * FRAME_SAMPLES].reshape(-1, FRAME_SAMPLES)
    power = np.square(frames).mean(axis=1)
    return frames[np.convolve(power > power.max() / 300, np.ones(5), "same") > 0].ravel() / np.sqrt(power.max())


def equalised(samples: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Give every clip one length and band, and a room, noise, codec and level that do not depend on its class."""
    take, studio = Take(samples[: LENGTH_S * RATE_HZ].astype(np.float32), RATE_HZ, 0, LENGTH_S), Studio(rng, None, None)
    take = colours.reverb(take, rng.uniform(0.02, 0.15), studio)
    take = take.sounding(take.samples + rng.normal(0, take.rms / 10 ** rng.uniform(1.25, 1.75), len(take.samples)))
    take = colours.downsample(colours.band_pass(take, 90, 7600), 13_000, studio)
    take = colours.codec(rng.choice(["mp3", "aac", "opus"]), take, rng.uniform(32, 48), studio)
    return take.samples * 10 ** rng.uniform(-1.6, -1.3) / take.rms


def clip(script: list[tuple[Path, str]], language: str, generator: str, rng: np.random.Generator) -> np.ndarray:
    parts = []
    while sum(map(len, parts)) < LENGTH_S * RATE_HZ:
        path, words = script[rng.integers(len(script))]
        if generator in SPEAKERS:
            samples = SPEAKERS[generator](" ".join(words.split()[:7]), language, rng)
        else:
            samples = VOCODERS[generator](np.concatenate(list(read_mono(path, RATE_HZ)))[: 3 * RATE_HZ], rng)
        parts.append(without_pauses(samples))
    return equalised(np.concatenate(parts), rng)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("packages", type=Path, help="holds the unpacked Debian packages")
    parser.add_argument("out", type=Path, help="gets seed.csv, pool.csv, test.csv and their audio")
    arguments = parser.parse_args()
    arguments.packages.mkdir(parents=True, exist_ok=True)
    for name, (speakers, generators, n_real, n_synthetic) in SETS.items():
        (arguments.out / name).mkdir(parents=True, exist_ok=True)
        scripts = {speaker: prompts(speaker, arguments.packages) for speaker in speakers}
        makers = ["-"] * n_real + sorted(generators * (n_synthetic // len(generators)))
        rows = [("file", "label", "generator", "speaker")]
        for number, (generator, speaker) in enumerate(zip(makers, cycle(speakers))):
            rows.append((f"{name}/{number:04}.flac", "bonafide" if generator == "-" else "spoof", generator, speaker))
            if not (path := arguments.out / rows[-1][0]).exists():
                rng = np.random.default_rng([zlib.crc32(name.encode()), number])
                soundfile.write(path, clip(scripts[speaker], speaker.split("-")[1], generator, rng), RATE_HZ)
        with (arguments.out / f"{name}.csv").open("w", newline="") as file:
            csv.writer(file).writerows(rows)


if __name__ == "__main__":
    main()
