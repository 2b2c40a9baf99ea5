"""Close comparison: finds a lossy codec's frames in decoded audio, and tests whether the other file was its source.

A codec rounds the lines of a transform to whole steps, and many of them to zero. Transforming its output again, from
the very same sample, brings the zeros and the steps back, even from a FLAC. The codec's source lies within about half a
step of each zero. Audio that has been through something else lies further off, and audio that was made from the
codec's output lies much closer.

In this module `own` belongs to the side that is searched for frames, and `other` to the side that may be its source.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from acd_core.audio import Floats
from acd_core.comparing.cells import Cells
from acd_core.comparing.filterbanks import CODEC_FRAME_SAMPLES, FILTERBANKS, Filterbank
from acd_core.comparing.observations import QUERY

# All these values were set by hand, and the fitted limits depend on them.
# From this many to twice this many excerpts of a long file are kept. More would take more time and memory.
_MIN_EXCERPTS = 6
_EXCERPT_SAMPLES = 4 * CODEC_FRAME_SAMPLES

# The search for a frame's start tries this many lines at every sample, and counts those under this share of their mean
# size. By chance about one line is that near zero, and seldom eight.
_SEARCH_LINES = 64
_NEAR_ZERO_SHARE = 0.025
_MIN_ZEROS = 9
# With this many zeros or small lines the start is certain, and no other is looked for.
_SURE_COUNT = 2 * _MIN_ZEROS
# The search is slow, so it is given up after it has failed in this many excerpts.
_MAX_FAILED_SEARCHES = 4

# Neighbouring lines share a step, so they are studied in runs of this many. A run shows its step if some of its lines
# are zero and some are one step, with nothing between.
_RUN_LINES = 12
# One step must be this many times the largest zero, and no smaller than this.
_MIN_STEP_RATIO = 8
_MIN_STEP = 1e-6
# Lines of one step are equal to within this share.
_STEP_TOLERANCE = 0.05
# To tell which pair of channels was coded, a line counts as zero if it is under this share of its run's largest.
_ROUGH_ZERO_SHARE = 0.05

# A fit needs this many lines, uses at most this many, and stops collecting them at this many.
_MIN_LINES = 100
_MAX_USED_LINES = 1500
_ENOUGH_LINES = 4000
# A codec rounds at about half a step. A line over the first size cannot have become a zero, and a line under the
# second cannot have become one step.
_MAX_ZERO_STEPS = 0.6
_MIN_ONE_STEPS = 0.4
# An encoder is often fed 16-bit samples, whose step is this. Their rounding must not count as added hiss.
_SIXTEEN_BIT_STEP = 2.0**-15

# A table of small lines has a row for each line that is zero or one step, and these columns: the first line of its run,
# its step, and the size of that line in the own and the other side, in steps.
_LINE, _STEP, _OWN, _OTHER = range(4)


@dataclass(frozen=True)
class QuantisationFit:
    """How the other side's lines lie relative to the quantisation steps that were found in one side."""

    # The `name` of the filterbank whose frames were found.
    name: str
    n_zeros: int
    # The upper quartile of the other side's distance from the zeros, in steps. Rounding alone spreads the distances
    # almost evenly from 0 to 0.5, and so gives about 0.36.
    distance: float
    # The share of the zeros at which the other side is too large to have been rounded to zero.
    overflow: float
    # The share of the lines of one step at which the other side is too small to have been rounded up.
    underflow: float
    # The overflow where the steps are smallest, which is where added hiss shows.
    finest_overflow: float

    @property
    def outlier_share(self) -> float:
        """The share of lines at which the other side lies outside the step, in either direction."""
        return (self.overflow + self.underflow) / 2


class _Excerpt(NamedTuple):
    position: int
    # Shaped (2 sides, n_channels, n_samples), where the channels are the mid and any side channel.
    samples: Floats


