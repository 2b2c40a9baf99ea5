"""Measures where a moment of A lies in B, given a line that is nearly right.

A *probe* is a short stretch of A. Waveforms place it to a tenth of a millisecond. They no longer agree once a recording
has been stretched with its pitch kept, or has lost its phase in another way, and the levels in bands are used then.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from acd_core.audio import NARROWBAND_HZ, Doubles, Floats
from acd_core.comparing.delay import correlation, spectrum
from acd_core.spectra import Spectra, band_weights, mel, periodic_window
from acd_core.syncing.samples import Samples

# The values in this file were set by hand.
# A probe is looked for this far to each side of the line. The library's search finds the longer jumps.
REACH_S = 1.5
# `Prober.agreements` gives one value for each frame of this length.
FRAME_S = 0.016
_FRAME_SAMPLES = round(FRAME_S * NARROWBAND_HZ)
# Loops, tones and echoes fit in several places, so the line is kept while it has this share of the best fit.
_ON_LINE_SHARE = 0.6
# Waveforms are flattened in frames of this length. A cell under this share of the mean magnitude holds only noise.
_FLATTENED_SAMPLES, _FLOOR_SHARE = 512, 1e-3


class Line(NamedTuple):
    """The moment `a_s` of A is the moment `b_s` of B, and each second of A holds `tempo` seconds of B."""

    a_s: float
    b_s: float
    tempo: float

    def in_b(self, a_s: float) -> float:
        return self.b_s + (a_s - self.a_s) * self.tempo

    def in_a(self, b_s: float) -> float:
        return self.a_s + (b_s - self.b_s) / self.tempo


class Anchor(NamedTuple):
    """A place where a probe fits: the line through its middle, and how well it fits, from 0 to 1."""

    line: Line
    fit: float


class Fits(NamedTuple):
    """How well a probe fits, from 0 to 1, at each of some evenly spaced places."""

    values: Floats
    # The first place, as a line through the probe's middle, and the time from each place to the next.
    first: Line
    step_s: float

    @property
    def heights(self) -> Floats:
        """The values in standard deviations of what chance gives."""
        heights: Floats = self.values / np.sqrt(np.square(self.values).mean() + np.float32(1e-20))
        return heights

    def anchor_at(self, place: int) -> Anchor:
        """Return the anchor of a peak, which lies at the top of the parabola through its three values."""
        left, middle, right = self.values[np.clip([place - 1, place, place + 1], 0, len(self.values) - 1)]
        shift = np.clip((right - left) / (2 * (2 * middle - left - right) + 1e-12), -0.5, 0.5)
        return Anchor(self.first._replace(b_s=self.first.b_s + float(place + shift) * self.step_s), float(middle))


class Prober(ABC):
    # The length of a probe.
    length_s: float
    # An anchor's usual error, and how far from a line it may be and still lie on it.
    error_s: float
    tolerance_s: float
    # How high a fit must stand to count on the expected line, and anywhere else.
    min_heights: tuple[float, float]

    def __init__(self, a: Samples, b: Samples) -> None:
        self.a, self.b = a, b

    def measure(self, a_s: float, line: Line) -> Anchor | None:
        """Return where the probe around `a_s` lies in B, or None if it is not near the line."""
        fits = self.fits(a_s, line, REACH_S)
        heights = fits.heights
        expected, n_near = (line.in_b(fits.first.a_s) - fits.first.b_s) / fits.step_s, self.tolerance_s / fits.step_s
        first = round(expected - n_near)
        nearest = first + int(heights[first : round(expected + n_near) + 1].argmax())
        if heights[nearest] >= max(self.min_heights[0], _ON_LINE_SHARE * heights.max()):
            # The highest point within the tolerance may be on the side of a peak that lies just beyond it.
            around = max(0, round(nearest - n_near))
            return fits.anchor_at(around + int(heights[around : round(nearest + n_near) + 1].argmax()))
        return fits.anchor_at(int(heights.argmax())) if heights.max() >= self.min_heights[1] else None

    @abstractmethod
    def fits(self, a_s: float, line: Line, reach_s: float) -> Fits:
        """Try the probe around `a_s` at each place within `reach_s` of the line."""

    @abstractmethod
    def agreements(self, start_s: float, n_frames: int, line: Line) -> Floats:
        """Return how well each frame of A from `start_s` on agrees with B along the line. Chance gives 0."""


class WaveformProber(Prober):
    """Correlates waveforms after flattening them, so that a loud voice in one spoils no more than its own cells."""

    length_s = 1.024
    error_s, tolerance_s = 1e-4, 1.5e-3
    min_heights = (5.0, 7.0)

    def fits(self, a_s: float, line: Line, reach_s: float) -> Fits:
        count, reach = round(self.length_s * NARROWBAND_HZ), round(reach_s * NARROWBAND_HZ)
        start = round(a_s * NARROWBAND_HZ - count / line.tempo / 2)
        middle_s = (start + count / line.tempo / 2) / NARROWBAND_HZ
        first = round(line.in_b(middle_s) * NARROWBAND_HZ) - count // 2 - reach
        probe, around = self.a.read_slowed(start, count, line.tempo), self.b.read(first, count + 2 * reach)
        probe = _flattened(probe)
        values = np.abs(correlation(probe, _flattened(around)))
        values /= probe @ probe + 1e-20
        return Fits(values, Line(middle_s, (first + count // 2) / NARROWBAND_HZ, line.tempo), 1 / NARROWBAND_HZ)

    def agreements(self, start_s: float, n_frames: int, line: Line) -> Floats:
        start, hop = round(start_s * NARROWBAND_HZ) - _FRAME_SAMPLES // 2, _FRAME_SAMPLES * line.tempo
        firsts, length = np.rint(np.arange(n_frames) * hop).astype(int), 2 * _FRAME_SAMPLES
        count, first = int(firsts[-1]) + length, round(line.in_b(start / NARROWBAND_HZ) * NARROWBAND_HZ)
        ours, theirs = (
            _phases(sliding_window_view(samples, length)[firsts])
            for samples in (self.a.read_slowed(start, count, line.tempo), self.b.read(first, count))
        )
        # Each frequency may be turned by an angle of its own, by a filter, a room or a fraction of a sample. So a frame
        # is compared with the mean of all the others.
        turns = ours * theirs.conj()
        usual = turns.mean(axis=0)
        agreements: Floats = (turns @ usual.conj()).real - np.square(np.abs(turns)).sum(axis=1) / n_frames
        agreements /= np.abs(usual).sum() + np.float32(1e-20)
        return agreements


def _phases(frames: Floats) -> NDArray[np.complex64]:
    """Return the frames' spectra with every cell at the same magnitude, except for those that are all but silent."""
    cells = spectrum(frames * periodic_window(frames.shape[1], _sine_window), frames.shape[1])
    magnitudes = np.abs(cells)
    cells *= 1 / (magnitudes + (_FLOOR_SHARE * magnitudes.mean() + np.float32(1e-20)))
    return cells


