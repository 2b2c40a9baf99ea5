"""The latest minutes of a query, in the forms that are compared with sketches."""

from __future__ import annotations

from abc import ABC, abstractmethod

import numpy as np

from acd_core.audio import Doubles, Floats
from acd_core.neural import judge, sketch
from acd_core.neural.frontend import FRAME_S, N_BINS
from acd_core.neural.sketch import ROW_FRAMES, Sketch

# A copy can be traced back for ten minutes. The limit was set by hand, and holds its spectrogram to 10 MB.
HISTORY_FRAMES = round(600 / FRAME_S)
# Each frame has three planes. TEMPLATE holds the weights to search a sketch with, and EXPECTED the signs that the
# original's sketch should have. Both come from the restorer. CONTRAST is the query's own `sketch.contrast`.
TEMPLATE, EXPECTED, CONTRAST = range(3)
N_PLANES = 3
# The scorer sees levels over this range, which is about what lies between a loud sound and silence.
LEVEL_RANGE_DB = 70
# The restorer is given this much context to each side. Frames further away hardly change its output.
_CONTEXT_FRAMES = 16
# Each run of the restorer repeats its context, so it also covers up to this many frames that will be read next.
_READ_AHEAD_FRAMES = 128
# The planes of about a minute are cached, which is twice the longest stretch that is ever read at once.
_CACHED_FRAMES = 2048


class History(ABC):
    """The planes of a query by frame number, from `start` up to `stop`, which is as far as the search has come."""

    # Whether the query is a stored recording, as opposed to audio.
    is_stored = False
    stop = 0

    @property
    def start(self) -> int:
        return max(0, self.stop - HISTORY_FRAMES)

    def planes(self, start: int, stop: int, *, plain: bool = False) -> Floats:
        """Return planes shaped (N_PLANES, stop - start, N_BINS). Frames that the history does not hold are 0.

        With `plain`, the contrast stands in for all three planes, and the restorer does not run.
        """
        first, last = max(start, self.start), min(stop, self.stop)
        planes = np.zeros((N_PLANES, stop - start, N_BINS), np.float32)
        if first < last:
            planes[:, first - start : last - start] = (self.contrast if plain else self._held_planes)(first, last)
        return planes

    def planes_at(self, frames: Doubles) -> Floats:
        """Return the planes at fractional frames, by linear interpolation."""
        whole = np.floor(frames).astype(int)
        first = int(whole.min())
        planes = self.planes(first, int(whole.max()) + 2)
        before, after = planes.take(whole - first, axis=1), planes.take(whole - first + 1, axis=1)
        between: Floats = before + (frames - whole).astype(np.float32)[:, None] * (after - before)
        return between

    @abstractmethod
    def levels_at(self, frames: Doubles) -> Floats:
        """Return how loud each cell is at the nearest frames, from 0 for LEVEL_RANGE_DB under the loudest, to 1."""

    @abstractmethod
    def contrast(self, start: int, stop: int) -> Floats:
        """Return the contrast of frames that are all held, without running the restorer."""

    @abstractmethod
    def _held_planes(self, start: int, stop: int) -> Floats:
        """Return the planes of frames that are all held, or one plane that stands for all three."""


class AudioHistory(History):
    """Keeps the spectrogram in a ring buffer, and works out the planes of a stretch when they are first read.

    The restorer is the dearest step of the search, and most of a long query is ruled out without it.
    """

    def __init__(self) -> None:
        self._power = np.empty((HISTORY_FRAMES, N_BINS), np.float32)
        # Each slot of the cache holds the planes of one frame. A slot that holds none has the frame number -1.
        self._cached_planes = np.empty((N_PLANES, _CACHED_FRAMES, N_BINS), np.float32)
        self._cached_frames = np.full(_CACHED_FRAMES, -1)

    def extend(self, power: Floats) -> None:
        """Add the next frames of the query."""
        if len(power):
            # The last frames lacked their later context until now, so their planes must be worked out again.
            self._cached_frames[self._cached_frames >= self.stop - _CONTEXT_FRAMES] = -1
            self._power[np.arange(self.stop, self.stop + len(power)) % HISTORY_FRAMES] = power
            self.stop += len(power)

    def power(self, start: int, stop: int) -> Floats:
        """Return the spectrogram of frames that are all held."""
        return self._power.take(np.arange(start, stop) % HISTORY_FRAMES, axis=0)

    def levels_at(self, frames: Doubles) -> Floats:
        nearest = np.rint(frames).astype(int)
        is_held = (nearest >= self.start) & (nearest < self.stop)
        power = np.where(is_held[:, None], self._power.take(nearest % HISTORY_FRAMES, axis=0), 0)
        shares = np.maximum(power / (power.max() + 1e-20), 10 ** (-LEVEL_RANGE_DB / 10))
        levels: Floats = 1 + np.log10(shares) * (10 / LEVEL_RANGE_DB)
        return levels

    def contrast(self, start: int, stop: int) -> Floats:
        first, power = self._in_context(start, stop)
        return sketch.contrast(power)[start - first : stop - first]

    def _held_planes(self, start: int, stop: int) -> Floats:
        frames = np.arange(start, min(stop + _READ_AHEAD_FRAMES, self.stop))
        missing = frames[self._cached_frames[frames % _CACHED_FRAMES] != frames]
        if len(missing) and missing[0] < stop:
            self._restore(int(missing[0]), int(missing[-1]) + 1)
        return self._cached_planes.take(frames[: stop - start] % _CACHED_FRAMES, axis=1)

    def _restore(self, start: int, stop: int) -> None:
        first, power = self._in_context(start, stop)
        own, frames = slice(start - first, stop - first), np.arange(start, stop)
        slots = frames % _CACHED_FRAMES
        restored = judge.restore(power)[:, own]
        self._cached_planes[:CONTRAST, slots] = restored * sketch.audible(power[own])[:, None]
        self._cached_planes[CONTRAST, slots] = sketch.contrast(power)[own]
        self._cached_frames[slots] = frames

    def _in_context(self, start: int, stop: int) -> tuple[int, Floats]:
        """Return the first frame's number and the spectrogram of some frames, with context to each side."""
        first = max(self.start, start - _CONTEXT_FRAMES)
        return first, self.power(first, min(stop + _CONTEXT_FRAMES, self.stop))


class StoredHistory(History):
    """Uses a stored recording's sketch in place of all three planes."""

    is_stored = True

    def __init__(self, stored: Sketch) -> None:
        self._sketch = stored

    def _held_planes(self, start: int, stop: int) -> Floats:
        return self.contrast(start, stop)

    def levels_at(self, frames: Doubles) -> Floats:
        # A sketch does not record levels.
        return np.zeros((len(frames), N_BINS), np.float32)

    def contrast(self, start: int, stop: int) -> Floats:
        rows = self._sketch.rows(start // ROW_FRAMES, stop // ROW_FRAMES + 2)
        # A frame that lies between two rows gets their mean.
        frames = np.repeat(rows[:-1], ROW_FRAMES, axis=0)
        frames[1::ROW_FRAMES] = (rows[:-1] + rows[1:]) / 2
        return frames[start % ROW_FRAMES :][: stop - start]
