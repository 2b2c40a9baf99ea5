"""Training audio as 8-bit log spectrograms laid end to end, small enough to keep on a GPU."""

from __future__ import annotations

import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from acd_core.audio import Floats
from acd_core.neural.frontend import N_BINS

Levels = NDArray[np.uint8]

STEP_DB = 0.5
FLOOR_DB = -127.5
# Below this power a frame of a peak-normalised recording has nothing to learn from.
QUIET_POWER = 1e-4


def quantise(power: Floats) -> Levels:
    levels: Levels = np.rint((10 * np.log10(power + 1e-20) - FLOOR_DB) / STEP_DB).clip(0, 255).astype(np.uint8)
    return levels


@cache
def power_table() -> Floats:
    """Return the power that each level stands for."""
    table: Floats = (10 ** ((np.arange(256) * STEP_DB + FLOOR_DB) / 10)).astype(np.float32)
    return table


def name_hash(name: str) -> int:
    """Hash a file's own name, which is the same wherever its folder lies."""
    return zlib.crc32(Path(name).name.encode(errors="replace"))


class Copy(NamedTuple):
    """An edited stretch of a recording, whose frame i plays the recording's frame `start_frame + i * tempo`."""

    levels: Levels
    start_frame: float
    tempo: float
    pitch_bins: float


class Recording(NamedTuple):
    name: str
    levels: Levels
    copies: Sequence[Copy] = ()


@dataclass(frozen=True)
class Corpus:
    """Recording i is `levels[bounds[i] : bounds[i + 1]]`, and copies are laid out in the same way."""

    levels: Levels
    bounds: NDArray[np.int64]
    names: NDArray[np.str_]
    copy_levels: Levels
    copy_bounds: NDArray[np.int64]
    # For each copy, its recording's number in rising order, and the three numbers of its Copy.
    copy_owners: NDArray[np.int64]
    copy_lines: NDArray[np.float64]

    @classmethod
    def join(cls, recordings: Iterable[Recording]) -> Corpus:
        names, levels, copies = zip(*recordings, strict=True)
        flat = [copy for each in copies for copy in each]
        owners = np.repeat(np.arange(len(names)), list(map(len, copies)))
        lines = np.array([copy[1:] for copy in flat]).reshape(-1, 3)
        return cls(*_laid_out(levels), np.array(names), *_laid_out([copy.levels for copy in flat]), owners, lines)

    @classmethod
    def load(cls, path: Path) -> Corpus:
        with np.load(path) as arrays:
            return cls(**arrays)

    def save(self, path: Path) -> None:
        partial = path.with_suffix(".partial.npz")
        np.savez(partial, **vars(self))
        partial.replace(path)

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, number: int) -> Recording:
        copies = [
            Copy(self.copy_levels[self.copy_bounds[n] : self.copy_bounds[n + 1]], *self.copy_lines[n])
            for n in range(*np.searchsorted(self.copy_owners, [number, number + 1]))
        ]
        return Recording(str(self.names[number]), self.levels[self.bounds[number] : self.bounds[number + 1]], copies)

    def samples(self, count: int) -> list[Floats]:
        """Return the power of `count` stretches of a few seconds, evenly spread."""
        starts = np.linspace(0, len(self.levels), count, endpoint=False, dtype=int)
        return [power_table()[self.levels[start : start + 250]] for start in starts]

    def split(self) -> tuple[Corpus, Corpus]:
        """Return five sixths of the recordings to train on, and a sixth held out to calibrate."""
        ranked = sorted(range(len(self)), key=lambda n: name_hash(str(self.names[n])))
        n_held_out = max(2, len(self) // 6)
        trained, held_out = (
            Corpus.join(self[n] for n in sorted(part)) for part in (ranked[n_held_out:], ranked[:n_held_out])
        )
        return trained, held_out


def _laid_out(parts: Sequence[Levels]) -> tuple[Levels, NDArray[np.int64]]:
    return np.concatenate([np.empty((0, N_BINS), np.uint8), *parts]), np.cumsum([0, *map(len, parts)])
