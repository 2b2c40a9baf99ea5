"""Correlates a query's template with every moment of every sketch, to find faint copies.

The descriptors lose music that lies far under talk, or that lasts only a second, long before the sketch does. A scan
needs no descriptors, but its cost grows with the library, so only a few hours are scanned. It finds only the tempos and
pitches that it is told to probe.

There are two passes. The rough one (see correlator.py) goes through the sketches laid end to end. The exact one then
correlates every cell, at the few places that the rough one has shortlisted.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Sequence
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from acd_core.audio import Floats, Integers
from acd_core.neural.correlator import LAG_ROWS, PART_ROWS, Correlator
from acd_core.neural.frontend import N_BINS
from acd_core.neural.product import MAX_RIGHT, as_left, multiply
from acd_core.neural.query import Probe
from acd_core.neural.sketch import ROW_BYTES, ROW_FRAMES, ROW_S, pitch_shifted, window
from acd_core.neural.store import Store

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
        self._starts: Integers = np.array([2 * PART_ROWS])
        self._packed = np.zeros((self._starts[0], ROW_BYTES), np.uint8)
        self._chance_rows: Integers = np.empty(0, int)
        self._correlator = Correlator()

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
        self._correlator.change_to(self._packed, n_kept_rows)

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
        sums = self._correlator.correlations(rows).max(axis=0)
        stretches = sums[: len(sums) // _STRETCH_LAGS * _STRETCH_LAGS].reshape(-1, _STRETCH_LAGS)
        places = stretches.argmax(axis=1) + np.arange(0, stretches.size, _STRETCH_LAGS)
        lags = places[np.argsort(-sums[places])[: 4 * _N_SHORTLISTED]] * LAG_ROWS
        owners = np.searchsorted(self._starts[1:-1], lags + rows.shape[1] // 2, side="right")
        return lags[[self._recordings[owner] in wanted for owner in owners.tolist()]][:_N_SHORTLISTED]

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
