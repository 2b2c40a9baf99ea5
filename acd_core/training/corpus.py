"""Training audio as one array of 8-bit log spectrograms, small enough to keep on a GPU."""

from __future__ import annotations

import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from acd_core.audio import Floats, listen
from acd_core.errors import DecodeError
from acd_core.neural.frontend import spectrogram
from acd_core.plugins import installed_plugins
from acd_core.sources import Source

Levels = NDArray[np.uint8]

STEP_DB = 0.5
FLOOR_DB = -127.5
# Below this power a frame of a peak-normalised recording has nothing to learn from.
QUIET_POWER = 1e-4


def read_levels(_: None, source: Source) -> Levels | Exception:
    """Decode one file, in any process."""
    try:
        return to_levels(np.concatenate(list(spectrogram(listen(source.audio(installed_plugins()).blocks)))))
    except (DecodeError, OSError) as error:
        return error


def to_levels(power: Floats) -> Levels:
    """Normalise a spectrogram's loudest frame to 0 dB, trim its quiet ends and quantise it."""
    power = power / (power.sum(axis=1).max() + 1e-12)
    loud = np.flatnonzero(power.sum(axis=1) > QUIET_POWER)
    return quantise(power[max(0, loud[0] - 4) : loud[-1] + 5] if len(loud) else power[:0])


def quantise(power: Floats) -> Levels:
    levels: Levels = np.rint((10 * np.log10(power + 1e-20) - FLOOR_DB) / STEP_DB).clip(0, 255).astype(np.uint8)
    return levels


@cache
def power_table() -> Floats:
    """Return the power that each level stands for."""
    table: Floats = (10 ** ((np.arange(256) * STEP_DB + FLOOR_DB) / 10)).astype(np.float32)
    return table


@dataclass(frozen=True)
class Corpus:
    """Recordings laid end to end: number i is `levels[bounds[i] : bounds[i + 1]]`."""

    levels: Levels
    bounds: NDArray[np.int64]
    names: NDArray[np.str_]

    @classmethod
    def join(cls, recordings: Iterable[tuple[str, Levels]]) -> Corpus:
        names, levels = zip(*recordings, strict=True)
        return cls(np.concatenate(levels), np.cumsum([0, *map(len, levels)]), np.array(names))

    @classmethod
    def load(cls, path: Path) -> Corpus:
        with np.load(path) as arrays:
            return cls(**arrays)

    def save(self, path: Path) -> None:
        partial = path.with_suffix(".partial.npz")
        np.savez(partial, levels=self.levels, bounds=self.bounds, names=self.names)
        partial.replace(path)

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, number: int) -> Levels:
        return self.levels[self.bounds[number] : self.bounds[number + 1]]

    def samples(self, count: int) -> list[Floats]:
        """Return the power of `count` stretches of a few seconds, evenly spread."""
        starts = np.linspace(0, len(self.levels), count, endpoint=False, dtype=int)
        return [power_table()[self.levels[start : start + 250]] for start in starts]

    def split(self) -> tuple[Corpus, Corpus]:
        """Return five sixths of the recordings to train on, and a sixth held out to calibrate."""
        # Ranked by a hash of the file name, so the split is the same wherever the folders lie.
        ranked = sorted(
            range(len(self)), key=lambda n: zlib.crc32(Path(str(self.names[n])).name.encode(errors="replace"))
        )
        n_held_out = max(2, len(self) // 6)
        trained, held_out = (
            Corpus.join((self.names[n], self[n]) for n in sorted(part))
            for part in (ranked[n_held_out:], ranked[:n_held_out])
        )
        return trained, held_out
