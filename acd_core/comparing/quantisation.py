"""Finds the frames of a lossy codec in decoded audio, and sees whether the other file is what that codec was given.

A codec rounds the lines of a transform to whole steps, and many of them to zero. Transforming its output again at the
very same sample brings the zeros and the steps back, even from a FLAC. The audio that the codec was given lies within
half a step of each zero. Audio that came by another road does not, and audio made from the output hugs the zeros.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from acd_core.audio import Floats
from acd_core.comparing.filterbanks import FILTERBANKS, FRAME_SAMPLES, Filterbank
from acd_core.comparing.mixing import Mixed

_PROBE_SAMPLES, _MIN_PROBES = 4 * FRAME_SAMPLES, 6
# The search tries this many lines at every sample. By chance about one of them is near zero, and seldom eight.
_SEARCH_LINES, _NEAR_ZERO, _MIN_ZEROS = 64, 0.025, 9
# Neighbouring lines share a step. A run of them shows it if some are zero and some are one step, with nothing between.
_RUN_LINES = 12
_MIN_LINES, _ENOUGH_LINES = 100, 4000


@dataclass(frozen=True)
class Grid:
    """A codec's frames in one file, and where the other file lies at their zeros, in steps."""

    name: str
    n_zeros: int
    # The upper quartile. Rounding alone spreads the distances almost evenly from 0 to 0.5, and so gives about 0.36.
    distance: float
    # The share that is too far to have been rounded to zero.
    overflow: float
    # The share of the lines of one step at which it is too small to have been rounded up.
    underflow: float
    # The overflow where the steps are smallest, which is where added hiss shows.
    finest_overflow: float

    @property
    def outflow(self) -> float:
        return (self.overflow + self.underflow) / 2


