"""Makes a collection of two-minute tracks that is four times the size of the real music that it is given."""

import os
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import soundfile
import soxr

from acd_core import Tally
from acd_core.decoding.ffmpeg import decode
from acd_core.decoding.sources import gather
from acd_core.errors import DecodeError
from acd_core.plugins import installed_plugins

RATE_HZ, TRACK_S = 44_100, 121
# Under this size a file is not worth opening to see if it lasts two minutes.
MIN_BYTES = 900_000


def opening(path: Path) -> np.ndarray | None:
    """Return the first two minutes in stereo, shaped (n_samples, 2), or None if there is less."""
    parts, rate_hz = [], 0
    try:
        for block in decode(path).blocks:
            parts.append(block.samples[[0, -1]].T)
            rate_hz = block.sample_rate_hz
            if sum(map(len, parts)) >= TRACK_S * rate_hz:
                return soxr.resample(np.concatenate(parts)[: TRACK_S * rate_hz], rate_hz, RATE_HZ, "LQ")
    except DecodeError:
        pass
    return None


def tracks(music: Path) -> Iterator[np.ndarray]:
    """Yield each track as it is, backwards, and both an octave lower: too far apart to be copies of each other."""
    files = [file for file in gather(music, installed_plugins(), Tally()) if file.stamp.size_bytes > MIN_BYTES]
    for file in sorted(files, key=lambda file: os.path.basename(file.name)[::-1]):
        if (samples := opening(file.path)) is not None:
            slow = soxr.resample(samples[len(samples) // 2 :], RATE_HZ / 2, RATE_HZ, "LQ")
            yield from (samples, samples[::-1], slow, slow[::-1])


def write(path: Path, samples: np.ndarray) -> None:
    soundfile.write(path, np.clip(0.8 * samples, -1, 1), RATE_HZ, "PCM_16", compression_level=0.1)


def collection(music: Path, folder: Path, n_tracks: int) -> list[Path]:
    """Return FLAC files, made unless `folder` holds them. One in fifty is a quieter copy of the one before."""
    paths = [folder / f"{number:04}.flac" for number in range(n_tracks)]
    if not paths[-1].exists():
        folder.mkdir(parents=True, exist_ok=True)
        fresh, samples = tracks(music), np.empty(0)
        for number, path in enumerate(paths):
            (samples,) = [samples / 2] if number % 50 == 49 else islice(fresh, 1)
            write(path, samples)
    return paths
