"""Keeps a recording's narrowband samples in a temporary file, so that memory use does not grow with its length."""

from __future__ import annotations

from typing import IO

import numpy as np
import soxr

from acd_core.audio import NARROWBAND_HZ, Audio, Floats, listen
from acd_core.decoding.timestamps import SHORTEST_GAP_S

_SAMPLE_BYTES = np.dtype(np.float32).itemsize
# Over a second, a smaller change of speed moves the ends by under a sixth of a sample, so it is not worth resampling.
_NEGLIGIBLE_CHANGE = 4e-5
# The resampler is given this much more, since its filter distorts the end.
_MARGIN_SAMPLES = 64


class Samples:
    """Takes over an empty `file`, and fills it with all of `audio`."""

    def __init__(self, audio: Audio, file: IO[bytes]) -> None:
        self._file = file
        self.lateness_s = audio.lateness_s
        # The decoder passes over a slight lateness, which matters only here.
        if audio.lateness_s <= SHORTEST_GAP_S:
            file.write(bytes(round(audio.lateness_s * NARROWBAND_HZ) * _SAMPLE_BYTES))
        for sound in listen(audio.blocks):
            self.own_rate_hz = sound.block.sample_rate_hz
            file.write(sound.narrowband.data)
        self._n_samples = file.tell() // _SAMPLE_BYTES
        self.duration_s = self._n_samples / NARROWBAND_HZ

    def read(self, start: int, count: int) -> Floats:
        """Return `count` samples, with silence before the recording's start and after its end."""
        samples = np.zeros(count, np.float32)
        first, stop = max(start, 0), min(start + count, self._n_samples)
        if first < stop:
            self._file.seek(first * _SAMPLE_BYTES)
            samples[first - start : stop - start] = np.frombuffer(
                self._file.read((stop - first) * _SAMPLE_BYTES), np.float32
            )
        return samples

    def read_slowed(self, start: int, count: int, tempo: float) -> Floats:
        """Return `count` samples of the audio from `start` on, after slowing it to last `tempo` times as long."""
        if abs(tempo - 1) * count < _NEGLIGIBLE_CHANGE * NARROWBAND_HZ:
            return self.read(start, count)
        own = self.read(start, round(count / tempo) + _MARGIN_SAMPLES)
        slowed: Floats = soxr.resample(own, NARROWBAND_HZ, NARROWBAND_HZ * tempo, "LQ")
        return slowed[:count]
