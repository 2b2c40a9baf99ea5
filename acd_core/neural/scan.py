"""Correlates a query's template with every moment of every sketch, to find faint copies of unchanged tempo and pitch.

The descriptors lose music that lies far under talk, or that lasts only a second, long before the sketch does. A scan
needs no descriptors, but its cost grows with the library, so only a few hours are scanned.

The sketches are laid end to end and cut into overlapping blocks. The correlation is a product of Fourier transforms,
block by block, which is the overlap-save method.
"""

from __future__ import annotations

from collections.abc import Container, Iterable
from functools import cache
from itertools import takewhile
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from acd_core.audio import Floats, Integers
from acd_core.neural.budgets import SCANNED_FRAMES
from acd_core.neural.frontend import N_BINS
from acd_core.neural.product import as_left, multiply
from acd_core.neural.sketch import ROW_BYTES, ROW_FRAMES, ROW_S, window
from acd_core.neural.store import Store

# A block is 16 s long. A template is cut into parts of 5.6 s, and each block gives the lags at which a part fits in it.
_BLOCK_ROWS = 256
_PART_ROWS = SCANNED_FRAMES // ROW_FRAMES // 2
_HOP_ROWS = _BLOCK_ROWS - _PART_ROWS
# Only these Fourier components are kept, which are those from 0.3 to 3.9 Hz. On the frontier's tuning set, keeping all
# components and bins would put the right place first for about one more faint copy in 25, at three times the cost.
_COMPONENTS = slice(5, 65)
# Under 950 Hz, neighbouring bins are much alike, so they are summed in pairs.
_N_PAIRED_BINS = 80
_N_BANDS = N_BINS - _N_PAIRED_BINS // 2
# The waves have this amplitude, and their sums with a block's bands lose this many bits. The results fit in 7 bits.
_WAVE_AMPLITUDE, _DROPPED_BITS = 48, 7
# Blocks are transformed and kept in batches of this many. The size affects only the speed.
_BATCH_BLOCKS = 128
# This many of the best places are examined, each in another recording.
_N_PEAKS = 8


class Peak(NamedTuple):
    """The best place in one recording: the template's first frame lies on this frame of that recording."""

    recording: int
    reference_frame: int
    # The correlation there, in standard deviations of the correlations with the whole library.
    height: float


