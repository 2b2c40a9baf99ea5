"""Makes one alignment of a copy of a loop.

In music that is one passage over and over, the search may start on any repeat. Its line then runs off the end of the
reference while the copy goes on, and a second line takes over from an earlier repeat. The reference's sketch shows
whether one line would have served for both.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from acd_core.audio import Doubles, Integers
from acd_core.engine import MAX_SLIP_S, Alignment
from acd_core.neural.frontend import N_BINS
from acd_core.neural.resolve import JOINED_SCORE, LOOP_GAP_S
from acd_core.neural.sketch import ROW_S, Sketch, window

# The values in this file were set by hand.
# Two repeats of a loop share this much of their bits beyond chance, even if their rows fall between each other.
_MIN_AGREEMENT = 0.5
# This many rows are compared at every place in the reference, and the best place is then compared in full.
_N_SAMPLED_ROWS = 48
# An alignment's ends are inexact, so the one line may reach this many rows beyond those of the reference.
_OVERHANG_ROWS = 8


def with_loops_joined(alignments: Iterable[Alignment], sketch: Sketch) -> list[Alignment]:
    """Join what one line can explain. The alignments are with one reference, and the likely ones are in order."""
    joined: list[Alignment] = []
    for alignment in alignments:
        if joined and _goes_back(joined[-1], alignment) and (whole := _on_one_line(joined[-1], alignment, sketch)):
            joined[-1] = whole
        else:
            joined.append(alignment)
    return joined


def _goes_back(first: Alignment, second: Alignment) -> bool:
    """Say whether `second` follows `first` at once and at its tempo, but from an earlier place in the reference."""
    return (
        min(first.score, second.score) >= JOINED_SCORE
        and abs(second.query_start_s - first.query_end_s) < LOOP_GAP_S
        and second.reference_start_s < first.reference_end_s - LOOP_GAP_S
        and abs(second.tempo - first.tempo) * second.query_duration_s < MAX_SLIP_S
    )


def _on_one_line(first: Alignment, second: Alignment, sketch: Sketch) -> Alignment | None:
    """Return one alignment for both, if the reference has a stretch that sounds like the two joined together."""
    first_s = (second.query_start_s - first.query_start_s) * first.tempo
    length_s = first_s + second.reference_duration_s
    padded = window(sketch.packed, -_OVERHANG_ROWS, len(sketch) + _OVERHANG_ROWS).view(np.uint64)
    times_s = np.arange(0, length_s, ROW_S)
    if len(times_s) > len(padded) or min(first_s, second.reference_duration_s) < 2 * ROW_S:
        return None
    is_second = times_s >= first_s
    heard_s = times_s + np.where(is_second, second.reference_start_s - first_s, first.reference_start_s)
    heard = padded[(np.rint(heard_s / ROW_S).astype(int) + _OVERHANG_ROWS).clip(0, len(padded) - 1)]

    def agreement(rows: Integers, starts: Integers) -> Doubles:
        n_differing = np.bitwise_count(padded[starts[:, None] + rows] ^ heard[rows]).sum(axis=2)
        agreements: Doubles = 1 - 2 / N_BINS * n_differing.mean(axis=1)
        return agreements

    starts = np.arange(len(padded) - len(times_s) + 1)
    best = starts[[agreement(np.linspace(0, len(times_s) - 1, _N_SAMPLED_ROWS, dtype=int), starts).argmax()]]
    if any(agreement(np.flatnonzero(part), best) < _MIN_AGREEMENT for part in (is_second, ~is_second)):
        return None
    start_s = float(best[0] - _OVERHANG_ROWS) * ROW_S
    return replace(
        first.joined(second), reference_start_s=start_s, reference_end_s=start_s + length_s, tempo=first.tempo
    )
