"""A ring buffer of the query's latest frames, in the forms that are compared with sketches."""

from __future__ import annotations

import numpy as np

from acd_core.audio import Floats
from acd_core.neural.frontend import FRAME_S, N_BINS

# A copy can be traced back for ten minutes. The limit was set by hand, and holds the buffer to 29 MB.
HISTORY_FRAMES = round(600 / FRAME_S)
# Each frame has three planes. TEMPLATE holds the weights to search a sketch with, and EXPECTED the signs that the
# original's sketch should have. Both come from the model's restorer. CONTRAST is the query's own `sketch.contrast`.
TEMPLATE, EXPECTED, CONTRAST = range(3)
N_PLANES = 3


class History:
    """Planes shaped (N_PLANES, n_frames, N_BINS), by frame number. Frames not yet heard, or long past, are 0."""

    def __init__(self) -> None:
        self._ring = np.zeros((N_PLANES, 256, N_BINS), np.float32)
        self.stop = 0

    @property
    def start(self) -> int:
        return max(0, self.stop - HISTORY_FRAMES)

    def write(self, start: int, planes: Floats) -> None:
        self.stop = start + planes.shape[1]
        if (size := self._ring.shape[1]) < min(self.stop, HISTORY_FRAMES):
            self._ring = np.pad(self._ring, ((0, 0), (0, min(4 * self.stop, HISTORY_FRAMES) - size), (0, 0)))
        self._ring[:, np.arange(start, self.stop) % self._ring.shape[1]] = planes

    def read(self, frames: np.ndarray, planes: int | slice = slice(None)) -> Floats:
        rows: Floats = self._ring[planes].take(frames % self._ring.shape[1], axis=-2)
        rows[..., (frames < self.start) | (frames >= self.stop), :] = 0
        return rows

    def between(self, frames: np.ndarray) -> Floats:
        """Read all planes at fractional frames, by linear interpolation."""
        whole = np.floor(frames).astype(int)
        before = self.read(whole)
        rows: Floats = before + (frames - whole).astype(np.float32)[:, None] * (self.read(whole + 1) - before)
        return rows
