"""Correlates a query's template with every moment of every sketch, to find faint copies.

The descriptors lose music that lies far under talk, or that lasts only a second, long before the sketch does. A scan
needs no descriptors, but its cost grows with the library, so only a few hours are scanned. It finds only the tempos and
pitches that it is told to probe.

There are two passes. For the rough one, the sketches are laid end to end and cut into overlapping blocks, and the
correlation is a product of Fourier transforms, block by block (the overlap-save method). It uses only the coarser part
of the detail. The exact pass then correlates every cell, at the few places that the rough one has shortlisted.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Sequence
from functools import cache
from itertools import takewhile
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from acd_core.audio import Floats, Integers
from acd_core.neural.budgets import SCANNED_FRAMES
from acd_core.neural.frontend import N_BINS
from acd_core.neural.product import MAX_RIGHT, as_left, multiply
from acd_core.neural.query import Probe
from acd_core.neural.sketch import ROW_BYTES, ROW_FRAMES, ROW_S, pitch_shifted, window
from acd_core.neural.store import Store

# A block is 16 s long. A template is cut into parts of 5.6 s, and each block gives the lags at which a part fits in it.
_BLOCK_ROWS = 256
_PART_ROWS = SCANNED_FRAMES // ROW_FRAMES // 2
_HOP_ROWS = _BLOCK_ROWS - _PART_ROWS
# The rough pass keeps only these Fourier components, which are those from 0.3 to 3.9 Hz, and sums the bins in pairs. On
# the frontier's tuning set, keeping less loses faint copies. What is left varies slowly, so every second lag will do.
_COMPONENTS = slice(5, 64)
_N_BANDS = N_BINS // 2
_LAG_ROWS = 2
# The waves have this amplitude, and their sums with a block's bands lose this many bits. The results fit in 7 bits.
_WAVE_AMPLITUDE, _DROPPED_BITS = 48, 7
# Blocks are transformed and kept in batches of this many. The size affects only the speed.
_BATCH_BLOCKS = 128
# The rough pass takes the best of each stretch of this many lags, which is 2 s, and passes on so many of those.
_STRETCH_LAGS, _N_SHORTLISTED = 16, 64
# The exact pass moves each of them by these numbers of frames.
_SHIFT_FRAMES = range(-3, 4)
# It also tries about this many places that are spread evenly over the library's sound, to learn what chance gives.
_N_CHANCE_PLACES = 96
# This many of the best places are examined, each in another recording.
_N_PEAKS = 8


class Peak(NamedTuple):
    """The best place in one recording: the template's middle frame lies on this frame of that recording."""

    recording: int
    reference_frame: int
    probe: Probe
    # The correlation there, in standard deviations of the correlations at other places.
    height: float


# `Scanner.peaks`, for the recordings that one search wants.
type Scan = Callable[[Floats, Sequence[Probe]], list[Peak]]