def _flattened(samples: Floats) -> Floats:
    """Return the same audio with its phases alone. This is the phase transform, frame by frame."""
    hop = _FLATTENED_SAMPLES // 2
    padded = np.concatenate([np.zeros(hop, np.float32), samples, np.zeros(2 * hop, np.float32)])
    frames = np.fft.irfft(_phases(sliding_window_view(padded, 2 * hop)[::hop]), norm="ortho")
    frames *= periodic_window(2 * hop, _sine_window)
    flattened: Floats = (frames[:-1, hop:] + frames[1:, :hop]).ravel()[: len(samples)]
    return flattened


def _sine_window(n_samples: int) -> Doubles:
    return np.sqrt(np.hanning(n_samples))


class LevelProber(Prober):
    """Correlates the rise and fall of the levels in bands."""

    length_s = 4.0
    error_s, tolerance_s = 0.008, 0.024
    min_heights = (3.5, 4.5)
    _WINDOW_SAMPLES, _HOP_SAMPLES = 256, 64
    _WEIGHTS = band_weights(mel(32, 100, 3700), _WINDOW_SAMPLES, NARROWBAND_HZ)
    _HOP_S = _HOP_SAMPLES / NARROWBAND_HZ
    # A change of level is taken over this many hops.
    _CHANGE_HOPS = 3

    def fits(self, a_s: float, line: Line, reach_s: float) -> Fits:
        count, reach = round(self.length_s / self._HOP_S), round(reach_s / self._HOP_S)
        half_s = count / 2 * self._HOP_S
        first_s = line.in_b(a_s) - reach * self._HOP_S
        ours = self._changes(self.a, a_s - half_s / line.tempo, self._HOP_S / line.tempo, count)
        theirs = self._changes(self.b, first_s - half_s, self._HOP_S, count + 2 * reach)
        values = correlation(ours.T, theirs.T).sum(axis=0) / (np.square(ours).sum() + np.float32(1e-20))
        return Fits(values, Line(a_s, first_s, line.tempo), self._HOP_S)

    def agreements(self, start_s: float, n_frames: int, line: Line) -> Floats:
        ours = self._changes(self.a, start_s + FRAME_S / 2, FRAME_S, n_frames)
        theirs = self._changes(self.b, line.in_b(start_s + FRAME_S / 2), FRAME_S * line.tempo, n_frames)
        agreements: Floats = (ours * theirs).mean(axis=1)
        return agreements

    def _changes(self, samples: Samples, start_s: float, step_s: float, count: int) -> Floats:
        """Return each band's change of level at `count` moments, squashed so that no one onset outweighs the rest."""
        lead = 2 * self._CHANGE_HOPS
        places = lead + np.arange(count) * step_s / self._HOP_S
        start = round(start_s * NARROWBAND_HZ) - lead * self._HOP_SAMPLES
        audio = samples.read(start, (int(places[-1]) + 2 * lead) * self._HOP_SAMPLES)
        power = Spectra(self._WINDOW_SAMPLES, self._HOP_SAMPLES).feed(audio) @ self._WEIGHTS
        levels = np.log(power + 1e-4 * power.mean() + 1e-20)
        frames = np.rint(places).astype(int)
        changes: Floats = np.tanh(levels[frames] - levels[frames - self._CHANGE_HOPS])
        return changes
