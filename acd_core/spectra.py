"""Short-time power spectra of a stream."""

from __future__ import annotations

import numpy as np

from acd_core.audio import Floats


class Spectra:
    """Frame i is a Hann window centred on sample i * hop, with silence outside the stream.

    Results are shaped (n_frames, window_samples // 2 + 1), and a row sums to its frame's mean square.
    """

    def __init__(self, window_samples: int, hop_samples: int) -> None:
        window = np.hanning(window_samples + 1)[:-1].astype(np.float32)
        self._window = window * np.sqrt(2 * len(window) / (window @ window), dtype=np.float32)
        self._hop_samples = hop_samples
        self._pending = np.zeros(len(window) // 2, np.float32)

    def feed(self, samples: Floats) -> Floats:
        pending = np.concatenate([self._pending, samples])
        n_frames = max(0, (len(pending) - len(self._window)) // self._hop_samples + 1)
        self._pending = pending[n_frames * self._hop_samples :]
        strides = (self._hop_samples * pending.itemsize, pending.itemsize)
        frames = np.ndarray((n_frames, len(self._window)), np.float32, pending.data, 0, strides)
        # Without `norm`, numpy transforms in 64 bits and takes twice as long.
        power: Floats = np.abs(np.fft.rfft(frames * self._window, norm="forward"))
        power *= power
        return power

    def flush(self) -> Floats:
        """Return the last frames: every one that the end of the stream reaches into."""
        return self.feed(np.zeros(len(self._window) - 1, np.float32))
