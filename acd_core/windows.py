"""Cuts audio into windows of one length, for methods that describe a few seconds as a whole."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import soxr

from acd_core.audio import Floats, Sound

SILENT_PEAK = 1e-3
# Less than this, as a codec pads with, is not worth a window of its own.
_SHORTEST_TAIL_S = 0.1


class Window(NamedTuple):
    start_s: float
    end_s: float
    samples: Floats


class Windows:
    """Yields mono windows at `rate_hz` that are not silent. The last is moved back to end where the audio does.

    Audio that is shorter than a window gives one short window.
    """

    def __init__(self, rate_hz: int, length_s: float, hop_s: float) -> None:
        self._rate_hz, self._length_s, self._hop_s = rate_hz, length_s, hop_s
        # The audio from `_first_s` on, at its own rate.
        self._pending, self._pending_hz, self._first_s = np.empty(0, np.float32), rate_hz, 0.0
        self._next_s = 0.0

    def feed(self, sound: Sound) -> Iterator[Window]:
        if (rate_hz := sound.block.sample_rate_hz) != self._pending_hz:
            self._pending, self._pending_hz = soxr.resample(self._pending, self._pending_hz, rate_hz), rate_hz
        self._pending = np.concatenate([self._pending, sound.block.mono])
        while self._next_s + self._length_s <= self._heard_s:
            self._pending = self._pending[round((self._next_s - self._first_s) * rate_hz) :]
            self._first_s, self._next_s = self._next_s, self._next_s + self._hop_s
            yield from self._window(self._first_s)

    def flush(self) -> Iterator[Window]:
        start_s = max(0.0, self._heard_s - self._length_s)
        if not self._next_s or start_s - self._first_s > _SHORTEST_TAIL_S:
            yield from self._window(start_s)

    def cut(self, sounds: Iterable[Sound]) -> Iterator[Window]:
        for sound in sounds:
            yield from self.feed(sound)
        yield from self.flush()

    @property
    def _heard_s(self) -> float:
        return self._first_s + len(self._pending) / self._pending_hz

    def _window(self, start_s: float) -> Iterator[Window]:
        first = round((start_s - self._first_s) * self._pending_hz)
        samples = self._pending[first : first + round(self._length_s * self._pending_hz)]
        if np.abs(samples).max(initial=0) > SILENT_PEAK:
            end_s = start_s + len(samples) / self._pending_hz
            yield Window(start_s, end_s, soxr.resample(samples, self._pending_hz, self._rate_hz, "MQ"))
