"""Close comparison: the transforms in which lossy codecs quantise audio.

Each is given as a matrix from the samples of one long frame to its *lines*, which are the transform's coefficients.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from acd_core.audio import Doubles, Floats

# The long frame of each of these codecs fits in this many samples.
CODEC_FRAME_SAMPLES = 2048

# MP3 splits the sound into subbands with a polyphase filter, and each subband into lines with an MDCT.
_MP3_SUBBANDS = 32
_MP3_SUBBAND_LINES = 18
_MP3_LINES = _MP3_SUBBANDS * _MP3_SUBBAND_LINES
_MP3_TAPS = 513
# The standard gives its lowpass prototype as a table. This Kaiser design gave the deepest zeros in decoded MP3s.
_MP3_KAISER_BETA = 11.0
_MP3_CUTOFF = 1.1435
# These are the standard's coefficients for cancelling the aliasing between neighbouring subbands.
_MP3_ALIASING = np.array([-0.6, -0.535, -0.33, -0.185, -0.095, -0.041, -0.0142, -0.0037])


@dataclass(frozen=True)
class Filterbank:
    """One codec's transform, with one of the windows that the codec may use."""

    # The codec as FFmpeg names it.
    codec: str
    # What a lossless file is said to be made from, if it shows this filterbank's frames.
    name: str
    hop_samples: int
    _make_matrix: Callable[[], Doubles]

    @cached_property
    def matrix(self) -> Floats:
        """Shaped (n_lines, CODEC_FRAME_SAMPLES). It stops at three quarters of the band, as many encoders do."""
        return self._make_matrix()[: self.hop_samples * 3 // 4].astype(np.float32)


def _mdct(window: Doubles) -> Doubles:
    """Return the matrix of the modified discrete cosine transform, shaped (len(window) / 2, len(window))."""
    n_lines = len(window) // 2
    # Every phase is a whole number of small steps, so the cosines can be looked up in a table.
    phases = np.outer(2 * np.arange(n_lines) + 1, 2 * np.arange(len(window)) + 1 + n_lines) % (8 * n_lines)
    matrix: Doubles = window * np.cos(np.pi / 4 / n_lines * np.arange(8 * n_lines))[phases]
    return matrix


def _sine_window(length: int) -> Doubles:
    return np.sin(np.pi * (np.arange(length) + 0.5) / length)


def _kaiser_bessel_derived_window(length: int) -> Doubles:
    running = np.cumsum(np.kaiser(length // 2 + 1, 4 * np.pi))
    half = np.sqrt(running[:-1] / running[-1])
    return np.append(half, half[::-1])


def _vorbis_window(length: int) -> Doubles:
    return np.sin(np.pi / 2 * _sine_window(length) ** 2)


def _mp3_matrix() -> Doubles:
    taps, subbands = np.arange(_MP3_TAPS), np.arange(_MP3_SUBBANDS)[:, None]
    lowpass = np.sinc((taps - _MP3_TAPS // 2) * _MP3_CUTOFF / 64) * np.kaiser(_MP3_TAPS, _MP3_KAISER_BETA)
    # This is the analysis filter of the standard, reversed so that it applies to samples in order of time.
    filters = (lowpass * np.cos((2 * subbands + 1) * (taps - 16) * np.pi / 64))[:, ::-1]
    n_slots = 2 * _MP3_SUBBAND_LINES
    slots = np.zeros((_MP3_SUBBANDS, n_slots, CODEC_FRAME_SAMPLES))
    for slot in range(n_slots):
        start = _MP3_SUBBANDS * slot
        # The sign undoes the mirroring of frequencies in the odd subbands.
        slots[:, slot, start : start + _MP3_TAPS] = filters * (-1.0) ** (subbands * slot)
    lines = (_mdct(_sine_window(n_slots)) @ slots).reshape(_MP3_LINES, -1)

    # Aliasing is cancelled by rotating each pair of lines that mirror each other across the edge of a subband.
    edges = _MP3_SUBBAND_LINES * np.arange(1, _MP3_SUBBANDS)[:, None]
    distances = np.arange(len(_MP3_ALIASING))
    below, above = edges - 1 - distances, edges + distances
    ratios = _MP3_ALIASING[:, None]
    lines[below], lines[above] = (
        (lines[below] + ratios * lines[above]) / np.hypot(1, ratios),
        (lines[above] - ratios * lines[below]) / np.hypot(1, ratios),
    )
    return lines


def _mdct_filterbank(codec: str, window: Callable[[int], Doubles]) -> Filterbank:
    # The windows of AAC and Vorbis are too alike to tell for certain which of the two a file came from.
    return Filterbank(codec, "AAC or Vorbis file", CODEC_FRAME_SAMPLES // 2, lambda: _mdct(window(CODEC_FRAME_SAMPLES)))


FILTERBANKS = (
    Filterbank("mp3", "MP3", _MP3_LINES, _mp3_matrix),
    _mdct_filterbank("aac", _kaiser_bessel_derived_window),
    _mdct_filterbank("aac", _sine_window),
    _mdct_filterbank("vorbis", _vorbis_window),
)