class QuantisationMeter:
    """Keeps a few short excerpts of both sides, evenly spread however long the files are, and searches them."""

    def __init__(self) -> None:
        self._excerpts: list[_Excerpt] = []
        self._n_offered = 0
        self._keep_every = 1

    def feed(self, cells: Cells) -> None:
        mixed = cells.mixed
        # If one side is mono, only the mid is kept. Its empty side channel would look far from the other side's steps.
        blocks = cells.block_samples[:, :2]
        samples = blocks.reshape(*blocks.shape[:2], -1)
        for start in range(mixed.inner.start, mixed.inner.stop - 2 * CODEC_FRAME_SAMPLES, _EXCERPT_SAMPLES):
            if self._n_offered % self._keep_every == 0:
                excerpt = _Excerpt(mixed.position + start, samples[:, :, start : start + _EXCERPT_SAMPLES].copy())
                self._excerpts.append(excerpt)
            self._n_offered += 1
            if len(self._excerpts) == 2 * _MIN_EXCERPTS:
                self._excerpts = self._excerpts[::2]
                self._keep_every *= 2

    def fit(self, side: int, codec: str | None) -> QuantisationFit | None:
        """Look in one side for the frames of `codec`, or of any codec. Return None if no frames are found."""
        excerpts = self._excerpts
        if side != QUERY:
            excerpts = [_Excerpt(position, samples[::-1]) for position, samples in excerpts]
        # The first few excerpts often give enough lines, so they should come from all over the file.
        excerpts = [*excerpts[1::3], *excerpts[2::3], *excerpts[::3]]
        # AAC and Vorbis each show some of the other's zeros, so the filterbank that shows the most is taken.
        tables = {bank: _small_lines(bank, excerpts) for bank in FILTERBANKS if codec in (None, bank.codec)}
        bank = max(tables, key=lambda bank: len(tables[bank]), default=None)
        if bank is None or len(tables[bank]) < _MIN_LINES:
            return None
        return _fit_table(bank, tables[bank])


