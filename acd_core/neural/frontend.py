"""The log-frequency spectrogram, on which a pitch shift is a translation and tempo a stretch."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cache

import numpy as np

from acd_core.audio import NARROWBAND_HZ, Floats, Sound
from acd_core.spectra import Spectra

# Windows of 96 ms every 32 ms, in bins of half a semitone from 95 Hz to 3.7 kHz, which is about the band that survives
# a telephone. These were set by hand, and the model is trained on them: a change needs a new `model.METHOD`.
WINDOW_SAMPLES = 768
HOP_SAMPLES = 256
FRAME_S = HOP_SAMPLES / NARROWBAND_HZ
N_BINS = 128
BINS_PER_OCTAVE = 24
BINS_PER_SEMITONE = BINS_PER_OCTAVE // 12
LOWEST_HZ = 95.0


@cache
def _filter_bank() -> list[tuple[slice, Floats]]:
    """Return triangular filters, none narrower than one FFT bin.

    They come in four groups, each with only the FFT bins that it covers, which avoids multiplying by many zeros.
    """
    fft_hz = np.fft.rfftfreq(WINDOW_SAMPLES, 1 / NARROWBAND_HZ)[:, None]
    centres_hz = LOWEST_HZ * 2 ** (np.arange(N_BINS) / BINS_PER_OCTAVE)
    widths_hz = np.maximum(centres_hz * (2 ** (1 / BINS_PER_OCTAVE) - 1), fft_hz[1])
    parts = np.hsplit(np.maximum(0, 1 - np.abs(fft_hz - centres_hz) / widths_hz).astype(np.float32), 4)
    covered = [np.flatnonzero(part.any(axis=1)) for part in parts]
    return [(slice(bins[0], bins[-1] + 1), part[bins]) for bins, part in zip(covered, parts, strict=True)]


def _filtered(power: Floats) -> Floats:
    return np.hstack([power[:, bins] @ triangles for bins, triangles in _filter_bank()])


class FrontEnd:
    """Turns narrowband samples into power, shaped (n_frames, N_BINS); frame i is at i * FRAME_S."""

    def __init__(self) -> None:
        self._spectra = Spectra(WINDOW_SAMPLES, HOP_SAMPLES)

    def feed(self, samples: Floats) -> Floats:
        return _filtered(self._spectra.feed(samples))

    def flush(self) -> Floats:
        return _filtered(self._spectra.flush())


def spectrogram(sounds: Iterable[Sound]) -> Iterator[Floats]:
    """Yield a whole recording's power, a part at a time."""
    front_end = FrontEnd()
    for sound in sounds:
        yield front_end.feed(sound.narrowband)
    yield front_end.flush()
