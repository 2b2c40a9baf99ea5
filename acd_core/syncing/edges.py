"""Finds where each trail's piece starts and ends, to within a few frames."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from acd_core.audio import Doubles, Floats
from acd_core.syncing.probes import FRAME_S, REACH_S
from acd_core.syncing.trail import STEP_S, Trail

# A piece goes on through this much that has no evidence either way, if it then meets the next piece or the end of a
# recording. It is set by hand, to cross a pause in speech.
_MAX_UNEXPLAINED_S = 3.0
# An edge lies where the agreement falls to this share of what it is around the last anchor. It is set by hand.
_EDGE_SHARE = 0.4


def spans_of(trails: Sequence[Trail]) -> list[tuple[float, float]]:
    """Return the stretch of A that each trail explains. They do not overlap."""
    starts_s = [_own_edge(trail, trail.start_s, -1) for trail in trails]
    ends_s = [_own_edge(trail, trail.end_s, 1) for trail in trails]
    for number, (before, after) in enumerate(pairwise(trails)):
        gap_s = starts_s[number + 1] - ends_s[number]
        # If B's time goes back, A has something that B lacks, unless A goes on from an earlier scene.
        jump_s = after.line.in_b(after.start_s) - before.line.in_b(after.start_s)
        is_in_order = before.b_span[0] < after.b_span[0] and before.b_span[1] < after.b_span[1]
        added_s = -jump_s / before.line.tempo if jump_s < 0 and is_in_order else 0
        if gap_s - added_s < _MAX_UNEXPLAINED_S or abs(jump_s) < REACH_S:
            ends_s[number] = _handover(before, after, added_s)
            starts_s[number + 1] = ends_s[number] + added_s
    spans = []
    for trail, start_s, end_s in zip(trails, starts_s, ends_s, strict=True):
        first_s = max(0, trail.line.in_a(0))
        last_s = min(trail.prober.a.duration_s, trail.line.in_a(trail.prober.b.duration_s))
        start_s -= _MAX_UNEXPLAINED_S * (trail is trails[0] and start_s - first_s < _MAX_UNEXPLAINED_S)
        end_s += _MAX_UNEXPLAINED_S * (trail is trails[-1] and last_s - end_s < _MAX_UNEXPLAINED_S)
        spans.append((max(start_s, first_s), min(end_s, last_s)))
    return spans


def _own_edge(trail: Trail, anchor_s: float, direction: int) -> float:
    """Return where the agreement stops, beyond the trail's first or last anchor."""
    n_inside = round(trail.prober.length_s / FRAME_S)
    n_outside = n_inside + round(STEP_S / FRAME_S)
    start_s = anchor_s - (n_inside if direction > 0 else n_outside) * FRAME_S
    outwards = trail.prober.agreements(start_s, n_inside + n_outside, trail.line)[::direction]
    n_frames = int(_totals(outwards - _EDGE_SHARE * outwards[:n_inside].mean()).argmax())
    return anchor_s + direction * (n_frames - n_inside) * FRAME_S


def _handover(before: Trail, after: Trail, added_s: float) -> float:
    """Return the moment up to which one line fits best, if the other takes over `added_s` later."""
    margin_s = before.prober.length_s + STEP_S
    first_s, last_s = sorted([before.end_s, after.start_s - added_s])
    first_s, last_s = max(first_s - margin_s, before.start_s), min(last_s + margin_s, after.end_s - added_s)
    n_frames = max(1, round((last_s - first_s) / FRAME_S))
    old = before.prober.agreements(first_s, n_frames, before.line)
    new = after.prober.agreements(first_s + added_s, n_frames, after.line)
    return first_s + int(_totals(old - new).argmax()) * FRAME_S


def _totals(values: Floats) -> Doubles:
    return np.append(0.0, np.cumsum(values))
