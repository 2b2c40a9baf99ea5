"""Tidies the trails with what only all of them together can show."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from acd_core.records import overlap_s
from acd_core.syncing.probes import REACH_S
from acd_core.syncing.trail import ALIKE_SHARE, STEP_S, Trail

# The values in this file were set by hand.
# A briefer trail may be a *stray*: a theme or a jingle that the search has found at another of its places in B.
_MAX_STRAY_S = 30.0
# Such a trail is a stray if its tempo is further than this from the usual one.
_MAX_TEMPO_DIFFERENCE = 0.005
# A trail takes the usual tempo if that is within this many standard errors of its own.
_MAX_STANDARD_ERRORS = 3


def tidied(trails: Sequence[Trail]) -> list[Trail]:
    """Leave out the strays, join the trails that lie on one line, and give short ones the tempo of them all."""
    if not trails:
        return []
    usual_tempo = _usual_tempo(trails)
    kept: list[Trail] = []
    in_step = [
        trail
        for trail in trails
        if not _is_brief(trail) or abs(trail.line.tempo - usual_tempo) <= _MAX_TEMPO_DIFFERENCE
    ]
    for trail in _apart_in_b(in_step):
        del kept[_n_before_detour(kept, trail) :]
        if not (kept and kept[-1].absorb(trail)):
            kept.append(trail)
    for trail in kept:
        if abs(trail.line.tempo - usual_tempo) * math.sqrt(_precision(trail)) < _MAX_STANDARD_ERRORS:
            trail.line = trail.line._replace(tempo=usual_tempo)
    return kept


def _n_before_detour(earlier: Sequence[Trail], trail: Trail) -> int:
    """Return how many of the earlier trails to keep, if the last few only left a line to which `trail` comes back."""
    for number in reversed(range(len(earlier))):
        if abs(earlier[number].line.in_b(trail.start_s) - trail.line.in_b(trail.start_s)) < REACH_S:
            between = earlier[number + 1 :]
            is_detour = all(
                abs(each.line.in_b(each.start_s) - trail.line.in_b(each.start_s)) > 2 * REACH_S for each in between
            )
            return number + 1 if is_detour else len(earlier)
        if not _is_brief(earlier[number]):
            break
    return len(earlier)


def _apart_in_b(trails: Sequence[Trail]) -> list[Trail]:
    """Leave out each trail that lies within a longer one in B, unless it can take over one end of that."""
    return [
        trail for trail in trails if all(_takes_over(trail, other) for other in trails if _lies_within(trail, other))
    ]


def _takes_over(trail: Trail, longer: Trail) -> bool:
    """Cut a longer trail short if one that lies at its end in B fits far better there, and say whether it was."""
    start_s, end_s = map(longer.line.in_a, trail.b_span)
    before_s, after_s = start_s - longer.start_s, longer.end_s - end_s
    is_in_order = (before_s > after_s) == (trail.start_s > longer.start_s)
    is_at_an_end = is_in_order and min(before_s, after_s) < _MAX_STRAY_S / 2 and max(before_s, after_s) > STEP_S
    if not is_at_an_end or longer.fit_between(start_s, end_s) >= ALIKE_SHARE * trail.fit_between(
        trail.start_s, trail.end_s
    ):
        return False
    # The two then overlap like any neighbours, and the exact place where one gives way is found later.
    longer.cut(*((end_s - STEP_S, 1) if before_s > after_s else (start_s + STEP_S, -1)))
    return True


def _lies_within(trail: Trail, other: Trail) -> bool:
    """Say whether a longer trail explains the same stretch of B, as when A has one more chorus."""
    length_s, other_length_s = (end_s - start_s for start_s, end_s in (trail.b_span, other.b_span))
    return length_s < other_length_s and overlap_s(trail.b_span, other.b_span) > length_s / 2


def _is_brief(trail: Trail) -> bool:
    return trail.end_s - trail.start_s < _MAX_STRAY_S


def _precision(trail: Trail) -> float:
    """Return one over the squared standard error of a trail's tempo."""
    return trail.spread / trail.prober.error_s**2


def _usual_tempo(trails: Sequence[Trail]) -> float:
    """Return the mean tempo of the trails that run at about the speed of the longest."""
    longest = max(trails, key=lambda trail: trail.end_s - trail.start_s)
    alike = [trail for trail in trails if abs(trail.line.tempo - longest.line.tempo) <= _MAX_TEMPO_DIFFERENCE]
    return float(np.average([trail.line.tempo for trail in alike], weights=list(map(_precision, alike))))
