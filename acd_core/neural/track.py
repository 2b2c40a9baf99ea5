"""Sharpens a seed, then follows the copy backwards and forwards to its ends."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from acd_core.audio import Floats
from acd_core.neural.frontend import N_BINS
from acd_core.neural.history import CONTRAST, TEMPLATE, History
from acd_core.neural.sketch import NEARBY_FRAMES, ROW_FRAMES, ROW_S, Sketch
from acd_core.neural.verify import TEMPO_STEP_OCTAVES, Seed

Doubles = NDArray[np.float64]
# A place where the line is known: reference row, query frame, weight.
Anchor = tuple[float, float, float]

STEP_ROWS = 32
# A row counts for a copy when it agrees by this share of the seed's agreement, or by MAX_BAR.
BAR_SHARE = 0.45
MAX_BAR = 0.22
# A copy is followed through this much that does not match: a bleep, or a few words over it.
PATIENCE_ROWS = 5 / ROW_S
# The line ahead is fitted to this many recent steps, so that it can bend with a drifting tempo.
RECENT_STEPS = 12
# Most copies keep their tempo, so it is taken as unchanged unless another does better by more than this leaves.
UNCHANGED_SHARE = 0.995
_SHIFTS = np.linspace(-2, 2, 9)
_MARGIN_FRAMES = 8
# A run is examined cell by cell over at most its last 12 s.
EXAMINED_ROWS = 192


@dataclass(frozen=True)
class Line:
    """Reference row `row` is heard at query frame `frame`, and each row takes `slope` frames."""

    row: float
    frame: float
    slope: float

    @property
    def tempo(self) -> float:
        return ROW_FRAMES / self.slope

    def frames(self, rows: NDArray[np.number] | float) -> Doubles:
        return self.frame + (np.asarray(rows, np.float64) - self.row) * self.slope

    def row_at(self, frame: float) -> float:
        return self.row + (frame - self.frame) / self.slope


def _transposed(rows: Floats, pitch_bins: float) -> Floats:
    whole = math.floor(pitch_bins)
    shifted = np.zeros_like(rows)
    for bins, weight in ((whole, 1 + whole - pitch_bins), (whole + 1, pitch_bins - whole)):
        width = N_BINS - abs(bins)
        shifted[:, max(bins, 0) :][:, :width] += weight * rows[:, max(-bins, 0) :][:, :width]
    return shifted


class Comparison:
    """The products of some reference rows with the query frames near a line, ready to sum along any nearby line."""

    def __init__(self, history: History, sketch: Sketch, line: Line, start_row: int, stop_row: int) -> None:
        self.rows = np.arange(start_row, stop_row)
        self._reference = sketch.rows(start_row, stop_row)
        self._start = math.floor(line.frames(start_row)) - _MARGIN_FRAMES
        self._query = history.read(np.arange(self._start, math.ceil(line.frames(stop_row)) + _MARGIN_FRAMES))
        self._masses = np.abs(self._query) @ np.ones(N_BINS, np.float32)
        self._products = np.empty((0, 0, 0), np.float32)

    def transpose(self, pitch_bins: float) -> None:
        """Take the query to be `pitch_bins` above the reference. Call this first."""
        self._products = _transposed(self._reference, pitch_bins) @ self._query.swapaxes(1, 2)

    def along(self, frames: Doubles, plane: int = TEMPLATE) -> Doubles:
        """Return each row's product with the query at `frames`, which is shaped (..., n_rows)."""
        n_frames = self._query.shape[1]
        places = np.minimum(np.maximum(frames - self._start, 1), n_frames - 2)
        nearest = np.rint(places)
        flat, cells = self._products[plane].ravel(), nearest.astype(int) + np.arange(len(self.rows)) * n_frames
        # On a parabola: between straight lines, the best place would always be a whole frame.
        left, middle, right, past = flat[cells - 1], flat[cells], flat[cells + 1], places - nearest
        products: Doubles = middle + past * ((right - left) / 2 + past * ((right + left) / 2 - middle))
        return products

    def masses(self, frames: Doubles, plane: int = TEMPLATE) -> Doubles:
        """Return the largest product that each row could have: 0 where the query is silent."""
        return np.asarray(np.interp(frames - self._start, np.arange(self._query.shape[1]), self._masses[plane]))

    @property
    def audible(self) -> NDArray[np.bool_]:
        return self._reference[:, 0].astype(bool)


@dataclass(frozen=True)
class Run:
    """The stretch of a track that is a copy. The arrays have one entry for each reference row."""

    seed: Seed
    pitch_bins: float
    start_row: int
    frames: Doubles
    products: Doubles
    masses: Doubles
    # The same two for the plain contrast, which says how much of the original's detail is left.
    plain_products: Doubles
    plain_masses: Doubles
    # Of the sound that the track was tried on, the share left outside the run.
    missed_share: float
    # What the calibration was given, once it has been.
    measures: tuple[float, ...] = ()

    @property
    def agreement(self) -> float:
        return _share(self.products, self.masses)

    def fidelity(self, start: int, stop: int) -> float:
        return _share(self.plain_products[start:stop], self.plain_masses[start:stop])


