"""Cuts recordings into clips of one length without silence at their ends, and stores clips as FLAC."""

from __future__ import annotations

import io
import os
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile

from acd_core.audio import Floats

# A sound shorter than this gives no clip. The value was set by hand: a shorter sound holds too little to be matched.
SHORTEST_S = 0.25


@dataclass(frozen=True)
class Cutter:
    """Cuts mono audio at `rate_hz` into clips of up to `length_s`. A sample under `silence_db` counts as silent."""

    length_s: float
    rate_hz: int
    silence_db: float

    @property
    def n_samples(self) -> int:
        return round(self.length_s * self.rate_hz)

    def cut(self, parts: Iterable[Floats]) -> Iterator[tuple[float, Floats]]:
        """Yield each clip's start in seconds and its samples, given the consecutive parts of one recording.

        A clip begins and ends with sound, so it may be shorter than `length_s`.
        """
        pending = np.empty(0, np.float32)
        start = 0
        n_clips = 0
        for part in parts:
            pending = np.concatenate([pending, part])
            while True:
                skipped = self._leading_silence(pending)
                pending = pending[skipped:]
                start += skipped
                if len(pending) < self.n_samples:
                    break
                n_clips += yield from self._trimmed(start, pending[: self.n_samples], SHORTEST_S)
                pending = pending[self.n_samples :]
                start += self.n_samples
        # A long recording can spare a short last piece, but a short sound would otherwise give no clip at all.
        yield from self._trimmed(start, pending, self.length_s / 2 if n_clips else SHORTEST_S)

    def padded(self, samples: Floats) -> Floats:
        """Return a clip with silence added at its end, to make up the full length."""
        return np.pad(samples, (0, self.n_samples - len(samples)))

    def _trimmed(self, start: int, samples: Floats, shortest_s: float) -> Generator[tuple[float, Floats], None, bool]:
        """Yield the clip without its trailing silence if `shortest_s` of it remains, and return whether it did."""
        samples = samples[: len(samples) - self._leading_silence(samples[::-1])]
        long_enough = len(samples) >= shortest_s * self.rate_hz
        if long_enough:
            yield start / self.rate_hz, samples
        return long_enough

    def _leading_silence(self, samples: Floats) -> int:
        sounding = np.abs(samples) > 10 ** (self.silence_db / 20)
        return int(sounding.argmax()) if sounding.any() else len(samples)


def save_flac(path: Path, samples: Floats, rate_hz: int) -> None:
    """Write mono samples as 16-bit FLAC, at a lower level if they would otherwise clip."""
    pcm = np.rint(samples * (32_767 / max(1.0, np.abs(samples).max()))).astype(np.int16)
    # The file is encoded in memory, because soundfile waits for the disk after each file that it writes itself.
    file = io.BytesIO()
    soundfile.write(file, pcm, rate_hz, format="FLAC", compression_level=0)
    path.write_bytes(file.getbuffer())


def load_flac(path: Path) -> Floats:
    """Read a clip that `save_flac` wrote."""
    samples: Floats = soundfile.read(os.fsencode(path), dtype="float32")[0]
    return samples