class Probes:
    """Keeps a few short stretches of both files, evenly spread however long they are."""

    def __init__(self) -> None:
        self._kept: list[tuple[int, Floats]] = []
        self._n_offered, self._every = 0, 1

    def feed(self, mixed: Mixed) -> None:
        samples = mixed.frames[:, :2].reshape(2, min(2, mixed.frames.shape[1]), -1)
        starts = range(mixed.inner.start, mixed.inner.stop - 2 * FRAME_SAMPLES, _PROBE_SAMPLES)
        for start in starts:
            if self._n_offered % self._every == 0:
                self._kept.append((mixed.position + start, samples[:, :, start : start + _PROBE_SAMPLES].copy()))
            self._n_offered += 1
            if len(self._kept) == 2 * _MIN_PROBES:
                self._kept, self._every = self._kept[::2], 2 * self._every

    def grid(self, side: int, codec: str | None) -> Grid | None:
        """Look for the frames of `codec` in one side, or for those of any codec."""
        probes = [(position, samples[:: 1 - 2 * side]) for position, samples in self._kept]
        # The first few often give enough, so they should come from all over the file.
        probes = [*probes[1::3], *probes[2::3], *probes[::3]]
        # The windows of AAC and Vorbis are so alike that each shows some of the other's zeros.
        found = {bank: _small_lines(bank, probes) for bank in FILTERBANKS if codec in (None, bank.codec)}
        bank = max(found, key=lambda bank: len(found[bank]), default=None)
        if bank is None or len(lines := found[bank]) < _MIN_LINES:
            return None
        # Higher up, codecs merge the channels, which moves the sound further than rounding does.
        _, _, ours, theirs = lines[np.argsort(lines[:, 0])[: np.clip(len(lines) // 3, _MIN_LINES, 1500)]].T
        at_zeros, at_ones = theirs[ours < 0.5], theirs[ours > 0.5]
        if not len(at_zeros) or not len(at_ones):
            return None
        distance, overflow, underflow = np.quantile(at_zeros, 0.75), np.mean(at_zeros > 0.6), np.mean(at_ones < 0.4)
        zeros = lines[lines[:, 2] < 0.5]
        _, steps, _, finest = zeros[np.argsort(zeros[:, 1])[: max(len(zeros) // 4, _MIN_LINES)]].T
        # An encoder is often fed 16 bits, whose rounding is no hiss.
        finest_overflow = np.mean(finest > 0.6 + 2.0**-15 * np.linalg.norm(bank.matrix[0]) / steps)
        return Grid(bank.name, len(at_zeros), *map(float, (distance, overflow, underflow, finest_overflow)))


def _small_lines(bank: Filterbank, probes: Sequence[tuple[int, Floats]]) -> Floats:
    """Return a row for each line of no steps or one: about which line, its step, and each side's size in steps."""
    found, phase, n_failed = [np.empty((0, 4), np.float32)], None, 0
    for position, samples in probes:
        lines = found[0] if phase is None else _rounded_lines(bank, samples, (phase - position) % bank.hop_samples)
        # Vorbis shifts its frames at each attack, so the phase is sought again where it stops fitting.
        if len(lines) < 2 * _MIN_ZEROS and n_failed < 4:
            if (start := _frame_start(bank, samples[0])) is not None:
                lines = _rounded_lines(bank, samples, start % bank.hop_samples)
            if start is not None and len(lines) >= 2 * _MIN_ZEROS:
                phase = position + start
            else:
                n_failed += 1
        found.append(lines)
        if sum(map(len, found)) > _ENOUGH_LINES:
            break
    return np.concatenate(found)


def _views(mid_side: Floats) -> Floats:
    """Add the left and the right channel, since a codec chooses between the two pairs as it goes."""
    if len(mid_side) == 1:
        return mid_side
    mid, side = mid_side
    return np.stack([mid, side, mid + side, mid - side])


@cache
def _search_spectra(bank: Filterbank) -> NDArray[np.complex64]:
    lines = np.linspace(len(bank.matrix) // 16, len(bank.matrix) - 1, _SEARCH_LINES).astype(int)
    return np.fft.rfft(bank.matrix[lines], 2 * FRAME_SAMPLES).conj().astype(np.complex64)


def _frame_start(bank: Filterbank, samples: Floats) -> int | None:
    """Return the sample at which a frame has more zeros than chance gives, in the mid or in the left channel."""
    best, start = _MIN_ZEROS - 1, None
    for channel in _views(samples[:, : 2 * FRAME_SAMPLES])[::2]:
        spectrum = np.fft.rfft(channel, norm="ortho")
        lines = np.abs(np.fft.irfft(spectrum * _search_spectra(bank), norm="ortho")[:, :FRAME_SAMPLES])
        n_zeros = (lines < _NEAR_ZERO * lines.mean(axis=1, keepdims=True)).sum(axis=0, dtype=np.uint8)
        if n_zeros.max() > best:
            best, start = n_zeros.max(), int(n_zeros.argmax())
        if best >= 2 * _MIN_ZEROS:
            break
    return start


def _coded_runs(bank: Filterbank, samples: Floats, start: int) -> list[Floats]:
    """Return the size of each side's lines in the channels that were coded, with a row for each run of lines."""
    frames = np.ascontiguousarray(sliding_window_view(samples, FRAME_SAMPLES, axis=2)[:, :, start :: bank.hop_samples])
    lines = (frames.reshape(-1, FRAME_SAMPLES) @ bank.matrix.T).reshape(*frames.shape[:3], -1)
    # Each is shaped (n_pairs, n_channels, n_runs, _RUN_LINES).
    sides = [np.abs(_views(side)).reshape(-1, len(side), side[0].size // _RUN_LINES, _RUN_LINES) for side in lines]
    # Of the two pairs of channels, the one that was coded has more zeros.
    is_zero = sides[0] < 0.05 * sides[0][0].max(axis=(0, 2), keepdims=True)
    coded = is_zero.sum(axis=(1, 3)).argmax(axis=0)[None, None, :, None]
    return [np.take_along_axis(side, coded, axis=0).reshape(-1, _RUN_LINES) for side in sides]


def _rounded_lines(bank: Filterbank, samples: Floats, start: int) -> Floats:
    """Return the rows of `_small_lines` for one probe, whose first frame begins at `start`."""
    ours, theirs = _coded_runs(bank, samples, start)
    # The widest gap among a run's sorted lines lies between its zeros and its lines of one step.
    ordered = np.sort(ours, axis=1) + 1e-12
    n_zeros = 3 + np.argmax(ordered[:, 3:-2] / ordered[:, 2:-3], axis=1)[:, None]
    zero, step, second = (np.take_along_axis(ordered, n_zeros + each, axis=1) for each in (-1, 0, 1))
    shows_step = ((step > 8 * zero) & (second < 1.05 * step) & (step > 1e-6))[:, 0]
    ours, theirs = (each[shows_step] / step[shows_step] for each in (ours, theirs))
    # A run may reach into a band with another step, so only zeros that lie between lines of one step are trusted.
    n_ones = np.cumsum(is_one := np.abs(ours - 1) < 0.05, axis=1)
    is_trusted = (ours < 0.5) & (n_ones > 0) & (n_ones < n_ones[:, -1:])
    first_lines = np.flatnonzero(shows_step) * _RUN_LINES % len(bank.matrix)
    runs, places = np.nonzero(is_trusted | (is_one & is_trusted.any(axis=1, keepdims=True)))
    return np.column_stack(
        [first_lines[runs], step[shows_step][runs], ours[runs, places], theirs[runs, places]]
    ).astype(np.float32)
