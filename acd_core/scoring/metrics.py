"""Computes the metrics and their 95% bootstrap intervals. Matches with the same score are counted together.

Micro-AP is the average precision over all pairs of a query and a reference. Segment AP is the same over seconds of
audio. NDCR is TRECVID's normalised detection cost rate: the share of copies missed, plus a cost for false alarms.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from acd_core.scoring.counts import CLAIMED, HITS, PAIRS, RIGHT, TRUE, MatchCounts
from acd_core.scoring.inputs import Doubles

# TRECVID's balanced profile gives this weight to false alarms per hour of queries and per hour of references.
FALSE_ALARM_COST = 200
# The bootstrap resamples at most _MAX_BLOCKS blocks of queries, at about _MAX_STEPS thresholds at most. These three
# numbers were set by hand to bound its cost. Larger numbers give steadier intervals, more slowly.
N_RESAMPLES = 500
_MAX_BLOCKS = 400
_MAX_STEPS = 400


@dataclass(frozen=True)
class Settings:
    # Recall is reported at each of these precisions.
    precisions: Sequence[float]
    # The actual NDCR is the cost at this threshold, which is the system's own.
    threshold: float
    # This is NaN if the length of the references is not known.
    reference_hours: float
    seed: int = 0


@dataclass(frozen=True)
class Figures:
    # A value is None if the inputs do not define that metric.
    values: dict[str, float | None]
    intervals: dict[str, tuple[float, float]]
    # The precision-recall curve has a point at each threshold from the first copy found onwards.
    recalls: Doubles
    precisions: Doubles


def measure(matches: MatchCounts, chosen: NDArray[np.bool_], query_hours: Doubles, settings: Settings) -> Figures:
    """Score the queries for which `chosen` is true. `query_hours` gives the length of every query."""
    rows = np.flatnonzero(chosen[matches.queries])
    queries, scores, counts = matches.queries[rows], matches.scores[rows], matches.counts[rows]
    query_totals = np.column_stack([matches.true_totals, query_hours])
    # A metric improves only at the score of a match that finds something true, so no other threshold need be tried.
    finds = scores[(counts[:, TRUE] > 0) | (counts[:, RIGHT.start] > 0) | (counts[:, RIGHT.start + 1] > 0)]

    def sweep(levels: Doubles, blocks: NDArray[np.int64], weights: Doubles) -> tuple[Doubles, dict[str, Doubles]]:
        """Lower the threshold through `levels`, and return the running counts and the metrics of each resample.

        `blocks` gives each query's block, and each row of `weights` says how often one resample draws each block.
        """
        levels = np.unique([*levels, settings.threshold])[::-1]
        n_steps, n_blocks = len(levels) + 1, weights.shape[1]
        cells = blocks[queries] * n_steps + np.searchsorted(-levels, -scores)
        sums = [np.bincount(cells, column, n_blocks * n_steps).reshape(n_blocks, n_steps) for column in counts.T]
        running = (weights @ np.array(sums))[..., :-1].cumsum(axis=2)
        totals = np.array(
            [weights @ np.bincount(blocks[chosen], column, n_blocks) for column in query_totals[chosen].T]
        )
        own_step = int(np.searchsorted(-levels, -settings.threshold))
        return running, _metrics(running, totals[..., None], own_step, matches.has_spans, settings)

    running, exact = sweep(finds, np.zeros(len(chosen), np.int64), np.ones((1, 1)))
    rng = np.random.default_rng(settings.seed)
    blocks = np.zeros(len(chosen), np.int64)
    blocks[chosen] = rng.permutation(np.count_nonzero(chosen)) % _MAX_BLOCKS
    n_blocks = blocks.max() + 1
    weights = np.vstack([np.ones(n_blocks), rng.multinomial(n_blocks, np.full(n_blocks, 1 / n_blocks), N_RESAMPLES)])
    _, resampled = sweep(finds[::-1][:: len(finds) // _MAX_STEPS + 1], blocks, weights)

    values = {name: float(value[0]) if np.isfinite(value[0]) else None for name, value in exact.items()}
    intervals = {}
    for name, value in values.items():
        draws = resampled[name][1:]
        draws = draws[np.isfinite(draws)]
        if value is not None and len(draws):
            # Row 0 is the data as they are, so its distance from the exact value is the error of the coarser steps.
            low, high = np.percentile(draws, [2.5, 97.5]) + value - resampled[name][0]
            # Only the actual NDCR can exceed 1.
            intervals[name] = (max(float(low), 0.0), float(high) if name == "actual_ndcr" else min(float(high), 1.0))
    found, claimed = running[TRUE, 0], running[PAIRS, 0]
    n_true = max(query_totals[chosen, 0].sum(), 1)
    return Figures(values, intervals, found[found > 0] / n_true, found[found > 0] / claimed[found > 0])


def _metrics(
    running: Doubles, totals: Doubles, own_step: int, has_spans: bool, settings: Settings
) -> dict[str, Doubles]:
    """Return each metric for each resample, or NaN where it is not defined.

    `running` is shaped (N_COLUMNS, n_resamples, n_steps), and `own_step` is the step of the system's own threshold.
    """
    n_true, true_query_s, true_reference_s, query_hours = totals
    with np.errstate(divide="ignore", invalid="ignore"):
        recall = running[TRUE] / n_true
        precision = running[TRUE] / np.maximum(running[PAIRS], 1)
        # Seconds are the geometric mean of the query's side and the reference's side.
        right_s = np.sqrt(running[RIGHT].prod(axis=0))
        segment_precision = right_s / np.maximum(np.sqrt(running[CLAIMED].prod(axis=0)), 1e-12)
        segment_ap = average_precision(right_s / np.sqrt(true_query_s * true_reference_s), segment_precision)
        false_rate = (running[PAIRS] - running[HITS]) / (query_hours * settings.reference_hours)
        ndcr = 1 - running[HITS] / n_true + FALSE_ALARM_COST * false_rate
    return {
        "micro_ap": average_precision(recall, precision),
        **{f"recall_at_p{100 * least:g}": (recall * (precision >= least)).max(axis=1) for least in settings.precisions},
        "segment_ap": segment_ap if has_spans else segment_ap * np.nan,
        # A threshold so high that nothing is reported costs 1, so the minimum is never more than that.
        "min_ndcr": np.minimum(ndcr.min(axis=1), 1),
        "actual_ndcr": ndcr[:, own_step],
    }


def average_precision(recall: Doubles, precision: Doubles) -> Doubles:
    """Return the area under a precision-recall curve, whose points lie along the last axis."""
    average: Doubles = (np.diff(recall, prepend=0) * precision).sum(axis=-1)
    return average
