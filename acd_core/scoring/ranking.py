"""Metrics for methods that rank whole clips: by likeness to a query, or by how synthetic they sound."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from acd_core.audio import Doubles, Floats
from acd_core.scoring.metrics import area


def retrieval(distances: Iterable[Floats], labels: Sequence[str], recordings: Sequence[str]) -> dict[str, float]:
    """Let each clip search the others, leaving out its own recording's. One without a match to find asks nothing.

    Where distances tie, the wrong clips come first.
    """
    (classes, takes), rows = (np.unique(each, return_inverse=True)[1] for each in (labels, recordings)), []
    for apart, label, take in zip(distances, classes, takes, strict=True):
        right = classes[takes != take] == label
        found = right[np.lexsort((right, apart[takes != take]))].cumsum()
        if right.any():
            precisions = found / np.arange(1, len(found) + 1)
            rows.append((area(found / found[-1], precisions), precisions[0], found[:25][-1] / 25))
    return dict(zip(("map", "precision_at_1", "precision_at_25"), np.mean(rows, axis=0).tolist(), strict=True))


def equal_error_rate(scores: Doubles, positive: NDArray[np.bool_]) -> float:
    """Return the share of each class that is wrong at the threshold where the two shares are equal."""
    levels, steps = np.unique(scores, return_inverse=True)
    missed, passed = (
        np.bincount(steps[side] + 1, minlength=len(levels) + 1).cumsum() / side.sum() for side in (positive, ~positive)
    )
    return float(np.interp(1, missed + passed, missed))
