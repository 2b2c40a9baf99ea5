"""Cuts recordings into silence-trimmed clips of one length."""

from __future__ import annotations

import io
import os
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile

from acd_core.audio import Floats

SHORTEST_S = 0.25


@dataclass(frozen=True)
class Cutter:
    length_s: float
    rate_hz: int
    silence_db: float

    @property
    def n_samples(self) -> int:
        return round(self.length_s * self.rate_hz)

    def cut(self, parts: Iterable[Floats]) -> Iterator[tuple[float, Floats]]:
        """Yield each clip's start in seconds and its samples. A clip begins and ends with sound, so may be short."""
        pending, start, n_clips = np.empty(0, np.float32), 0, 0
        for part in parts:
            pending = np.concatenate([pending, part])
            while True:
                skipped = self._leading_silence(pending)
                pending, start = pending[skipped:], start + skipped
                if len(pending) < self.n_samples:
                    break
                n_clips += yield from self._trimmed(start, pending[: self.n_samples], SHORTEST_S)
                pending, start = pending[self.n_samples :], start + self.n_samples
        # The tail of a long recording is no loss, but a short sound is all there is.
        yield from self._trimmed(start, pending, self.length_s / 2 if n_clips else SHORTEST_S)

    def fitted(self, samples: Floats) -> Floats:
        return np.pad(samples, (0, self.n_samples - len(samples)))

    def _trimmed(self, start: int, samples: Floats, shortest_s: float) -> Generator[tuple[float, Floats], None, bool]:
        samples = samples[: len(samples) - self._leading_silence(samples[::-1])]
        if long_enough := len(samples) >= shortest_s * self.rate_hz:
            yield start / self.rate_hz, samples
        return long_enough

    def _leading_silence(self, samples: Floats) -> int:
        sounding = np.abs(samples) > 10 ** (self.silence_db / 20)
        return int(sounding.argmax()) if sounding.any() else len(samples)


def save(path: Path, samples: Floats, rate_hz: int) -> None:
    """Write 16-bit FLAC, turned down if it would clip."""
    # By way of memory, because soundfile waits for the disk after each file.
    pcm = np.rint(samples * (32_767 / max(1.0, np.abs(samples).max()))).astype(np.int16)
    soundfile.write(file := io.BytesIO(), pcm, rate_hz, format="FLAC", compression_level=0)
    path.write_bytes(file.getbuffer())


def load(path: Path) -> Floats:
    samples: Floats = soundfile.read(os.fsencode(path), dtype="float32")[0]
    return samples
