"""Follows a copy from its seed, backwards and forwards to its ends.

Each row of the reference's sketch has a product with the query's template, and a maximum that the product could
reach. The agreement of some rows is the sum of their products over the sum of those maxima.
"""

from __future__ import annotations

import math
from bisect import bisect
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from acd_core.audio import Doubles, Floats
from acd_core.neural.frontend import N_BINS
from acd_core.neural.history import CONTRAST, HISTORY_FRAMES, N_PLANES, History
from acd_core.neural.lines import MARGIN_FRAMES, Line, Planes, RowProducts, parabolic_peak, refine, share
from acd_core.neural.seeds import STRONG_Z_SCORE, SURE_Z_SCORE
from acd_core.neural.sketch import NEARBY_FRAMES, ROW_FRAMES, ROW_S, Sketch, pitch_shifted
from acd_core.neural.verify import MAX_TEMPO_OCTAVES, Seed

# A point that the line has been measured to pass through, as a reference row, a query frame and a weight.
type Anchor = tuple[float, float, float]

# All the values in this file were set by hand.
# A track grows about 2 s at a time. Shorter steps follow a drifting tempo more closely, but are measured less exactly.
STEP_ROWS = 32
# A row counts in favour of a copy when its agreement passes a break-even point. That is BREAK_EVEN_SHARE of the seed's
# agreement, and at most MAX_BREAK_EVEN. A higher point ends a copy early where it is faint, and a lower one lets it run
# on into other sound.
BREAK_EVEN_SHARE = 0.45
MAX_BREAK_EVEN = 0.22
# The restorer's trust in a step is the size of its template over that of the plain contrast. Where that falls under
# this share of a sure seed's, somebody is talking over the copy, and a lower point holds. Talk alone stays under 0.05.
_TALKED_OVER_TRUST_SHARE, _TALKED_OVER_BREAK_EVEN = 0.85, 0.07
# A seed lay on the edge of a copy if a step within _NEAR_SEED_FRAMES of it has at least _CLEAR_AGREEMENT, and
# _CLEARER_FACTOR times the seed's. A smaller factor loses the part of a copy that lies under loud talk.
_NEAR_SEED_FRAMES, _CLEAR_AGREEMENT, _CLEARER_FACTOR = 128, 0.45, 3
# A run of up to this length has too few anchors to give an exact tempo. If it is clear, its line is refined afresh.
_MAX_REFINED_ROWS = 3 * STEP_ROWS
# A track ends when its total gain has dropped this far under its peak, which is the X-drop rule of sequence alignment.
# So a copy is followed through up to 5 s that does not match, such as a bleep or a few words over it.
MAX_DROP_ROWS = 5 / ROW_S
# Most copies run to the edge of a file. So the run of a strong seed stops short of its track's end only if that gains
# as much as this many rows.
EDGE_ROWS = 1.5
# A run is taken to fade out if its last rows have under _FADED_SHARE of its agreement. Only a long and clear run shows
# that. It is then followed for up to _MAX_FADE_ROWS more, with a break-even point of _TRACE_AGREEMENT.
_LAST_ROWS, _FADED_SHARE = 12, 0.75
_MIN_FADING_ROWS, _MIN_FADING_AGREEMENT = 64, 0.25
_MAX_FADE_ROWS, _TRACE_AGREEMENT = 40, 0.05
# The very end of a fade is too faint to leave a trace, so this many rows are added for it.
_UNHEARD_ROWS = 6
# The line ahead is fitted to the last RECENT_STEPS anchors. If the latest anchor lies more than BEND_FRAMES off that
# line, the tempo is changing, and only the last BENDING_STEPS anchors are used.
RECENT_STEPS = 12
BENDING_STEPS = 3
BEND_FRAMES = 0.5
# Each step moves the pitch this share of the way to the pitch that it measures.
PITCH_PULL = 0.6
# After its first few steps, a track with this fidelity is followed by the query's plain contrast. A step whose
# fidelity falls under this share of the last one's may hold the copy's end, so it is taken again with the restorer.
PLAIN_FIDELITY = 0.55
_PLAIN_FIDELITY_SHARE = 0.8
_FIRST_PLAIN_STEP = 3
# A step's measurements form a table with a column for each reference row, and these are the table's lines. AGREEMENT
# and FIDELITY are each two lines, the products and their maxima.
GAIN, FRAME, PITCH, AGREEMENT, FIDELITY = 0, 1, 2, slice(3, 5), slice(5, 7)
# Each step tries moving the line by these numbers of frames.
_SHIFTS = np.linspace(-3, 3, 13)
# The evidence examines at most the last 12 s of a run cell by cell, which bounds the time that a long run takes.
EXAMINED_ROWS = 192
# The scorer also sees 0.8 s to each side. Two sounds in one room agree in their tails, and not in what comes before.
CONTEXT_ROWS = 12
# The cells of a run have the query's planes (see history.py), then its levels, the reference's signs, and a plane that
# is 1 inside the run.
LEVEL, SIGN, INSIDE = range(N_PLANES, N_PLANES + 3)
N_CELL_PLANES = INSIDE + 1
# The line ahead may have a tempo from a little under 0.5 to a little over 2.
_SLOPE_LIMITS = ROW_FRAMES / 2**MAX_TEMPO_OCTAVES, ROW_FRAMES * 2**MAX_TEMPO_OCTAVES


