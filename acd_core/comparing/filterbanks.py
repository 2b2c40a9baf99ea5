"""The transforms in which lossy codecs round their numbers, each as a matrix from a long frame to its lines."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from acd_core.audio import Doubles, Floats

# Every frame fits in this many samples.
FRAME_SAMPLES = 2048
# MP3's own filter is a table. This Kaiser design gave the deepest zeros in decoded MP3s.
_MP3_KAISER_BETA, _MP3_CUTOFF = 11.0, 1.1435
# The MP3 standard's coefficients for cancelling aliasing between subbands.
_MP3_ALIASING = np.array([-0.6, -0.535, -0.33, -0.185, -0.095, -0.041, -0.0142, -0.0037])


@dataclass(frozen=True)
class Filterbank:
    # As FFmpeg names the codec, and what finding its frames in a lossless file proves.
    codec: str
    name: str
    hop_samples: int
    _make: Callable[[], Doubles]

    @cached_property
    def matrix(self) -> Floats:
        """Shaped (n_lines, FRAME_SAMPLES). It stops at three quarters of the band, where many encoders do."""
        return self._make()[: self.hop_samples * 3 // 4].astype(np.float32)


def _mdct(window: Doubles) -> Doubles:
    n_lines = len(window) // 2
    # Every phase is a whole number of small steps, so a table gives the cosines.
    phases = np.outer(2 * np.arange(n_lines) + 1, 2 * np.arange(len(window)) + 1 + n_lines) % (8 * n_lines)
    matrix: Doubles = window * np.cos(np.pi / 4 / n_lines * np.arange(8 * n_lines))[phases]
    return matrix


def _sine(length: int) -> Doubles:
    return np.sin(np.pi * (np.arange(length) + 0.5) / length)


def _kaiser_bessel_derived(length: int) -> Doubles:
    running = np.cumsum(np.kaiser(length // 2 + 1, 4 * np.pi))
    half = np.sqrt(running[:-1] / running[-1])
    return np.append(half, half[::-1])


def _vorbis(length: int) -> Doubles:
    return np.sin(np.pi / 2 * _sine(length) ** 2)


def _mp3() -> Doubles:
    """32 subbands, each split into 18 lines."""
    taps, subbands = np.arange(513), np.arange(32)[:, None]
    lowpass = np.sinc((taps - 256) * _MP3_CUTOFF / 64) * np.kaiser(513, _MP3_KAISER_BETA)
    filters = (lowpass * np.cos((2 * subbands + 1) * (taps - 16) * np.pi / 64))[:, ::-1]
    slots = np.zeros((32, 36, FRAME_SAMPLES))
    for slot in range(36):
        slots[:, slot, 32 * slot :][:, :513] = filters * (-1.0) ** (subbands * slot)
    lines = (_mdct(_sine(36)) @ slots).reshape(576, -1)
    edges = 18 * np.arange(1, 32)[:, None]
    below, above = edges - 1 - np.arange(8), edges + np.arange(8)
    ratios = _MP3_ALIASING[:, None]
    lines[below], lines[above] = (
        (lines[below] + ratios * lines[above]) / np.hypot(1, ratios),
        (lines[above] - ratios * lines[below]) / np.hypot(1, ratios),
    )
    return lines


FILTERBANKS = (
    Filterbank("mp3", "MP3", 576, _mp3),
    Filterbank("aac", "AAC or Vorbis file", 1024, lambda: _mdct(_kaiser_bessel_derived(FRAME_SAMPLES))),
    Filterbank("aac", "AAC or Vorbis file", 1024, lambda: _mdct(_sine(FRAME_SAMPLES))),
    Filterbank("vorbis", "AAC or Vorbis file", 1024, lambda: _mdct(_vorbis(FRAME_SAMPLES))),
)
