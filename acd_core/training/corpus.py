"""Stores training audio as 8-bit log spectrograms laid end to end, which are small enough to keep on a GPU."""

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

type Levels = NDArray[np.uint8]

# The 256 levels run in these steps from the floor up to 0 dB, which is the power of a recording's loudest frame.
STEP_DB = 0.5
FLOOR_DB = -127.5
# A frame that is 40 dB under the loudest is treated as having nothing to learn from. The value was set by hand.
QUIET_POWER = 1e-4
# An excerpt for checking or quantising a network is 8 s long.
_EXCERPT_FRAMES = 250


def quantise(power: Floats) -> Levels:
    """Convert power to the nearest 8-bit level. `power_table` converts it back."""
    levels: Levels = np.rint((10 * np.log10(power + 1e-20) - FLOOR_DB) / STEP_DB).clip(0, 255).astype(np.uint8)
    return levels


@cache
def power_table() -> Floats:
    """Return the power that each level stands for."""
    table: Floats = (10 ** ((np.arange(256) * STEP_DB + FLOOR_DB) / 10)).astype(np.float32)
    return table


def name_hash(name: str) -> int:
    """Hash a file's name without its folder, so that the hash stays the same when the audio is moved."""
    return zlib.crc32(Path(name).name.encode(errors="replace"))


class Copy(NamedTuple):
    """A stretch of a recording that was edited as a waveform.

    Its frame i plays the recording's frame `start_frame + i * tempo`, transposed up by `pitch_bins`.
    """

    levels: Levels
    start_frame: float
    tempo: float
    pitch_bins: float


class Recording(NamedTuple):
    """One file's spectrogram, shaped (n_frames, N_BINS), and its edited copies."""

    name: str
    levels: Levels
    copies: Sequence[Copy] = ()


@dataclass(frozen=True)
class Corpus:
    """Many recordings in a few arrays. Recording i is `levels[bounds[i] : bounds[i + 1]]`, and copies are alike."""

    levels: Levels
    bounds: NDArray[np.int64]
    names: NDArray[np.str_]
    copy_levels: Levels
    copy_bounds: NDArray[np.int64]
    # The number of each copy's recording, in rising order.
    copy_owners: NDArray[np.int64]
    # Each copy's `start_frame`, `tempo` and `pitch_bins`.
    copy_lines: NDArray[np.float64]

    @classmethod
    def join(cls, recordings: Iterable[Recording]) -> Corpus:
        names, levels, copies = zip(*recordings, strict=True)
        flat = [copy for each in copies for copy in each]
        owners = np.repeat(np.arange(len(names)), list(map(len, copies)))
        lines = np.array([copy[1:] for copy in flat]).reshape(-1, 3)
        return cls(*_end_to_end(levels), np.array(names), *_end_to_end([copy.levels for copy in flat]), owners, lines)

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

    def excerpts(self, count: int) -> list[Floats]:
        """Return the power of `count` excerpts of a few seconds, spread evenly over the corpus."""
        starts = np.linspace(0, len(self.levels), count, endpoint=False, dtype=int)
        return [power_table()[self.levels[start : start + _EXCERPT_FRAMES]] for start in starts]

    def split(self) -> tuple[Corpus, Corpus]:
        """Return five sixths of the recordings to train on, and a sixth that is held out for calibration."""
        ranked = sorted(range(len(self)), key=lambda n: name_hash(str(self.names[n])))
        n_held_out = max(2, len(self) // 6)
        trained = Corpus.join(self[n] for n in sorted(ranked[n_held_out:]))
        held_out = Corpus.join(self[n] for n in sorted(ranked[:n_held_out]))
        return trained, held_out


def _end_to_end(parts: Sequence[Levels]) -> tuple[Levels, NDArray[np.int64]]:
    return np.concatenate([np.empty((0, N_BINS), np.uint8), *parts]), np.cumsum([0, *map(len, parts)])
