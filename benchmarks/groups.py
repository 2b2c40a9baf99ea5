"""Makes collections that are one large group, for speed.py: many copies of a track, and many excerpts of a passage."""

from pathlib import Path

import numpy as np
from collection import RATE_HZ, opening, write

TRACK_S = 60
PASSAGE_S, MIN_EXCERPT_S, MAX_EXCERPT_S = 30, 8, 20


def copies(track: Path, folder: Path, n_files: int) -> list[Path]:
    """Return files that each hold the first minute of `track`, at a level of their own."""
    folder.mkdir(parents=True, exist_ok=True)
    samples = opening(track)[: TRACK_S * RATE_HZ]
    paths = [folder / f"{number:03}.flac" for number in range(n_files)]
    for path, gain_db in zip(paths, np.random.default_rng(0).uniform(-12, 0, n_files), strict=True):
        if not path.exists():
            write(path, samples * 10 ** (gain_db / 20))
    return paths


def excerpts(track: Path, folder: Path, n_files: int) -> list[Path]:
    """Return files that each hold a random stretch of one passage of `track`."""
    folder.mkdir(parents=True, exist_ok=True)
    passage = opening(track)[-PASSAGE_S * RATE_HZ :]
    paths = [folder / f"{number:03}.flac" for number in range(n_files)]
    rng = np.random.default_rng(0)
    for path in paths:
        n_samples = rng.integers(MIN_EXCERPT_S * RATE_HZ, MAX_EXCERPT_S * RATE_HZ)
        start = rng.integers(len(passage) - n_samples)
        if not path.exists():
            write(path, passage[start : start + n_samples])
    return paths
