"""Metrics for methods that rank whole clips, either by similarity to a query or by how synthetic they sound."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from acd_core.audio import Doubles, Floats
from acd_core.scoring.metrics import average_precision


def retrieval(distances: Iterable[Floats], labels: Sequence[str], recordings: Sequence[str]) -> dict[str, float]:
    """Return the mean average precision, and the precision at ranks 1 and 25, when each clip searches all the others.

    `distances` has a row for each clip. A result is right if it has the query's label. Clips of the query's own
    recording are left out, and a clip with no right result to find is not used as a query. Where distances tie, the
    wrong clips are ranked first.
    """
    classes = np.unique(labels, return_inverse=True)[1]
    sources = np.unique(recordings, return_inverse=True)[1]
    rows = []
    for row, label, source in zip(distances, classes, sources, strict=True):
        others = sources != source
        right = classes[others] == label
        n_found = right[np.lexsort((right, row[others]))].cumsum()
        if right.any():
            precisions = n_found / np.arange(1, len(n_found) + 1)
            rows.append((average_precision(n_found / n_found[-1], precisions), precisions[0], n_found[:25][-1] / 25))
    return dict(zip(("map", "precision_at_1", "precision_at_25"), np.mean(rows, axis=0).tolist(), strict=True))


def equal_error_rate(scores: Doubles, positive: NDArray[np.bool_]) -> float:
    """Return the error rate at the threshold where misses and false alarms are equally likely.

    `positive` marks the examples that should score high.
    """
    levels, steps = np.unique(scores, return_inverse=True)

    def share_under_each_threshold(members: NDArray[np.bool_]) -> Doubles:
        shares: Doubles = np.bincount(steps[members] + 1, minlength=len(levels) + 1).cumsum() / members.sum()
        return shares

    missed = share_under_each_threshold(positive)
    rightly_rejected = share_under_each_threshold(~positive)
    # The false alarm rate is 1 - rightly_rejected, so the two error rates are equal where this sum reaches 1.
    return float(np.interp(1, missed + rightly_rejected, missed))
