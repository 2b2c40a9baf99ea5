"""Makes filler for scale.py: what a library would store for many hours of audio, from remixes of a few real hours.

Each passage is real audio at another tempo and pitch, most often with a second one under it. The descriptors are the
network's own, so they cluster as real ones do, yet hardly any two passages are alike.
"""

import argparse
from functools import cache
from pathlib import Path

import numpy as np

from acd_core import Tally
from acd_core.audio import listen
from acd_core.decoding.ffmpeg import decode
from acd_core.decoding.sources import File, gather
from acd_core.errors import DecodeError
from acd_core.neural.features import extract
from acd_core.neural.frontend import FRAME_S, N_BINS, spectrogram
from acd_core.neural.model import OnnxDescriptor, shipped_model
from acd_core.plugins import installed_plugins
from acd_core.training.corpus import QUIET_POWER, power_table, quantise
from acd_core.workers.parallel import parallel_map

PASSAGE_FRAMES, N_PASSAGES = 492, 16
# A track lasts 4.2 minutes, so 100,000 tracks are 7,000 hours, and a file's tracks are ten hours.
TRACK_S = PASSAGE_FRAMES * N_PASSAGES * FRAME_S
TRACKS_PER_FILE = 143
# This share of the passages has a second one underneath.
MIXED_SHARE = 0.75


def audible_levels(_: None, file: File) -> np.ndarray:
    """Return the file's quantised spectrogram without its quiet frames, shaped (n_frames, N_BINS)."""
    try:
        power = np.concatenate(list(spectrogram(listen(decode(file.path).blocks))))
    except DecodeError:
        return np.empty((0, N_BINS), np.uint8)
    power /= power.sum(axis=1).max() + 1e-12
    return quantise(power[power.sum(axis=1) > QUIET_POWER])


@cache
def load_levels_and_model(corpus: Path) -> tuple[np.ndarray, OnnxDescriptor]:
    return np.load(corpus), OnnxDescriptor.load(shipped_model())


def layer(levels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return the power spectrogram of a random passage of the corpus, at a random tempo and pitch."""
    frames = rng.integers(len(levels)) + np.arange(PASSAGE_FRAMES) * 2 ** rng.uniform(-0.6, 0.6)
    bins = np.abs(np.arange(N_BINS) + rng.integers(-14, 15))
    moved = levels.take(frames.astype(int), axis=0, mode="wrap").take(np.minimum(bins, 2 * N_BINS - 2 - bins), axis=1)
    power = power_table().take(moved)
    return power * np.float32(1e-4 / (power.mean() + 1e-12))


def passage(levels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    power = layer(levels, rng)
    return power + layer(levels, rng) * 10 ** rng.uniform(-1, 0) if rng.random() < MIXED_SHARE else power


def write(corpus: Path, path: Path) -> None:
    levels, descriptor = load_levels_and_model(corpus)
    rng = np.random.default_rng(int(path.stem))
    tracks = [extract(descriptor, (passage(levels, rng) for _ in range(N_PASSAGES))) for _ in range(TRACKS_PER_FILE)]
    descriptors, sketches = (
        np.array([np.frombuffer(blob, np.int8) for blob in each]) for each in zip(*tracks, strict=True)
    )
    partial = path.with_suffix(".partial.npz")
    np.savez(partial, descriptors=descriptors, sketches=sketches)
    partial.replace(path)


def make(audio: Path, out: Path, hours: int, jobs: int | None = None) -> list[Path]:
    """Return a file for each ten hours of filler, and first make those that `out` lacks."""
    out.mkdir(parents=True, exist_ok=True)
    if not (corpus := out / "levels.npy").exists():
        files = gather(audio, installed_plugins(), Tally())
        np.save(corpus, np.concatenate(list(parallel_map(audible_levels, files, None, jobs=jobs, cost_s=200))))
    paths = [out / f"{number:04}.npz" for number in range(hours // 10)]
    missing = [path for path in paths if not path.exists()]
    list(parallel_map(write, missing, corpus, jobs=jobs, cost_s=12 * len(missing)))
    return paths


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("audio", type=Path, help="a folder of tens of hours, none of it the yardstick's")
    parser.add_argument("out", type=Path, help="gets a file for each ten hours; running it again resumes")
    parser.add_argument("--hours", type=int, default=1000)
    parser.add_argument("--jobs", type=int)
    arguments = parser.parse_args()
    make(arguments.audio, arguments.out, arguments.hours, arguments.jobs)


if __name__ == "__main__":
    main()