def _fit_table(bank: Filterbank, table: Floats) -> QuantisationFit | None:
    # Only the lowest third is used. Higher up, codecs merge the channels, which moves lines more than rounding does.
    lowest = table[np.argsort(table[:, _LINE])[: np.clip(len(table) // 3, _MIN_LINES, _MAX_USED_LINES)]]
    at_zeros, at_ones = lowest[lowest[:, _OWN] < 0.5, _OTHER], lowest[lowest[:, _OWN] > 0.5, _OTHER]
    if not len(at_zeros) or not len(at_ones):
        return None
    zeros = table[table[:, _OWN] < 0.5]
    finest = zeros[np.argsort(zeros[:, _STEP])[: max(len(zeros) // 4, _MIN_LINES)]]
    rounding_steps = _SIXTEEN_BIT_STEP * np.linalg.norm(bank.matrix[0]) / finest[:, _STEP]
    return QuantisationFit(
        name=bank.name,
        n_zeros=len(at_zeros),
        distance=float(np.quantile(at_zeros, 0.75)),
        overflow=float(np.mean(at_zeros > _MAX_ZERO_STEPS)),
        underflow=float(np.mean(at_ones < _MIN_ONE_STEPS)),
        finest_overflow=float(np.mean(finest[:, _OTHER] > _MAX_ZERO_STEPS + rounding_steps)),
    )


def _small_lines(bank: Filterbank, excerpts: Sequence[_Excerpt]) -> Floats:
    """Return the table of small lines for excerpts that have the own side first."""
    empty = np.empty((0, 4), np.float32)
    tables = [empty]
    # The position of any one frame, once it is known, gives those of the others.
    frame_position = None
    n_failed = 0
    for position, samples in excerpts:
        table = empty
        if frame_position is not None:
            table = _small_lines_from(bank, samples, (frame_position - position) % bank.hop_samples)
        # Vorbis shifts its frames at each attack, so the search is repeated wherever the known position stops fitting.
        if len(table) < _SURE_COUNT and n_failed < _MAX_FAILED_SEARCHES:
            start = _find_frame_start(bank, samples[0])
            if start is not None:
                table = _small_lines_from(bank, samples, start % bank.hop_samples)
            if start is not None and len(table) >= _SURE_COUNT:
                frame_position = position + start
            else:
                n_failed += 1
        tables.append(table)
        if sum(map(len, tables)) > _ENOUGH_LINES:
            break
    return np.concatenate(tables)


def _with_left_and_right(mid_and_side: Floats) -> Floats:
    """Append the left and the right channel, since a codec chooses between the two pairs as it goes."""
    if len(mid_and_side) == 1:
        return mid_and_side
    mid, side_channel = mid_and_side
    return np.stack([mid, side_channel, mid + side_channel, mid - side_channel])


@cache
def _search_spectra(bank: Filterbank) -> NDArray[np.complex64]:
    """Return spectra with which one multiplication gives some of the bank's lines at every sample."""
    lines = np.linspace(len(bank.matrix) // 16, len(bank.matrix) - 1, _SEARCH_LINES).astype(int)
    return np.fft.rfft(bank.matrix[lines], 2 * CODEC_FRAME_SAMPLES).conj().astype(np.complex64)


def _find_frame_start(bank: Filterbank, own: Floats) -> int | None:
    """Return the sample from which a frame has more zeros than chance gives, in the mid or in the left channel."""
    most_zeros = _MIN_ZEROS - 1
    start = None
    for channel in _with_left_and_right(own[:, : 2 * CODEC_FRAME_SAMPLES])[::2]:
        spectrum = np.fft.rfft(channel, norm="ortho")
        lines = np.abs(np.fft.irfft(spectrum * _search_spectra(bank), norm="ortho")[:, :CODEC_FRAME_SAMPLES])
        n_zeros = (lines < _NEAR_ZERO_SHARE * lines.mean(axis=1, keepdims=True)).sum(axis=0, dtype=np.uint8)
        if n_zeros.max() > most_zeros:
            most_zeros, start = int(n_zeros.max()), int(n_zeros.argmax())
        if most_zeros >= _SURE_COUNT:
            break
    return start


def _coded_runs(bank: Filterbank, samples: Floats, start: int) -> list[Floats]:
    """Return the sizes of each side's lines in the channels that were coded, shaped (n_runs, _RUN_LINES)."""
    windows = sliding_window_view(samples, CODEC_FRAME_SAMPLES, axis=2)
    frames = np.ascontiguousarray(windows[:, :, start :: bank.hop_samples])
    lines = (frames.reshape(-1, CODEC_FRAME_SAMPLES) @ bank.matrix.T).reshape(*frames.shape[:3], -1)
    # Each is shaped (n_pairs_of_channels, n_channels, n_runs, _RUN_LINES).
    own, other = (
        np.abs(_with_left_and_right(side)).reshape(-1, len(side), side[0].size // _RUN_LINES, _RUN_LINES)
        for side in lines
    )
    # Of the two pairs of channels, the one that was coded has more zeros.
    is_zero = own < _ROUGH_ZERO_SHARE * own[0].max(axis=(0, 2), keepdims=True)
    coded_pair = is_zero.sum(axis=(1, 3)).argmax(axis=0)[None, None, :, None]
    return [np.take_along_axis(side, coded_pair, axis=0).reshape(-1, _RUN_LINES) for side in (own, other)]


def _small_lines_from(bank: Filterbank, samples: Floats, start: int) -> Floats:
    """Return the table of small lines for one excerpt, whose first frame begins at `start`."""
    own, other = _coded_runs(bank, samples, start)
    # The widest gap among a run's sorted lines lies between its zeros and its lines of one step. It must have at least
    # three lines on either side.
    ordered = np.sort(own, axis=1) + 1e-12
    n_zeros = 3 + np.argmax(ordered[:, 3:-2] / ordered[:, 2:-3], axis=1)[:, None]
    last_zero, step, second_one = (np.take_along_axis(ordered, n_zeros + shift, axis=1) for shift in (-1, 0, 1))
    has_gap = (step > _MIN_STEP_RATIO * last_zero) & (step > _MIN_STEP)
    shows_step = (has_gap & (second_one < (1 + _STEP_TOLERANCE) * step))[:, 0]
    step = step[shows_step]
    own, other = own[shows_step] / step, other[shows_step] / step
    # A run may reach into a band with another step, so only zeros that lie between lines of one step are trusted.
    is_one = np.abs(own - 1) < _STEP_TOLERANCE
    n_ones = np.cumsum(is_one, axis=1)
    is_trusted_zero = (own < 0.5) & (n_ones > 0) & (n_ones < n_ones[:, -1:])
    runs, places = np.nonzero(is_trusted_zero | (is_one & is_trusted_zero.any(axis=1, keepdims=True)))
    first_lines = np.flatnonzero(shows_step) * _RUN_LINES % len(bank.matrix)
    return np.column_stack([first_lines[runs], step[runs], own[runs, places], other[runs, places]]).astype(np.float32)
