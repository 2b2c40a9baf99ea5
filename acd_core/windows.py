"""Cuts audio into windows of one length, for methods that describe a few seconds as a whole."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import soxr

from acd_core.audio import Floats, Sound

# A window is silent if no sample is larger than this. It is set by hand, at 60 dB under full scale.
SILENT_PEAK = 1e-3
# Audio after the last full window gets another window only if it is longer than this. It is set by hand, to be longer
# than the padding that codecs add, so that a re-encoded copy gets as many windows as its source.
_SHORTEST_TAIL_S = 0.1


class Window(NamedTuple):
    start_s: float
    end_s: float
    samples: Floats


class Windows:
    """Cuts audio into mono windows at `rate_hz`, which are `length_s` long and start every `hop_s`.

    Silent windows are left out. The last window is moved back so that it ends where the audio does, and audio that is
    shorter than `length_s` gives one short window.
    """

    def __init__(self, rate_hz: int, length_s: float, hop_s: float) -> None:
        self._rate_hz = rate_hz
        self._length_s = length_s
        self._hop_s = hop_s
        # The audio from the start of the latest window on, still at the rate at which it arrived.
        self._pending = np.empty(0, np.float32)
        self._pending_hz = rate_hz
        self._pending_start_s = 0.0
        self._next_start_s = 0.0

    def feed(self, sound: Sound) -> Iterator[Window]:
        """Take the next sound, and yield the windows that it completes."""
        rate_hz = sound.block.sample_rate_hz
        if rate_hz != self._pending_hz:
            self._pending = soxr.resample(self._pending, self._pending_hz, rate_hz)
            self._pending_hz = rate_hz
        self._pending = np.concatenate([self._pending, sound.block.mono])
        while self._next_start_s + self._length_s <= self._heard_s:
            self._pending = self._pending[round((self._next_start_s - self._pending_start_s) * rate_hz) :]
            self._pending_start_s = self._next_start_s
            self._next_start_s += self._hop_s
            yield from self._window_unless_silent(self._pending_start_s)

    def flush(self) -> Iterator[Window]:
        """Yield the last window, if one is needed. Call this once, at the end of the audio."""
        start_s = max(0.0, self._heard_s - self._length_s)
        is_first_window = self._next_start_s == 0
        if is_first_window or start_s - self._pending_start_s > _SHORTEST_TAIL_S:
            yield from self._window_unless_silent(start_s)

    def cut(self, sounds: Iterable[Sound]) -> Iterator[Window]:
        """Yield all the windows of a whole recording."""
        for sound in sounds:
            yield from self.feed(sound)
        yield from self.flush()

    @property
    def _heard_s(self) -> float:
        return self._pending_start_s + len(self._pending) / self._pending_hz

    def _window_unless_silent(self, start_s: float) -> Iterator[Window]:
        first = round((start_s - self._pending_start_s) * self._pending_hz)
        samples = self._pending[first : first + round(self._length_s * self._pending_hz)]
        if np.abs(samples).max(initial=0) > SILENT_PEAK:
            end_s = start_s + len(samples) / self._pending_hz
            yield Window(start_s, end_s, soxr.resample(samples, self._pending_hz, self._rate_hz, "MQ"))
