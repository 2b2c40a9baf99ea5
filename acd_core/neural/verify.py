"""Checks a candidate against the reference's sketch, over the nearby pitches, tempos and offsets."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from acd_core.audio import Doubles, Floats
from acd_core.neural.frontend import N_BINS
from acd_core.neural.retrieve import Candidate
from acd_core.neural.sketch import ROW_FRAMES, Sketch, window

# The ranges and steps in this file were set by hand. Wider ranges take more time, and give chance more lines to fit.
# A copy may be shifted by up to an octave, and play at half to twice the original's tempo. Both limits leave a margin.
MAX_PITCH_BINS = 25
MAX_TEMPO_OCTAVES = 1.04
# The pitches that are tried at once lie within 5.5 semitones of the candidate's.
PITCH_REACH_BINS = 11
_N_PITCHES = 2 * PITCH_REACH_BINS + 1
_MAX_MIDDLE_BINS = MAX_PITCH_BINS - PITCH_REACH_BINS
# For each pair of a query's bin and a reference's bin, this numbers the shift between them. The first and the last
# number stand for all shifts that are out of range.
_PITCH_OF_PAIRS = np.clip(
    np.subtract.outer(range(N_BINS), range(N_BINS)).ravel() + MAX_PITCH_BINS + 1, 0, 2 * MAX_PITCH_BINS + 2
)
# The search moves on to further tempos from a line with this z-score. It keeps a new line that is this much better.
_PROMISING_Z_SCORE = 9.0
_BETTER_SHARE = 1.03
# A step of about 2% moves each end of a chunk by less than a row.
TEMPO_STEP_OCTAVES = 0.028
# This many steps are tried to each side of a tempo from the descriptors, and of the more exact one from the screen.
WIDE_STEPS, NARROW_STEPS = 10, 3
_OFFSET_REACH_ROWS = 6
_N_OFFSETS = 2 * _OFFSET_REACH_ROWS + 1
# A copy may fill only part of the window, so three halves are tried as well as the whole. Each part is given as a range
# of the window's four quarters.
_PARTS = ((0, 4), (0, 2), (1, 3), (2, 4))
_PART_SUMS = np.array([[first <= quarter < last for quarter in range(4)] for first, last in _PARTS], np.float32)


@dataclass
class Seed:
    """The best line near a candidate, and how far it stands out."""

    candidate: Candidate
    query_frame: float
    reference_frame: float
    tempo: float
    pitch_bins: int
    # The part of the query over which the line fits best.
    start_frame: int
    stop_frame: int
    # The correlation along the line, in standard deviations of what a random sketch would give.
    z_score: float
    # The standard deviation of the z-scores at clearly different pitches. It is high for steady or repetitive sound.
    spread: float
    # The z-score of the best line at a clearly different pitch, and at a clearly different time.
    other_pitch: float
    other_time: float
    # The remaining fields are filled in once all of the chunk's seeds are known.
    # The descriptors' mean cosine along the line.
    similarity: float = 0.0
    # The z-score of the chunk's other seeds. It is high where much of the library sounds like the query.
    background: float = 0.0
    # Whether the screen picked the chunk's seeds out of many places, which makes chance seeds stronger.
    screened: bool = False
    # The best z-score in any other recording, and how many other recordings fit at the same tempo and pitch.
    runner_up: float = 0.0
    n_twins: int = 0
    # If a scan has found the line, these are its `Peak.height`, and the ratio of that to the heights that chance gives.
    scan_height: float = 0.0
    scan_lead: float = 0.0

    def reference_frame_at[Frames: (float, Doubles)](self, query_frame: Frames) -> Frames:
        return self.reference_frame + (query_frame - self.query_frame) * self.tempo


class Verifier:
    """Verifies candidates against one window of the query's template, which begins at query frame `start`."""

    def __init__(self, template: Floats, start: int) -> None:
        self._start = start
        self._quarter_rows = -(-len(template) // (4 * ROW_FRAMES))
        self._rows = window(template[::ROW_FRAMES], 0, 4 * self._quarter_rows)
        energies = _PART_SUMS @ np.square(self._rows).reshape(4, -1).sum(axis=1)
        self._part_sums = _PART_SUMS / np.sqrt(energies + 0.05 * energies[0] + 1e-6)[:, None]
        self._transposed: dict[int, Floats] = {}

    def verify(self, candidate: Candidate, sketch: Sketch, reach_steps: int) -> Seed:
        """Return the best line near the candidate, trying `reach_steps` of tempo to each side of the candidate's.

        A copy whose tempo or pitch lies beyond those that were tried may still fit the nearest tempo, or a pitch that
        is an octave or a fifth out. So the search moves on for as long as that improves the line.
        """
        seed = self._best_line(candidate, sketch, reach_steps)
        while further := self._further(seed, sketch, reach_steps):
            better = self._best_line(further, sketch, reach_steps := WIDE_STEPS)
            if better.z_score <= _BETTER_SHARE * max(seed.z_score, 0):
                break
            seed = better
        return seed

    def _further(self, seed: Seed, sketch: Sketch, reach_steps: int) -> Candidate | None:
        """Return a candidate on the seed's line, if a tempo or a pitch that has not been tried may fit better."""
        rows = np.arange(seed.start_frame - self._start, seed.stop_frame - self._start, ROW_FRAMES) // ROW_FRAMES
        lines = np.rint(seed.reference_frame_at(self._start + rows * float(ROW_FRAMES)) / ROW_FRAMES).astype(int)
        products = self._rows[rows].T @ sketch.rows(int(lines[0]), int(lines[-1]) + 1)[lines - lines[0]]
        pitch_bins = int(np.bincount(_PITCH_OF_PAIRS, products.ravel())[1:-1].argmax()) - MAX_PITCH_BINS
        is_beyond_pitches = abs(pitch_bins - seed.candidate.pitch_bins) > PITCH_REACH_BINS
        n_steps = abs(np.log2(seed.tempo / seed.candidate.tempo)) / TEMPO_STEP_OCTAVES
        is_beyond_tempos = n_steps >= max(reach_steps - 1.5, 1) and seed.z_score > _PROMISING_Z_SCORE
        if not (is_beyond_pitches or is_beyond_tempos):
            return None
        middle = (seed.start_frame + seed.stop_frame) / 2
        return seed.candidate._replace(
            query_frame=middle,
            reference_frame=seed.reference_frame_at(middle),
            tempo=seed.tempo,
            pitch_bins=pitch_bins if is_beyond_pitches else seed.candidate.pitch_bins,
        )

    def _at_pitches_around(self, pitch_bins: int) -> Floats:
        """Return each quarter of the window, with every row at every pitch within reach of `pitch_bins`."""
        if pitch_bins not in self._transposed:
            first = pitch_bins - PITCH_REACH_BINS
            padded = np.ascontiguousarray(window(self._rows.T, first, first + N_BINS + _N_PITCHES - 1).T)
            self._transposed[pitch_bins] = _runs(padded, _N_PITCHES, 1, N_BINS).reshape(4, -1, N_BINS)
        return self._transposed[pitch_bins]

    def _best_line(self, candidate: Candidate, sketch: Sketch, reach_steps: int) -> Seed:
        n_rows = 4 * self._quarter_rows
        middle_bins = min(max(candidate.pitch_bins, -_MAX_MIDDLE_BINS), _MAX_MIDDLE_BINS)
        limit = round(MAX_TEMPO_OCTAVES / TEMPO_STEP_OCTAVES) - reach_steps
        middle_step = min(max(round(np.log2(candidate.tempo) / TEMPO_STEP_OCTAVES), -limit), limit)
        tempos = np.exp2((middle_step + np.arange(-reach_steps, reach_steps + 1)) * TEMPO_STEP_OCTAVES)
        pivot = round((candidate.query_frame - self._start) / ROW_FRAMES)
        pivot_row = round(candidate.reference_frame / ROW_FRAMES)
        # For each query row and tempo, the reference row under the first offset.
        lines = np.rint(np.outer(np.arange(n_rows) - pivot, tempos)).astype(int) + pivot_row - _OFFSET_REACH_ROWS
        first_row = int(lines.min())
        reference = sketch.rows(first_row, int(lines.max()) + _N_OFFSETS)

        quarters = [
            _line_sums(transposed, reference, own - first_row)
            for transposed, own in zip(
                self._at_pitches_around(middle_bins), lines.reshape(4, -1, len(tempos)), strict=True
            )
        ]
        sums = self._part_sums @ np.stack(quarters)
        sums = sums.reshape(len(_PARTS), len(tempos), _N_OFFSETS, _N_PITCHES)

        part, tempo, offset, pitch = map(int, np.unravel_index(sums.argmax(), sums.shape))
        lines_of_part = sums[part]
        at_far_pitches = lines_of_part.reshape(-1, _N_PITCHES).compress(
            np.abs(np.arange(_N_PITCHES) - pitch) > 2, axis=1
        )
        far_offsets = np.abs(np.arange(_N_OFFSETS) - offset) > 2
        start, stop = (self._start + quarter * self._quarter_rows * ROW_FRAMES for quarter in _PARTS[part])
        return Seed(
            candidate=candidate,
            query_frame=self._start + pivot * ROW_FRAMES,
            reference_frame=(pivot_row + offset - _OFFSET_REACH_ROWS) * ROW_FRAMES,
            tempo=float(tempos[tempo]),
            pitch_bins=middle_bins + pitch - PITCH_REACH_BINS,
            start_frame=start,
            stop_frame=stop,
            z_score=float(lines_of_part[tempo, offset, pitch]),
            spread=float(at_far_pitches.std()),
            other_pitch=float(at_far_pitches.max()),
            other_time=float(lines_of_part[tempo, far_offsets, pitch].max()),
        )


def _line_sums(transposed: Floats, reference: Floats, lines: NDArray[np.int64]) -> Floats:
    """Sum some query rows along the lines of every tempo, offset and pitch, using only the reference rows in reach."""
    n_rows, first, last = len(lines), int(lines.min()), int(lines.max())
    products = (reference[first : last + _N_OFFSETS] @ transposed.T).reshape(-1, n_rows, _N_PITCHES)
    by_row = np.ascontiguousarray(products.swapaxes(0, 1)).reshape(n_rows, -1)
    # A line's offsets and pitches lie side by side, so each row of each tempo is one block to copy.
    blocks = _runs(by_row, last - first + 1, _N_PITCHES, _N_OFFSETS * _N_PITCHES)
    sums: Floats = np.ones(n_rows, np.float32) @ blocks[np.arange(n_rows)[:, None], lines - first].reshape(n_rows, -1)
    return sums


def _runs(rows: Floats, count: int, step: int, length: int) -> Floats:
    """View each row as `count` overlapping runs of `length`, `step` apart."""
    strides = (rows.strides[0], step * rows.itemsize, rows.itemsize)
    return np.ndarray((len(rows), count, length), np.float32, rows.data, 0, strides)