class Scanner:
    """Holds the transformed sketches of some recordings."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._recordings: list[int] = []
        # Each recording's first row, and lastly the end. Silence comes first, as a query may start before its original.
        self._starts: Integers = np.array([2 * _PART_ROWS])
        self._packed = np.zeros((self._starts[0], ROW_BYTES), np.uint8)
        self._chance_rows: Integers = np.empty(0, int)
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
        # Silence would make chance look smaller than it is.
        audible = np.flatnonzero(self._packed.view(np.uint64).any(axis=1))
        self._chance_rows = audible[:: max(1, len(audible) // _N_CHANCE_PLACES)]

        batch_rows = _BATCH_BLOCKS * _HOP_ROWS
        del self._batches[(n_kept_rows - _PART_ROWS) // batch_rows :]
        for start in range(len(self._batches) * batch_rows, len(self._packed), batch_rows):
            self._batches.append(_transformed(self._packed, range(start, len(self._packed), _HOP_ROWS)[:_BATCH_BLOCKS]))

    def peaks(self, template: Floats, probes: Sequence[Probe], wanted: Container[int]) -> list[Peak]:
        """Return the best places for a template of up to SCANNED_FRAMES among the `wanted` recordings, best first."""
        if not (template.any() and len(self._chance_rows)):
            return []
        weights = np.stack([_undone(template, probe) for probe in probes])
        # Without the mean over frequency, a sketch's 0 and 1 work like -1 and 1, and its silent rows add nothing.
        weights -= weights.mean(axis=2, keepdims=True)
        rows = weights[:, :-1:ROW_FRAMES] + weights[:, 1::ROW_FRAMES]
        if not rows.any():
            return []
        lags = self._shortlist(rows, wanted)
        chance_lags = self._chance_rows - rows.shape[1] // 2
        sums, chance_sums = np.split(self._exact_correlations(weights, np.append(lags, chance_lags)), [len(lags)])
        heights = sums / (np.sqrt(np.square(chance_sums).mean()) + 1e-9)
        peaks: dict[int, Peak] = {}
        for place in np.argsort(-heights.max(axis=(1, 2))).tolist():
            probe, shift = divmod(int(heights[place].argmax()), len(_SHIFT_FRAMES))
            owner = self._owner(rows[probe], lag := int(lags[place]))
            if (recording := self._recordings[owner]) in wanted:
                frame = (lag - int(self._starts[owner])) * ROW_FRAMES + _SHIFT_FRAMES[shift] + len(template) // 2
                peaks.setdefault(recording, Peak(recording, frame, probes[probe], float(heights[place].max())))
            if len(peaks) == _N_PEAKS:
                break
        return list(peaks.values())

    def _shortlist(self, rows: Floats, wanted: Container[int]) -> Integers:
        """Return the lags with the best rough correlations, of those that put the rows' middle in a wanted place."""
        sums = self._rough_correlations(rows).max(axis=0)
        stretches = sums[: len(sums) // _STRETCH_LAGS * _STRETCH_LAGS].reshape(-1, _STRETCH_LAGS)
        places = stretches.argmax(axis=1) + np.arange(0, stretches.size, _STRETCH_LAGS)
        lags = places[np.argsort(-sums[places])[: 4 * _N_SHORTLISTED]] * _LAG_ROWS
        owners = np.searchsorted(self._starts[1:-1], lags + rows.shape[1] // 2, side="right")
        return lags[[self._recordings[owner] in wanted for owner in owners.tolist()]][:_N_SHORTLISTED]

    def _rough_correlations(self, rows: Floats) -> Floats:
        """Correlate each probe's rows with the library, with the first of them on every _LAG_ROWS-th of its rows."""
        bands, waves = _in_bands(rows.transpose(1, 2, 0)), _waves()
        n_parts, n_probes = -(-len(bands) // _PART_ROWS), len(rows)
        parts = window(bands, 0, n_parts * _PART_ROWS).reshape(n_parts, _PART_ROWS, _N_BANDS, n_probes).swapaxes(2, 3)
        # Both are shaped (n_components, n_parts, n_probes, _N_BANDS).
        cosines, sines = np.tensordot(waves[..., :_PART_ROWS], parts, (2, 1)).swapaxes(0, 1)
        # Multiplied by a block's cosine and sine sums, these two give the real and the imaginary part.
        factors = np.stack([np.concatenate(pair, axis=3) for pair in ((cosines, sines), (sines, -cosines))], axis=1)
        left = as_left(np.rint(factors * (127 / (np.abs(factors).max() + 1e-9))).astype(np.int8))
        products = np.dstack([multiply(left.reshape(len(waves), -1, 2 * _N_BANDS), batch) for batch in self._batches])

        spectra = np.zeros((n_parts, n_probes, products.shape[2], _BLOCK_ROWS // _LAG_ROWS // 2 + 1), np.complex64)
        kept = spectra[..., _COMPONENTS]
        kept.real, kept.imag = np.moveaxis(products.reshape(len(waves), 2, n_parts, n_probes, -1), 0, -1)
        sums, *later = np.fft.irfft(spectra)[..., : _HOP_ROWS // _LAG_ROWS].reshape(n_parts, n_probes, -1)
        for number, part_sums in enumerate(later, 1):
            n_lags = number * _PART_ROWS // _LAG_ROWS
            sums[:, :-n_lags] += part_sums[:, n_lags:]
        correlations: Floats = sums
        return correlations

    def _exact_correlations(self, weights: Floats, lags: Integers) -> Floats:
        """Correlate every cell of each probe's weights at some lags. The shape is (n_lags, n_probes, n_shifts)."""
        n_probes, n_frames, _ = weights.shape
        rows = np.arange(_SHIFT_FRAMES[0] // ROW_FRAMES, (n_frames + _SHIFT_FRAMES[-1]) // ROW_FRAMES + 1)
        places = lags[:, None] + rows
        # The first rows are silent, so they stand in for whatever lies past the end.
        bits = np.unpackbits(self._packed.take(places * (places < len(self._packed)), axis=0, mode="clip"))
        rounded = np.rint(weights * (MAX_RIGHT / np.abs(weights).max())).astype(np.int8).swapaxes(0, 1)
        first, stop = rows[0] * ROW_FRAMES, (rows[-1] + 1) * ROW_FRAMES
        shifted = np.stack([window(rounded, first - shift, stop - shift)[::ROW_FRAMES] for shift in _SHIFT_FRAMES], -1)
        columns = shifted.swapaxes(1, 2).reshape(1, len(rows) * N_BINS, -1)
        (sums,) = multiply(as_left(bits.view(np.int8).reshape(1, len(lags), -1)), columns)
        return np.asarray(sums.reshape(len(lags), n_probes, -1), np.float32)

    def _owner(self, rows: Floats, lag: int) -> int:
        """Return the place, in the list of recordings, of the one that gives most of the correlation at `lag`."""
        first, last = (np.searchsorted(self._starts[1:-1], [lag, lag + len(rows) - 1], side="right")).tolist()
        if first == last:
            return int(first)
        products = np.vecdot(rows, np.unpackbits(window(self._packed, lag, lag + len(rows)), axis=1))
        return int(first + np.add.reduceat(products, [0, *self._starts[first + 1 : last + 1] - lag]).argmax())


def _undone(template: Floats, probe: Probe) -> Floats:
    """Undo the probe's change of tempo and pitch. The length is kept, and the middle frame stays in place."""
    middle = len(template) // 2
    frames = np.rint(middle + (np.arange(len(template)) - middle) / probe.tempo).astype(int)
    first = int(frames[0])
    return pitch_shifted(window(template, first, int(frames[-1]) + 1)[frames - first], -probe.pitch_bins)


@cache
def _waves() -> Floats:
    """Return the cosine and the sine of each component over a block, shaped (n_components, 2, _BLOCK_ROWS)."""
    radians = 2 * np.pi / _BLOCK_ROWS * np.outer(np.arange(_BLOCK_ROWS)[_COMPONENTS], np.arange(_BLOCK_ROWS))
    return np.stack([np.cos(radians), np.sin(radians)], axis=1, dtype=np.float32)


def _in_bands[Cell: np.number](cells: NDArray[Cell]) -> NDArray[Cell]:
    """Sum the bins in pairs. The bins are the second axis."""
    return np.asarray(cells[:, ::2] + cells[:, 1::2], cells.dtype)


def _transformed(packed: NDArray[np.uint8], starts: range) -> NDArray[np.int8]:
    """Return the cosine and sine sums of the blocks at `starts`, shaped (n_components, 2 * _N_BANDS, n_blocks)."""
    blocks = np.stack([window(packed, start, start + _BLOCK_ROWS) for start in starts], axis=2)
    bits = (blocks[:, :, None] >> np.arange(7, -1, -1, dtype=np.uint8)[:, None]) & np.uint8(1)
    bands = _in_bands(bits.view(np.int8).reshape(_BLOCK_ROWS, N_BINS, len(starts)))
    waves = as_left(np.rint(_waves() * _WAVE_AMPLITUDE).astype(np.int8))
    sums = multiply(waves.reshape(1, -1, _BLOCK_ROWS), bands.reshape(1, _BLOCK_ROWS, -1))
    sums >>= _DROPPED_BITS
    return sums.astype(np.int8).reshape(len(waves), 2 * _N_BANDS, len(starts))
