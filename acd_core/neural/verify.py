"""Checks a candidate against the reference's sketch, over every pitch and the nearby tempos and offsets."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from acd_core.audio import Floats
from acd_core.neural.frontend import N_BINS
from acd_core.neural.retrieve import Candidate
from acd_core.neural.sketch import ROW_FRAMES, Sketch

MAX_PITCH_BINS = 11
MAX_TEMPO_OCTAVES = 0.56
_N_PITCHES = 2 * MAX_PITCH_BINS + 1
TEMPO_STEP_OCTAVES = 0.028
_TEMPO_REACH_STEPS = 10
_OFFSET_REACH_ROWS = 6
_N_OFFSETS = 2 * _OFFSET_REACH_ROWS + 1
# A copy may fill only part of the window, so halves are tried beside the whole: runs of its four quarters.
_PARTS = ((0, 4), (0, 2), (1, 3), (2, 4))
_PART_SUMS = np.array([[first <= quarter < last for quarter in range(4)] for first, last in _PARTS], np.float32)


@dataclass(frozen=True)
class Seed:
    """The best line near a candidate, and how far it stands out."""

    candidate: Candidate
    query_frame: float
    reference_frame: float
    tempo: float
    pitch_bins: int
    # The query frames that the line was best over.
    start_frame: int
    stop_frame: int
    # The line's sum in units of what independent cells would give by chance.
    strength: float
    # The spread of all the lines, in those units: high for steady or repetitive sound.
    spread: float
    # The strength of the best line at a clearly different pitch, and at a clearly different time.
    other_pitch: float
    other_time: float
    # The descriptors' mean cosine along the line.
    similarity: float = 0.0
    # The strength of the chunk's other seeds: high where much of the library sounds like the query.
    crowd: float = 0.0
    # Whether those were picked from many places.
    screened: bool = False

    def reference_frame_at(self, query_frame: float) -> float:
        return self.reference_frame + (query_frame - self.query_frame) * self.tempo


class Verifier:
    """Holds a window of the query's template, which begins at query frame `start`."""

    def __init__(self, template: Floats, start: int) -> None:
        self._start = start
        self._quarter_rows = -(-len(template) // (4 * ROW_FRAMES))
        self._rows = np.zeros((4 * self._quarter_rows, N_BINS), np.float32)
        rows = template[::ROW_FRAMES]
        self._rows[: len(rows)] = rows
        energies = _PART_SUMS @ np.square(self._rows).reshape(4, -1).sum(axis=1)
        self._part_sums = _PART_SUMS / np.sqrt(energies + 0.05 * energies[0] + 1e-6)[:, None]

    def verify(self, candidate: Candidate, sketch: Sketch) -> Seed:
        n_rows, reach = len(self._rows), _TEMPO_REACH_STEPS
        limit = round(MAX_TEMPO_OCTAVES / TEMPO_STEP_OCTAVES) - reach
        middle_step = min(max(round(np.log2(candidate.tempo) / TEMPO_STEP_OCTAVES), -limit), limit)
        tempos = np.exp2((middle_step + np.arange(-reach, reach + 1)) * TEMPO_STEP_OCTAVES)
        pivot = round((candidate.query_frame - self._start) / ROW_FRAMES)
        pivot_row = round(candidate.reference_frame / ROW_FRAMES)
        # For each query row and tempo, the reference row under the first offset.
        lines = np.rint(np.outer(np.arange(n_rows) - pivot, tempos)).astype(int) + pivot_row - _OFFSET_REACH_ROWS
        first_row = int(lines.min())
        reference = sketch.rows(first_row, int(lines.max()) + _N_OFFSETS)

        padded = np.zeros((len(reference), N_BINS + 2 * MAX_PITCH_BINS), np.float32)
        padded[:, MAX_PITCH_BINS:-MAX_PITCH_BINS] = reference
        transposed = _runs(padded, _N_PITCHES, 1, N_BINS).reshape(-1, N_BINS)
        products = self._rows @ transposed.T
        # A line's offsets and pitches lie side by side, so each row of each tempo is one block to copy.
        blocks = _runs(products, len(reference) - _N_OFFSETS + 1, _N_PITCHES, _N_OFFSETS * _N_PITCHES)
        on_lines = blocks[np.arange(n_rows)[:, None], lines - first_row].reshape(n_rows, -1)
        sums = np.repeat(self._part_sums, self._quarter_rows, axis=1) @ on_lines
        sums = sums.reshape(len(_PARTS), len(tempos), _N_OFFSETS, _N_PITCHES)

        part, tempo, offset, pitch = map(int, np.unravel_index(sums.argmax(), sums.shape))
        lines_of_part = sums[part]
        far_pitches = np.abs(np.arange(_N_PITCHES) - pitch) > 2
        far_offsets = np.abs(np.arange(_N_OFFSETS) - offset) > 2
        start, stop = (self._start + quarter * self._quarter_rows * ROW_FRAMES for quarter in _PARTS[part])
        return Seed(
            candidate=candidate,
            query_frame=self._start + pivot * ROW_FRAMES,
            reference_frame=(pivot_row + offset - _OFFSET_REACH_ROWS) * ROW_FRAMES,
            tempo=float(tempos[tempo]),
            pitch_bins=MAX_PITCH_BINS - pitch,
            start_frame=start,
            stop_frame=stop,
            strength=float(lines_of_part[tempo, offset, pitch]),
            spread=float(lines_of_part[:, :, far_pitches].std()),
            other_pitch=float(lines_of_part[:, :, far_pitches].max()),
            other_time=float(lines_of_part[tempo, far_offsets, pitch].max()),
        )


def _runs(rows: Floats, count: int, step: int, length: int) -> Floats:
    """View each row as `count` overlapping runs of `length`, `step` apart."""
    strides = (rows.strides[0], step * rows.itemsize, rows.itemsize)
    return np.ndarray((len(rows), count, length), np.float32, rows.data, 0, strides)