@dataclass(frozen=True)
class Run:
    """The stretch of a track that is a copy. The arrays have one entry for each reference row."""

    seed: Seed
    start_row: int
    frames: Doubles
    pitches_bins: Doubles
    products: Doubles
    max_products: Doubles
    # The products and their maxima for the query's own contrast. They give the fidelity: how much detail is left.
    contrast_products: Doubles
    contrast_max_products: Doubles
    # Of the sound in and just around the run, the share that is outside it.
    missed_share: float
    # The measures that the run was scored from. They are empty until it has been scored.
    measures: tuple[float, ...] = ()

    @property
    def agreement(self) -> float:
        return share(self.products, self.max_products)

    def agreement_between(self, start_frame: float, stop_frame: float) -> float:
        rows = slice(*np.searchsorted(self.frames, [start_frame, stop_frame]))
        return share(self.products[rows], self.max_products[rows])

    def pitch_bins(self, start: int = 0, stop: int | None = None) -> float:
        return float(self.pitches_bins[start:stop].mean())

    def fidelity(self, start: int, stop: int) -> float:
        return share(self.contrast_products[start:stop], self.contrast_max_products[start:stop])


def _rows_to_true_end(inside: Doubles, beyond: Doubles) -> int:
    """Return how many rows further out a copy ends than its gains say, which is negative if it ends sooner.

    Both arguments hold products and their maxima, in order away from the copy's middle.
    """
    # The rows just past a cut agree a little, because contrast looks at nearby rows.
    products, max_products = inside[:, ::-1][:, : min(NEARBY_FRAMES // ROW_FRAMES + 1, inside.shape[1] // 4)]
    n_past_cut = _best_length(share(*inside[:, -STEP_ROWS:]) / 2 * max_products - products)
    kept = inside[:, : inside.shape[1] - n_past_cut]
    agreement = share(*kept[:, -EXAMINED_ROWS:])
    is_clear = kept.shape[1] >= _MIN_FADING_ROWS and agreement > _MIN_FADING_AGREEMENT
    if beyond.size and is_clear and share(*kept[:, -_LAST_ROWS:]) < _FADED_SHARE * agreement:
        # The copy is not cut, but fades under other sound. It goes on for as long as any trace of it does.
        return min(_best_length(beyond[0] - _TRACE_AGREEMENT * beyond[1]) + _UNHEARD_ROWS, beyond.shape[1])
    return -n_past_cut


def _trust(step: Doubles) -> float:
    return share(step[AGREEMENT][1], step[FIDELITY][1])


def _best_length(gains: Doubles) -> int:
    """Return how many of the first gains have the greatest sum."""
    return int(np.concatenate([[0], np.cumsum(gains)]).argmax())


class Track:
    """One line through the query and one reference, which grows while the two agree."""

    def __init__(self, seed: Seed, history: History, sketch: Sketch) -> None:
        self.seed, self._history, self._sketch = seed, history, sketch
        line = Line(seed.reference_frame / ROW_FRAMES, seed.query_frame, ROW_FRAMES / seed.tempo)
        self._start_row = min(max(round(line.row_at(seed.start_frame)), 0), len(sketch) - 1)
        self._stop_row = min(max(round(line.row_at(seed.stop_frame)), self._start_row + 1), len(sketch))
        row_products = RowProducts(history.planes, sketch, line, self._start_row, self._stop_row)
        self.line, self.pitch_bins = refine(row_products, line, seed.pitch_bins, seed.z_score)
        self._seed_line = self.line

        frames = self.line.frames(row_products.rows)
        products, max_products = row_products.along(frames), row_products.max_products(frames)
        agreement = share(products, max_products)
        self._clearer_agreement = max(_CLEAR_AGREEMENT, _CLEARER_FACTOR * agreement)
        self._break_even = min(max(BREAK_EVEN_SHARE * agreement, 0.02), MAX_BREAK_EVEN)
        self._typical_max_product = float(max_products @ max_products / (max_products.sum() + 1e-9))
        self._anchors: list[Anchor] = [
            (row, float(self.line.frames(row)), agreement**2) for row in (self._start_row, self._stop_row)
        ]
        self._talked_over_trust = 0.0
        self._steps = [self._measure(row_products, frames)]
        if seed.z_score > SURE_Z_SCORE:
            self._talked_over_trust = _TALKED_OVER_TRUST_SHARE * _trust(self._steps[0])
        # This brings the contrast to the size of the template, so that plain steps weigh as much as the others.
        self._contrast_scale = min(_trust(self._steps[0]), 1)
        self._drop = 0.0
        self.ended = False

    @property
    def recording(self) -> int:
        return self.seed.candidate.recording

    @property
    def agreement(self) -> float:
        """The agreement over the track's last step."""
        return share(*self._steps[-1][AGREEMENT])

    @property
    def fidelity(self) -> float:
        """The fidelity over the track's last step."""
        return share(*self._steps[-1][FIDELITY])

    @property
    def start_frame(self) -> float:
        return float(self._steps[0][FRAME, 0])

    def grow_back(self, earliest_frame: float) -> None:
        """Follow the copy backwards from its seed, as far as `earliest_frame` at most."""
        line, pitch_bins, drop = self.line, self.pitch_bins, 0.0
        earliest_frame = max(earliest_frame, self._history.start)
        while drop < MAX_DROP_ROWS:
            start_row = max(self._start_row - STEP_ROWS, math.ceil(line.row_at(earliest_frame - 1)), 0)
            if start_row >= self._start_row:
                return
            step, anchor = self._step(self._history.planes, line, pitch_bins, start_row, self._start_row)
            self._start_row, drop = start_row, self._drop_after(drop, step[GAIN, ::-1])
            self._steps.insert(0, step)
            if anchor:
                self._anchors.insert(0, anchor)
                line, pitch_bins = self._extrapolated(self._anchors[:RECENT_STEPS]), step[PITCH, 0]

    def grow(self, *, last: bool) -> None:
        """Follow the copy forwards through what has been heard. `last` says that the query has ended."""
        while not self.ended:
            heard_row = self.line.row_at(self._history.stop - (0 if last else MARGIN_FRAMES))
            stop_row = min(self._stop_row + STEP_ROWS, math.ceil(heard_row), len(self._sketch))
            if stop_row <= self._stop_row or (
                stop_row < min(self._stop_row + STEP_ROWS, len(self._sketch)) and not last
            ):
                self.ended = last or self._stop_row == len(self._sketch)
                return
            step, anchor = self._step_ahead(stop_row)
            self._stop_row, self._drop = stop_row, self._drop_after(self._drop, step[GAIN])
            self._steps.append(step)
            # Silence in both files adds no drop. A long silence must end the track all the same, because the last
            # sound has to be in the history still when the run is scored.
            self.ended = self._drop >= MAX_DROP_ROWS or step[FRAME, 0] - self._anchors[-1][1] > HISTORY_FRAMES / 2
            if anchor:
                self._anchors.append(anchor)
                self.line, self.pitch_bins = self._extrapolated(self._anchors[: -RECENT_STEPS - 1 : -1]), step[PITCH, 0]

    def clearer_seed(self) -> Seed | None:
        """Return a seed that lies inside the copy, if the track has shown that its own lay on the copy's edge.

        A seed that holds mostly other sound has an inexact tempo, and sets so low a break-even point that the other
        sound passes for a part of the copy.
        """
        first, stop = (
            bisect(self._anchors, float(frame), key=lambda anchor: anchor[1])
            for frame in (self.seed.start_frame - _NEAR_SEED_FRAMES, self.seed.stop_frame + _NEAR_SEED_FRAMES)
        )
        for row, frame, squared_agreement in self._anchors[first:stop]:
            if squared_agreement > self._clearer_agreement**2:
                reach = STEP_ROWS * self.line.slope / 2
                return replace(
                    self.seed,
                    query_frame=frame,
                    reference_frame=row * ROW_FRAMES,
                    tempo=self.line.tempo,
                    start_frame=round(frame - reach),
                    stop_frame=round(frame + reach),
                )
        return None

    def run(self) -> Run:
        """Return the stretch with the greatest total gain."""
        table = np.hstack(self._steps)
        totals = np.concatenate([[0], np.cumsum(table[GAIN])])
        if self.seed.z_score > STRONG_Z_SCORE:
            totals[[0, -1]] += -EDGE_ROWS, EDGE_ROWS
        stop = max(1, int((totals - np.minimum.accumulate(totals)).argmax()))
        start = int(stop - 1 - totals[:stop][::-1].argmin())
        # A stored query has no restorer to see through other sound, so its fades are not followed.
        reach = 0 if self._history.is_stored else _MAX_FADE_ROWS
        if stop < table.shape[1]:
            stop += _rows_to_true_end(table[AGREEMENT, start:stop], table[AGREEMENT, stop : stop + reach])
        if start > 0:
            start -= _rows_to_true_end(
                table[AGREEMENT, start:stop][:, ::-1], table[AGREEMENT, max(0, start - reach) : start][:, ::-1]
            )
        _, _, pitches_bins, products, max_products, contrast_products, contrast_max_products = table[:, start:stop]
        rows = np.arange(start, stop) + self._start_row
        missed = table[AGREEMENT][1, max(0, start - STEP_ROWS // 2) : stop + STEP_ROWS // 2].sum() - max_products.sum()
        return Run(
            self.seed,
            int(rows[0]),
            self._frames(rows, share(products, max_products)),
            pitches_bins,
            products,
            max_products,
            contrast_products,
            contrast_max_products,
            missed / (missed + max_products.sum() + 1e-9),
        )

    def fidelity_ahead(self, history: History, start: int) -> float:
        """Return the fidelity along the line from frame `start` to the end of a history that may reach further."""
        rows = np.arange(math.ceil(self.line.row_at(start)), math.floor(self.line.row_at(history.stop - 1)))
        contrast = history.contrast(start, history.stop)[np.rint(self.line.frames(rows)).astype(int) - start]
        signs = pitch_shifted(self._sketch.rows(int(rows[0]), int(rows[-1]) + 1), self.pitch_bins)
        return share(contrast * signs, np.abs(contrast))

    def cells(self, run: Run) -> Floats:
        """Lay the query over the reference, along the end of `run` and for CONTEXT_ROWS to each side of that.

        The result is shaped (N_CELL_PLANES, n_rows, N_BINS).
        """
        stop = len(run.frames)
        rows = np.arange(max(0, stop - EXAMINED_ROWS) - CONTEXT_ROWS, stop + CONTEXT_ROWS)
        inner = rows.clip(0, stop - 1)
        frames = run.frames[inner] + (rows - inner) * self.line.slope
        signs = self._sketch.rows(run.start_row + int(rows[0]), run.start_row + int(rows[-1]) + 1)
        cells = np.empty((N_CELL_PLANES, len(rows), N_BINS), np.float32)
        cells[:LEVEL] = self._history.planes_at(frames)
        cells[LEVEL] = self._history.levels_at(frames)
        cells[SIGN] = pitch_shifted(signs, run.pitch_bins(-EXAMINED_ROWS))
        cells[INSIDE] = (rows == inner)[:, None]
        return cells

    def _frames(self, rows: NDArray[np.int64], agreement: float) -> Doubles:
        """Return the query frame of each of a run's rows, by a straight line unless the anchors clearly bend."""
        inside = [anchor for anchor in self._anchors if rows[0] - STEP_ROWS <= anchor[0] <= rows[-1] + STEP_ROWS]
        if len(inside) < 3:
            return self._seed_line.frames(rows)
        line = self._fit(inside)
        if len(rows) <= _MAX_REFINED_ROWS and agreement > _CLEAR_AGREEMENT:
            products = RowProducts(self._history.planes, self._sketch, line, int(rows[0]), int(rows[-1]) + 1)
            return refine(products, line, round(self.pitch_bins), self.seed.z_score)[0].frames(rows)
        anchor_rows, frames, _ = np.array(inside).T
        bends = frames - line.frames(anchor_rows)
        return line.frames(rows) + (np.interp(rows, anchor_rows, bends) if bends.std() > 1 else 0)

    def _step_ahead(self, stop_row: int) -> tuple[Doubles, Anchor | None]:
        """Take the next step forwards. The restorer is left out for as long as the copy is plain to see without it."""
        where = self.line, self.pitch_bins, self._stop_row, stop_row
        if len(self._steps) >= _FIRST_PLAIN_STEP and self.fidelity > PLAIN_FIDELITY and not self._history.is_stored:
            step, anchor = self._step(self._plain_planes, *where)
            if share(*step[FIDELITY]) > _PLAIN_FIDELITY_SHARE * self.fidelity:
                # Agreements are compared between tracks, so this one keeps the ratio to fidelity that it has had.
                step[AGREEMENT][0] *= self.agreement / self.fidelity
                return step, anchor
        return self._step(self._history.planes, *where)

    def _plain_planes(self, start: int, stop: int) -> Floats:
        return np.float32(self._contrast_scale) * self._history.planes(start, stop, plain=True)

    def _step(
        self, planes: Planes, line: Line, pitch_bins: float, start_row: int, stop_row: int
    ) -> tuple[Doubles, Anchor | None]:
        """Measure some more rows, and find where the line really passes if they agree."""
        row_products = RowProducts(planes, self._sketch, line, start_row, stop_row)
        row_products.set_pitch(pitch_bins)
        frames = line.frames(row_products.rows)
        sums = row_products.along(frames + _SHIFTS[:, None]).sum(axis=1)
        greatest = max(row_products.max_products(frames).sum(), self._typical_max_product * STEP_ROWS / 2, 1e-9)
        agreement = sums.max() / greatest
        if agreement < 1.5 * self._break_even:
            return self._measure(row_products, frames), None
        frames = frames + parabolic_peak(_SHIFTS, sums)
        # The pitch may drift too. Moving only part of the way to the measured pitch averages out its errors.
        row_products.pitch_bins += PITCH_PULL * (row_products.pitch_near(pitch_bins, frames) - pitch_bins)
        anchor = float(row_products.rows.mean()), float(frames.mean()), agreement**2
        return self._measure(row_products, frames), anchor

    def _measure(self, row_products: RowProducts, frames: Doubles) -> Doubles:
        """Return a step's table, which has a column for each row."""
        products, max_products = row_products.along(frames), row_products.max_products(frames)
        # Silence in both files is neutral. Sound in only one of them counts against a copy.
        expected = np.maximum(max_products, 0.5 * self._typical_max_product * row_products.audible)
        of_contrast = row_products.along(frames, CONTRAST), row_products.max_products(frames, CONTRAST)
        is_talked_over = self._is_talked_over(share(max_products, of_contrast[1]), int(row_products.rows[0]))
        break_even = min(self._break_even, _TALKED_OVER_BREAK_EVEN) if is_talked_over else self._break_even
        gains = (products / break_even - expected) / (self._typical_max_product + 1e-9)
        return np.vstack(
            [gains, frames, np.full_like(frames, row_products.pitch_bins), products, max_products, *of_contrast]
        )

    def _is_talked_over(self, trust: float, start_row: int) -> bool:
        """Say whether a new step is under talk. The first such step does not count, as it may hold the copy's edge."""
        if trust >= self._talked_over_trust:
            return False
        nearest = self._steps[:RECENT_STEPS] if start_row < self._start_row else self._steps[-RECENT_STEPS:]
        return any(_trust(step) < self._talked_over_trust for step in nearest)

    @staticmethod
    def _drop_after(drop: float, gains: Doubles) -> float:
        """Return how far the total gain now lies under its peak, in rows' worth."""
        totals = np.cumsum(gains) - drop
        return float(max(0, totals.max()) - totals[-1])

    def _extrapolated(self, latest_first: list[Anchor]) -> Line:
        """Return the line to carry on along, from anchors that start with the one nearest to the growing end."""
        line, (row, frame, _) = self._fit(latest_first), latest_first[0]
        return line if abs(line.frames(row) - frame) < BEND_FRAMES else self._fit(latest_first[:BENDING_STEPS])

    def _fit(self, anchors: list[Anchor]) -> Line:
        rows, frames, weights = np.array(anchors).T
        weights = (weights + 1e-9) / (weights + 1e-9).sum()
        row, frame = weights @ rows, weights @ frames
        # The seed's slope acts as a prior, which steadies the fit while the anchors are still close together.
        prior_weight = 20.0
        slope = (weights @ ((rows - row) * (frames - frame)) + prior_weight * self._seed_line.slope) / (
            weights @ (rows - row) ** 2 + prior_weight
        )
        return Line(float(row), float(frame), float(np.clip(slope, *_SLOPE_LIMITS)))
