"""Ranks many candidates by correlating their sketches with the query's template, far more cheaply than verifying them.

Each candidate is tried with a change of tempo, a change of pitch, or both together as a change of speed. Each such
change is called a warp. The correlation uses Fourier transforms along time, which give all offsets at once.

There are two passes. A coarse one, at half the resolution in time and in warp, shortlists candidates for a fine one.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from acd_core.audio import Floats, Integers
from acd_core.neural.frontend import BINS_PER_OCTAVE, N_BINS
from acd_core.neural.retrieve import Candidate, Candidates
from acd_core.neural.sketch import BITS, ROW_BYTES, ROW_FRAMES, window
from acd_core.neural.verify import PITCH_REACH_BINS

# Tempo moves in steps of the same ratio as a bin of pitch, so a change of speed is an equal number of steps and bins.
_MAX_TEMPO_STEPS = 12
# The remaining settings were chosen on the tuning set. Wider ranges take more time.
# A candidate's line is moved by up to this many rows each way, in this many steps of the fine pass altogether.
_OFFSET_REACH_ROWS = 5
_OFFSET_STEPS = 14
# Only the Fourier components between these frequencies are used, in cycles for each row at the pass's own resolution.
# The others carry little.
_LOW_CYCLES, _TOP_CYCLES = 0.02, 0.28
# The coarse pass keeps this share of the candidates, and at least MIN_SHORTLIST.
SHORTLIST_SHARE = 0.25
MIN_SHORTLIST = 12
# In the ranking, this much more margin from the descriptors is worth as much as a doubled correlation.
_DOUBLING_MARGIN = 0.22
# A candidate that fits well under every warp is probably no copy. So its best correlation is divided by this power of
# its mean over the warps.
_MEAN_EXPONENT = 0.4
# The score at this rank is taken as what chance gives.
_CHANCE_RANK = 6
# Neighbouring bins are much alike, so they are summed in pairs to halve the work. Entry n of the table holds the four
# sums of the byte n, each in a byte of its own.
_N_PAIRS = N_BINS // 2
_PAIR_SUMS = BITS.reshape(256, 4, 2).sum(axis=2, dtype=np.uint8).view(np.uint32).ravel()
# This many candidates are correlated at a time, which keeps the arrays in the processor's cache.
_BATCH = 64


class Screen:
    """The sketches around some candidates, ready to be correlated with the query's frames from `start` to `stop`."""

    def __init__(self, candidates: Candidates, start: int, stop: int) -> None:
        self._candidates = candidates
        # Rounding the length up lets queries of similar lengths share their transforms.
        self._n_frames = -(-(stop - start) // 16) * 16
        self._n_lead = (self._n_frames - (stop - start)) // 2
        self._middle = start - self._n_lead + self._n_frames // 2
        middle_frames = candidates.reference_frames + (self._middle - candidates.query_frames) * candidates.tempos
        self._middle_rows = np.rint(middle_frames / ROW_FRAMES).astype(int)
        self._coarse, self._fine = _passes(self._n_frames)
        self._packed = _rows_around(candidates, self._middle_rows, self._fine.n_rows)

    def lead(self, template: Floats) -> float:
        """Return the best score of the coarse pass, as a multiple of the score that chance gives."""
        if len(self._candidates) < _CHANCE_RANK:
            return math.inf
        scores = np.sort(self._coarse_scores(template))
        return float(scores[-1] / max(scores[-_CHANCE_RANK], 1e-9))

    def ranked(self, template: Floats) -> Iterator[Candidate]:
        """Yield the best candidates on their best lines, the most promising first."""
        shortlist = np.arange(len(self._candidates))
        if (n_kept := max(MIN_SHORTLIST, round(SHORTLIST_SHARE * len(shortlist)))) < len(shortlist) / 2:
            shortlist = np.argsort(-self._coarse_scores(template))[:n_kept]
        sums = self._fine.correlate(self._padded(template), self._packed[:, shortlist])
        for place in np.argsort(-_scores(sums, self._candidates.margins[shortlist])).tolist():
            offset, warp = divmod(int(sums[:, place].argmax()), len(self._fine.tempos))
            yield self._candidates[shortlist[place]]._replace(
                query_frame=self._middle,
                reference_frame=(self._middle_rows[shortlist[place]] + self._fine.offset_rows[offset]) * ROW_FRAMES,
                tempo=self._fine.tempos[warp],
            )

    def _coarse_scores(self, template: Floats) -> Floats:
        return _scores(self._coarse.correlate(self._padded(template), self._packed), self._candidates.margins)

    def _padded(self, template: Floats) -> Floats:
        return window(template, -self._n_lead, self._n_frames - self._n_lead)


def _scores(sums: Floats, margins: Floats) -> Floats:
    """Score candidates by their correlations, shaped (n_offsets, n_candidates, n_warps), and their margins."""
    peaks = sums.max(axis=0)
    scores = peaks.max(axis=1) / np.maximum(peaks.mean(axis=1), 1e-3) ** _MEAN_EXPONENT
    return np.asarray(scores * np.exp2(margins / _DOUBLING_MARGIN), np.float32)


def _rows_around(candidates: Candidates, middle_rows: Integers, n_rows: int) -> NDArray[np.uint8]:
    """Return each candidate's packed sketch around its middle row, shaped (n_rows, n_candidates, ROW_BYTES)."""
    wanted = np.arange(n_rows)[:, None] - n_rows // 2 + (middle_rows - candidates.first_frames // ROW_FRAMES)
    n_held = candidates.sketches.shape[1]
    all_rows = candidates.sketches.reshape(-1, ROW_BYTES)
    packed: NDArray[np.uint8] = all_rows.take(wanted + np.arange(len(candidates)) * n_held, axis=0, mode="clip")
    packed[(wanted < 0) | (wanted >= n_held)] = 0
    return packed


@lru_cache(16)
def _passes(n_frames: int) -> tuple[_Pass, _Pass]:
    return _Pass(n_frames, coarseness=2), _Pass(n_frames, coarseness=1)


class _Pass:
    """Correlates templates of `n_frames` with sketches.

    It sums every `coarseness` rows into one, and tries warps and offsets that are so many times further apart.
    """

    def __init__(self, n_frames: int, coarseness: int) -> None:
        self._coarseness = coarseness
        shifts = [bins for bins in range(-PITCH_REACH_BINS, PITCH_REACH_BINS + 1) if bins and bins % coarseness == 0]
        stretches = range(-_MAX_TEMPO_STEPS, _MAX_TEMPO_STEPS + 1, coarseness)
        warps = [
            *((steps, 0) for steps in stretches),
            *((0, bins) for bins in shifts),
            *zip(shifts, shifts, strict=True),
        ]
        steps, self._pitch_bins = np.transpose(warps)
        self.tempos = np.exp2(steps / BINS_PER_OCTAVE)
        self.offset_rows = np.linspace(-_OFFSET_REACH_ROWS, _OFFSET_REACH_ROWS, 1 + _OFFSET_STEPS // coarseness)
        # A sketch must be longer than the template, to allow for a quicker tempo and for the offsets.
        self.n_rows = 2 * round((n_frames / ROW_FRAMES * 1.3 + _OFFSET_REACH_ROWS) / 2)

        lowest, top = (round(cycles * self.n_rows) for cycles in (_LOW_CYCLES * coarseness, _TOP_CYCLES / coarseness))
        radians_per_row = 2 * np.pi * np.arange(max(1, lowest), top)[:, None] / self.n_rows

        def waves(rows: NDArray[np.number]) -> Floats:
            """Return cosines and sines, shaped (2, n_components, len(rows))."""
            radians = (radians_per_row * rows).astype(np.float32)
            return np.stack([np.cos(radians), np.sin(radians)])

        # The three transforms are real matrices. Positions are in rows from the middle, at the centre of each sum.
        frames = np.arange(n_frames) - n_frames // 2
        query_rows = frames.reshape(-1, ROW_FRAMES * coarseness).mean(axis=1) / ROW_FRAMES
        sketch_rows = (np.arange(self.n_rows) - self.n_rows // 2).reshape(-1, coarseness).mean(axis=1)
        self._of_template = np.stack([waves(query_rows * tempo) for tempo in self.tempos])
        self._of_sketch = waves(sketch_rows).swapaxes(0, 1).reshape(-1, len(sketch_rows))
        # The first three axes are the query's cosine or sine part, the component, and the sketch's cosine or sine part.
        cos, sin = waves(self.offset_rows)
        inverse = np.stack([np.stack([cos, sin], axis=1), np.stack([-sin, cos], axis=1)])
        self._inverse = inverse.reshape(-1, len(self.offset_rows)).T.copy()

    def correlate(self, template: Floats, packed: NDArray[np.uint8]) -> Floats:
        """Return the correlation with each sketch from `_rows_around`, shaped (n_offsets, n_sketches, n_warps)."""
        warped = self._warped(template)
        _, n_components, _, n_warps = warped.shape
        sums = []
        for first in range(0, packed.shape[1], _BATCH):
            counts = _PAIR_SUMS.take(packed[:, first : first + _BATCH], mode="clip")
            cells = _sum_rows(counts, self._coarseness).view(np.uint8).astype(np.float32)
            components = self._of_sketch @ cells.reshape(len(cells), -1)
            products = components.reshape(n_components, -1, _N_PAIRS) @ warped
            sums.append(self._inverse @ products.reshape(4 * n_components, -1))
        return np.hstack(sums).reshape(len(self.offset_rows), -1, n_warps)

    def _warped(self, template: Floats) -> Floats:
        """Return the template's Fourier components under every warp, shaped (2, n_components, _N_PAIRS, n_warps)."""
        rows = _sum_rows(template, ROW_FRAMES * self._coarseness)
        padded = np.zeros((len(rows), N_BINS + 2 * PITCH_REACH_BINS), np.float32)
        padded[:, PITCH_REACH_BINS:-PITCH_REACH_BINS] = rows
        pairs = padded[:, :-1] + padded[:, 1:]
        shifted = np.stack([pairs[:, first : first + N_BINS : 2] for first in range(2 * PITCH_REACH_BINS + 1)])
        # Without the mean over frequency, a sketch's 0 and 1 work like -1 and 1, and its silent rows add nothing.
        shifted -= shifted @ np.full((_N_PAIRS, 1), 1 / _N_PAIRS, np.float32)
        n_warps, _, n_components, n_rows = self._of_template.shape
        warped: Floats = self._of_template.reshape(n_warps, -1, n_rows) @ shifted[self._pitch_bins + PITCH_REACH_BINS]
        return warped.reshape(n_warps, 2, n_components, _N_PAIRS).transpose(1, 2, 3, 0)


def _sum_rows[Cell: np.number](rows: NDArray[Cell], count: int) -> NDArray[Cell]:
    """Sum every `count` rows into one."""
    return sum((rows[first::count] for first in range(1, count)), rows[::count])
