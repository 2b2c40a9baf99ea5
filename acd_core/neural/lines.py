"""Compares rows of a reference's sketch with the query along a line, and finds the line and pitch that fit best."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from acd_core.audio import Doubles, Floats
from acd_core.neural.frontend import N_BINS
from acd_core.neural.history import CONTRAST, TEMPLATE
from acd_core.neural.sketch import ROW_FRAMES, Sketch, pitch_shifted
from acd_core.neural.verify import TEMPO_STEP_OCTAVES

# Gives the query's planes from one frame to another, as `History.planes` does.
type Planes = Callable[[int, int], Floats]

# RowProducts holds this many query frames beyond each end of its line, so that the line can be moved.
MARGIN_FRAMES = 8
# Most copies keep their tempo, so the tempo is taken as unchanged unless another one fits better by this share. The
# margin grows for stretches under SHORT_ROWS, whose tempo is measured less exactly. Both were set by hand: a larger
# margin hides small real changes of tempo, and a smaller one reports changes that are only noise.
UNCHANGED_MARGIN = 0.005
SHORT_ROWS = 32
# Noise alone makes some other tempo fit a faint copy better. So this much is added to the margin, divided by the
# square of the z-score.
NOISE_MARGIN = 8.0
# A slight change of tempo is rarer still without a change of pitch. So the margin grows if the pitch is this near to 0.
SAME_PITCH_BINS, SAME_PITCH_FACTOR = 0.2, 2
# The restorer treats odd and even frames a little differently, which can pull a line off by half a frame at each end.
# So a copy of at least this fidelity is lined up by its plain contrast. It was set by hand.
CLEAR_FIDELITY = 0.5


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


class RowProducts:
    """The products of some reference rows with the query frames near a line, ready to sum along any nearby line."""

    def __init__(self, planes: Planes, sketch: Sketch, line: Line, start_row: int, stop_row: int) -> None:
        self.rows = np.arange(start_row, stop_row)
        self._reference = sketch.rows(start_row, stop_row)
        self._start = math.floor(line.frames(start_row)) - MARGIN_FRAMES
        self._query = planes(self._start, math.ceil(line.frames(stop_row)) + MARGIN_FRAMES)
        self._max_products = np.abs(self._query) @ np.ones(N_BINS, np.float32)
        self._products, self.pitch_bins = np.empty((0, 0, 0), np.float32), 0.0

    def pitch_near(self, pitch_bins: float, frames: Doubles) -> float:
        """Return the pitch that fits best at `frames`, within a bin of `pitch_bins`."""
        template = self._query[TEMPLATE].take(np.rint(frames - self._start).astype(int), axis=0, mode="clip")
        tried = round(pitch_bins) + np.arange(-1.0, 2)
        return parabolic_peak(
            tried, np.array([np.vdot(template, pitch_shifted(self._reference, bins)) for bins in tried])
        )

    def set_pitch(self, pitch_bins: float) -> None:
        """Take the query to be `pitch_bins` above the reference. Call this before `along`."""
        self.pitch_bins = pitch_bins
        self._products = pitch_shifted(self._reference, pitch_bins) @ self._query.swapaxes(1, 2)

    def along(self, frames: Doubles, plane: int = TEMPLATE) -> Doubles:
        """Return each row's product with the query at `frames`, which is shaped (..., n_rows)."""
        n_frames = self._query.shape[1]
        places = np.minimum(np.maximum(frames - self._start, 1), n_frames - 2)
        nearest = np.rint(places)
        flat, cells = self._products[plane].ravel(), nearest.astype(int) + np.arange(len(self.rows)) * n_frames
        # Interpolate on a parabola. With linear interpolation, the maximum would always fall on a whole frame.
        left, middle, right, past = flat[cells - 1], flat[cells], flat[cells + 1], places - nearest
        products: Doubles = middle + past * ((right - left) / 2 + past * ((right + left) / 2 - middle))
        return products

    def max_products(self, frames: Doubles, plane: int = TEMPLATE) -> Doubles:
        """Return the largest product that each row could have: 0 where the query is silent."""
        return np.asarray(np.interp(frames - self._start, np.arange(self._query.shape[1]), self._max_products[plane]))

    def fidelity(self, frames: Doubles) -> float:
        """Return how well the query's plain contrast agrees with the reference at `frames`, from -1 to 1."""
        return share(self.along(frames, CONTRAST), self.max_products(frames, CONTRAST))

    @property
    def audible(self) -> NDArray[np.bool_]:
        """Whether each of the reference's rows has sound."""
        return self._reference[:, 0].astype(bool)


def share(products: NDArray[np.floating], max_products: NDArray[np.floating]) -> float:
    """Return the sum of some rows' products, as a share of the greatest sum that they could have."""
    return float(products.sum() / (max_products.sum() + 1e-9))


def parabolic_peak(places: Doubles, values: Doubles) -> float:
    """Return the place where a parabola puts the top of `values`. The places are about evenly spaced."""
    best = int(values.argmax())
    if not 0 < best < len(values) - 1:
        return float(places[best])
    left, top, right = values[best - 1 : best + 2]
    return float(
        places[best] + (places[best + 1] - places[best]) * (left - right) / (2 * (left - 2 * top + right) - 1e-9)
    )


def refine(products: RowProducts, line: Line, pitch_bins: int, z_score: float) -> tuple[Line, float]:
    """Refine a seed's line and pitch to fractions of a frame and of a bin, and return both."""
    middle = float(products.rows.mean())
    leads = products.rows - middle
    # Over a short stretch many tempos round to the same rows, so the seed's tempo may be far from the truth.
    reach_octaves = min(max(1.5 * TEMPO_STEP_OCTAVES, 3 / len(leads)), 0.25)
    slopes = line.slope * np.exp2(np.linspace(-reach_octaves, reach_octaves, 9))
    offsets = line.frames(middle) + np.linspace(-3, 3, 13)
    frames = line.frames(products.rows)
    pitch = products.pitch_near(pitch_bins, frames)
    products.set_pitch(pitch)
    plane = CONTRAST if products.fidelity(frames) > CLEAR_FIDELITY else TEMPLATE
    grid = products.along(offsets[:, None, None] + np.outer(slopes, leads), plane).sum(axis=2)
    offset, slope = np.unravel_index(grid.argmax(), grid.shape)
    best = Line(middle, parabolic_peak(offsets, grid[:, slope]), parabolic_peak(slopes, grid[offset]))
    unchanged_sums = products.along(offsets[:, None] + ROW_FRAMES * leads, plane).sum(axis=1)
    unchanged = Line(middle, parabolic_peak(offsets, unchanged_sums), ROW_FRAMES)
    # The two are compared at their peaks. Between two of the offsets, the fit changes by more than the margin.
    best_sum, unchanged_sum = (products.along(each.frames(products.rows), plane).sum() for each in (best, unchanged))
    margin = UNCHANGED_MARGIN * max(1, SHORT_ROWS / len(leads)) ** 1.5 + NOISE_MARGIN / max(z_score, 6) ** 2
    if abs(pitch) < SAME_PITCH_BINS:
        margin *= SAME_PITCH_FACTOR
    return unchanged if unchanged_sum >= (1 - margin) * best_sum else best, pitch
