"""Makes a large collection for speed.py and scale.py, with four unrelated two-minute tracks from each real one."""

import os
import sys
from collections.abc import Iterator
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
# Two minutes take this much even at 60 kbps, so a smaller file is not opened.
MIN_BYTES = 900_000
# One track in so many is a quieter copy of the track before it.
COPY_EVERY = 50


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
    """Yield each track forwards and backwards, and both again an octave lower. acd takes none of them for a copy."""
    files = [file for file in gather(music, installed_plugins(), Tally()) if file.stamp.size_bytes > MIN_BYTES]
    for file in sorted(files, key=lambda file: os.path.basename(file.name)[::-1]):
        if (samples := opening(file.path)) is not None:
            slow = soxr.resample(samples[len(samples) // 2 :], RATE_HZ / 2, RATE_HZ, "LQ")
            yield from (samples, samples[::-1], slow, slow[::-1])


def write(path: Path, samples: np.ndarray) -> None:
    soundfile.write(path, np.clip(0.8 * samples, -1, 1), RATE_HZ, "PCM_16", compression_level=0.1)


def collection(music: Path, folder: Path, n_tracks: int) -> list[Path]:
    """Return the collection's FLAC files, and first make them unless `folder` holds them already."""
    paths = [folder / f"{number:04}.flac" for number in range(n_tracks)]
    if not paths[-1].exists():
        folder.mkdir(parents=True, exist_ok=True)
        unused = tracks(music)
        samples = np.empty(0)
        for number, path in enumerate(paths):
            samples = samples / 2 if (number + 1) % COPY_EVERY == 0 else next(unused, None)
            if samples is None:
                sys.exit(f"{music} holds too few tracks of two minutes or more to make {n_tracks} from.")
            write(path, samples)
    return paths