def _share(products: Doubles, masses: Doubles) -> float:
    return float(products.sum() / (masses.sum() + 1e-9))


def _peak_of(places: Doubles, values: Doubles) -> float:
    """Return the place where a parabola puts the top of `values`. The places are about evenly spaced."""
    best = int(values.argmax())
    if not 0 < best < len(values) - 1:
        return float(places[best])
    left, top, right = values[best - 1 : best + 2]
    return float(
        places[best] + (places[best + 1] - places[best]) * (left - right) / (2 * (left - 2 * top + right) - 1e-9)
    )


def _overshoot(products: Doubles, masses: Doubles) -> int:
    """Count the last rows that agree only because contrast carries a sound on past the place where it is cut."""
    n_rows = min(NEARBY_FRAMES // ROW_FRAMES + 1, len(products) // 4)
    inside = _share(products[-STEP_ROWS:], masses[-STEP_ROWS:])
    shortfalls = (inside / 2 * masses - products)[::-1][:n_rows]
    return int(np.concatenate([[0], np.cumsum(shortfalls)]).argmax())


class Track:
    """One line through the query and one reference, which grows while the two agree."""

    def __init__(self, seed: Seed, history: History, sketch: Sketch) -> None:
        self.seed, self._history, self._sketch = seed, history, sketch
        line = Line(seed.reference_frame / ROW_FRAMES, seed.query_frame, ROW_FRAMES / seed.tempo)
        self._start_row = min(max(round(line.row_at(seed.start_frame)), 0), len(sketch) - 1)
        self._stop_row = min(max(round(line.row_at(seed.stop_frame)), self._start_row + 1), len(sketch))
        comparison = Comparison(history, sketch, line, self._start_row, self._stop_row)
        self.line, self.pitch_bins = self._sharpen(comparison, line, seed.pitch_bins)
        self._seed_line = self.line

        frames = self.line.frames(comparison.rows)
        products, masses = comparison.along(frames), comparison.masses(frames)
        agreement = _share(products, masses)
        self._bar = min(max(BAR_SHARE * agreement, 0.02), MAX_BAR)
        self._typical_mass = float(masses @ masses / (masses.sum() + 1e-9))
        self._anchors: list[Anchor] = [
            (row, float(self.line.frames(row)), agreement**2) for row in (self._start_row, self._stop_row)
        ]
        self._steps = [self._measure(comparison, frames)]
        self._deficit = 0.0
        self.ended = False

    @property
    def agreement(self) -> float:
        """Over the rows last added, as is `fidelity`."""
        return _share(*self._steps[-1][2:4])

    @property
    def fidelity(self) -> float:
        return _share(*self._steps[-1][4:6])

    @property
    def start_frame(self) -> float:
        return float(self._steps[0][1, 0])

    def grow_back(self, earliest_frame: float) -> None:
        line, deficit = self.line, 0.0
        earliest_frame = max(earliest_frame, self._history.start)
        while deficit < PATIENCE_ROWS:
            start_row = max(self._start_row - STEP_ROWS, math.ceil(line.row_at(earliest_frame - 1)), 0)
            if start_row >= self._start_row:
                return
            step, anchor = self._step(line, start_row, self._start_row)
            self._start_row, deficit = start_row, self._deepen(deficit, step[0, ::-1])
            self._steps.insert(0, step)
            if anchor:
                self._anchors.insert(0, anchor)
                line = self._fit(self._anchors[:RECENT_STEPS])

    def grow(self, *, last: bool) -> None:
        """Follow the copy through what has been heard. With `last`, no more will be."""
        while not self.ended:
            heard_row = self.line.row_at(self._history.stop - (0 if last else _MARGIN_FRAMES))
            stop_row = min(self._stop_row + STEP_ROWS, math.ceil(heard_row), len(self._sketch))
            if stop_row <= self._stop_row or (
                stop_row < min(self._stop_row + STEP_ROWS, len(self._sketch)) and not last
            ):
                self.ended = last or self._stop_row == len(self._sketch)
                return
            step, anchor = self._step(self.line, self._stop_row, stop_row)
            self._stop_row, self._deficit = stop_row, self._deepen(self._deficit, step[0])
            self._steps.append(step)
            self.ended = self._deficit >= PATIENCE_ROWS
            if anchor:
                self._anchors.append(anchor)
                self.line = self._fit(self._anchors[-RECENT_STEPS:])

    def run(self) -> Run:
        """Return the stretch with the greatest total gain."""
        table = np.hstack(self._steps)
        totals = np.concatenate([[0], np.cumsum(table[0])])
        stop = max(1, int((totals - np.minimum.accumulate(totals)).argmax()))
        start = int(stop - 1 - totals[:stop][::-1].argmin())
        if stop < table.shape[1]:
            stop -= _overshoot(*table[2:4, start:stop])
        if start > 0:
            start += _overshoot(*table[2:4, start:stop][:, ::-1])
        _, _, products, masses, plain_products, plain_masses = table[:, start:stop]
        rows = np.arange(start, stop) + self._start_row
        return Run(
            self.seed,
            self.pitch_bins,
            int(rows[0]),
            self._smoothed(rows),
            products,
            masses,
            plain_products,
            plain_masses,
            1 - _share(masses, table[3]),
        )

    def cells(self, run: Run) -> tuple[Floats, Floats]:
        """Return the query's planes and the reference's signs, laid over each other along the end of `run`."""
        frames = run.frames[-EXAMINED_ROWS:]
        stop_row = run.start_row + len(run.frames)
        signs = self._sketch.rows(stop_row - len(frames), stop_row)
        return self._history.between(frames), _transposed(signs, run.pitch_bins)

    def _smoothed(self, rows: NDArray[np.int64]) -> Doubles:
        """Return the query frame of each row, by a straight line unless the anchors clearly bend."""
        inside = [anchor for anchor in self._anchors if rows[0] - STEP_ROWS <= anchor[0] <= rows[-1] + STEP_ROWS]
        if len(inside) < 3:
            return self._seed_line.frames(rows)
        line = self._fit(inside)
        anchor_rows, frames, _ = np.array(inside).T
        bends = frames - line.frames(anchor_rows)
        return line.frames(rows) + (np.interp(rows, anchor_rows, bends) if bends.std() > 1 else 0)

    @staticmethod
    def _sharpen(comparison: Comparison, line: Line, pitch_bins: int) -> tuple[Line, float]:
        middle = float(comparison.rows.mean())
        leads = comparison.rows - middle
        # Over a short stretch many tempos round to the same rows, so the seed's may be well off.
        reach_octaves = min(max(1.5 * TEMPO_STEP_OCTAVES, 3 / len(leads)), 0.25)
        slopes = line.slope * np.exp2(np.linspace(-reach_octaves, reach_octaves, 9))
        offsets = line.frames(middle) + np.linspace(-3, 3, 13)
        sums = []
        for bins in (pitch_bins - 1, pitch_bins, pitch_bins + 1):
            comparison.transpose(bins)
            sums.append(comparison.along(line.frames(comparison.rows)).sum())
        pitch = _peak_of(pitch_bins + np.arange(-1.0, 2), np.array(sums))
        comparison.transpose(pitch)
        grid = comparison.along(offsets[:, None, None] + np.outer(slopes, leads)).sum(axis=2)
        offset, slope = np.unravel_index(grid.argmax(), grid.shape)
        unchanged = comparison.along(offsets[:, None] + ROW_FRAMES * leads).sum(axis=1)
        if unchanged.max() >= UNCHANGED_SHARE * grid.max():
            return Line(middle, _peak_of(offsets, unchanged), ROW_FRAMES), pitch
        return Line(middle, _peak_of(offsets, grid[:, slope]), _peak_of(slopes, grid[offset])), pitch

    def _step(self, line: Line, start_row: int, stop_row: int) -> tuple[Doubles, Anchor | None]:
        """Measure some more rows, and find where the line really passes if they agree."""
        comparison = Comparison(self._history, self._sketch, line, start_row, stop_row)
        comparison.transpose(self.pitch_bins)
        frames = line.frames(comparison.rows)
        sums = comparison.along(frames + _SHIFTS[:, None]).sum(axis=1)
        agreement = sums.max() / max(comparison.masses(frames).sum(), self._typical_mass * STEP_ROWS / 2, 1e-9)
        if agreement < 1.5 * self._bar:
            return self._measure(comparison, frames), None
        frames = frames + _peak_of(_SHIFTS, sums)
        return self._measure(comparison, frames), (float(comparison.rows.mean()), float(frames.mean()), agreement**2)

    def _measure(self, comparison: Comparison, frames: Doubles) -> Doubles:
        """Return a column for each row: its gain, frame, product and mass, and the plain product and mass."""
        products, masses = comparison.along(frames), comparison.masses(frames)
        # Silence in both files is neutral. Sound in only one of them counts against a copy.
        expected = np.maximum(masses, 0.5 * self._typical_mass * comparison.audible)
        gains = (products / self._bar - expected) / (self._typical_mass + 1e-9)
        return np.vstack(
            [gains, frames, products, masses, comparison.along(frames, CONTRAST), comparison.masses(frames, CONTRAST)]
        )

    @staticmethod
    def _deepen(deficit: float, gains: Doubles) -> float:
        """Return how far the total gain now lies under its peak, in rows' worth."""
        totals = np.cumsum(gains) - deficit
        return float(max(0, totals.max()) - totals[-1])

    def _fit(self, anchors: list[Anchor]) -> Line:
        rows, frames, weights = np.array(anchors).T
        weights = (weights + 1e-9) / (weights + 1e-9).sum()
        row, frame = weights @ rows, weights @ frames
        # Leaning on the seed's slope steadies the fit while the anchors are close together.
        lean = 20.0
        slope = (weights @ ((rows - row) * (frames - frame)) + lean * self._seed_line.slope) / (
            weights @ (rows - row) ** 2 + lean
        )
        return Line(float(row), float(frame), float(np.clip(slope, 1, 4)))