class Scanner:
    """Holds the transformed sketches of some recordings."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._recordings: list[int] = []
        # Each recording's first row, and lastly the end. Silence comes first, as a query may start before its original.
        self._starts: Integers = np.array([2 * _PART_ROWS])
        self._packed = np.zeros((self._starts[0], ROW_BYTES), np.uint8)
        self._batches: list[NDArray[np.int8]] = []

    def hold(self, recordings: Iterable[int], max_s: float) -> bool:
        """Get ready to scan these recordings, unless they are longer than `max_s` together. Say whether it is ready."""
        listed = sorted(recordings)
        if sum(map(self._store.n_rows, listed)) * ROW_S > max_s:
            return False
        if listed != self._recordings:
            self._change_to(listed)
        return True

    def _change_to(self, recordings: list[int]) -> None:
        """Transform the sketches, and keep the work that was done for the recordings that still come first."""
        n_kept = len(list(takewhile(lambda pair: pair[0] == pair[1], zip(recordings, self._recordings, strict=False))))
        n_kept_rows = int(self._starts[n_kept])
        added = [self._store.sketch(recording).packed for recording in recordings[n_kept:]]
        self._recordings = recordings
        self._starts = np.concatenate([self._starts[:n_kept], np.cumsum([n_kept_rows, *map(len, added)])])
        self._packed = np.concatenate([self._packed[:n_kept_rows], *added])

        batch_rows = _BATCH_BLOCKS * _HOP_ROWS
        del self._batches[(n_kept_rows - _PART_ROWS) // batch_rows :]
        for start in range(len(self._batches) * batch_rows, len(self._packed), batch_rows):
            self._batches.append(_transformed(self._packed, range(start, len(self._packed), _HOP_ROWS)[:_BATCH_BLOCKS]))

    def peaks(self, template: Floats, wanted: Container[int]) -> list[Peak]:
        """Return the best places for a template of up to SCANNED_FRAMES among the `wanted` recordings, best first."""
        rows = template[: len(template) // ROW_FRAMES * ROW_FRAMES].reshape(-1, ROW_FRAMES, N_BINS).mean(axis=1)
        # Without the mean over frequency, a sketch's 0 and 1 work like -1 and 1, and its silent rows add nothing.
        rows -= rows.mean(axis=1, keepdims=True)
        if not (rows.any() and self._recordings):
            return []
        sums = self._correlate(rows)
        spread = float(np.sqrt(sums @ sums / (len(self._packed) - self._starts[0] + len(rows)))) + 1e-9
        # Each lag is first counted to the recording under the middle of the template.
        bounds = self._starts - len(rows) // 2
        bounds[[0, -1]] = 0, len(sums)
        peaks: dict[int, Peak] = {}
        for place in np.argsort(-np.maximum.reduceat(sums, bounds[:-1]))[: 4 * _N_PEAKS].tolist():
            lag = int(bounds[place] + sums[bounds[place] : bounds[place + 1] + 1].argmax())
            owner = self._owner(rows, lag)
            if (recording := self._recordings[owner]) in wanted:
                frame = (lag - int(self._starts[owner])) * ROW_FRAMES
                peaks.setdefault(recording, Peak(recording, frame, float(sums[lag]) / spread))
            if len(peaks) == _N_PEAKS:
                break
        return list(peaks.values())

    def _correlate(self, rows: Floats) -> Floats:
        """Return the correlation for each row of the library on which the template's first row may lie."""
        # Each band gets the mean of its bins' weights.
        bands = _in_bands(rows) / _in_bands(np.ones((1, N_BINS), np.float32))
        parts = window(bands, 0, -(-len(rows) // _PART_ROWS) * _PART_ROWS).reshape(-1, _PART_ROWS, _N_BANDS)
        n_parts, waves = len(parts), _waves()
        # Both are shaped (n_components, n_parts, _N_BANDS).
        cosines, sines = np.tensordot(waves[..., :_PART_ROWS], parts, (2, 1)).swapaxes(0, 1)
        # Multiplied by a block's cosine and sine sums, these two rows give the real and the imaginary part.
        factors = np.stack([np.dstack([cosines, sines]), np.dstack([sines, -cosines])], axis=2)
        left = as_left(np.rint(factors * (127 / (np.abs(factors).max() + 1e-9))).astype(np.int8))
        products = np.dstack([multiply(left.reshape(len(waves), -1, 2 * _N_BANDS), batch) for batch in self._batches])

        spectra = np.zeros((n_parts, products.shape[2], _BLOCK_ROWS // 2 + 1), np.complex64)
        kept = spectra[..., _COMPONENTS]
        kept.real, kept.imag = products.reshape(len(waves), n_parts, 2, -1).transpose(2, 1, 3, 0)
        sums, *later = np.fft.irfft(spectra)[..., :_HOP_ROWS].reshape(n_parts, -1)
        for number, part_sums in enumerate(later, 1):
            sums[: -number * _PART_ROWS] += part_sums[number * _PART_ROWS :]
        correlations: Floats = sums
        return correlations

    def _owner(self, rows: Floats, lag: int) -> int:
        """Return the place, in the list of recordings, of the one that gives most of the correlation at `lag`."""
        first, last = (np.searchsorted(self._starts[1:-1], [lag, lag + len(rows) - 1], side="right")).tolist()
        if first == last:
            return int(first)
        products = np.vecdot(rows, np.unpackbits(window(self._packed, lag, lag + len(rows)), axis=1))
        return int(first + np.add.reduceat(products, [0, *self._starts[first + 1 : last + 1] - lag]).argmax())


@cache
def _waves() -> Floats:
    """Return the cosine and the sine of each component over a block, shaped (n_components, 2, _BLOCK_ROWS)."""
    radians = 2 * np.pi / _BLOCK_ROWS * np.outer(np.arange(_BLOCK_ROWS)[_COMPONENTS], np.arange(_BLOCK_ROWS))
    return np.stack([np.cos(radians), np.sin(radians)], axis=1, dtype=np.float32)


def _in_bands[Cell: np.number](cells: NDArray[Cell]) -> NDArray[Cell]:
    """Sum the low bins in pairs. The bins are the second axis."""
    return np.hstack([cells[:, 0:_N_PAIRED_BINS:2] + cells[:, 1:_N_PAIRED_BINS:2], cells[:, _N_PAIRED_BINS:]])


def _transformed(packed: NDArray[np.uint8], starts: range) -> NDArray[np.int8]:
    """Return the cosine and sine sums of the blocks at `starts`, shaped (n_components, 2 * _N_BANDS, n_blocks)."""
    blocks = np.stack([window(packed, start, start + _BLOCK_ROWS) for start in starts], axis=2)
    bits = (blocks[:, :, None] >> np.arange(7, -1, -1, dtype=np.uint8)[:, None]) & np.uint8(1)
    bands = _in_bands(bits.view(np.int8).reshape(_BLOCK_ROWS, N_BINS, len(starts)))
    waves = as_left(np.rint(_waves() * _WAVE_AMPLITUDE).astype(np.int8))
    sums = multiply(waves.reshape(1, -1, _BLOCK_ROWS), bands.reshape(1, _BLOCK_ROWS, -1))
    sums >>= _DROPPED_BITS
    return sums.astype(np.int8).reshape(len(waves), 2 * _N_BANDS, len(starts))
