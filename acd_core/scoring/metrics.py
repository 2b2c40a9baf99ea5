"""The metrics, and their bootstrap intervals. Matches with the same score count together."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from acd_core.scoring.gains import CLAIMED, HITS, PAIRS, RIGHT, TRUE, Gains
from acd_core.scoring.inputs import Doubles

# TRECVID's balanced profile.
FALSE_ALARM_COST = 200
N_RESAMPLES = 500
# Resampling works on at most so many blocks of queries and steps of the threshold, so that its cost is bounded.
_MAX_BLOCKS = _MAX_STEPS = 400


@dataclass(frozen=True)
class Settings:
    precisions: Sequence[float]
    # The system's own threshold, for the actual NDCR.
    threshold: float
    # NaN if it is not known.
    reference_hours: float
    seed: int = 0


@dataclass(frozen=True)
class Figures:
    # None for a metric that these inputs do not define.
    values: dict[str, float | None]
    intervals: dict[str, tuple[float, float]]
    # Precision against recall, at each score that finds a copy.
    recalls: Doubles
    precisions: Doubles


def measure(gains: Gains, chosen: NDArray[np.bool_], query_hours: Doubles, settings: Settings) -> Figures:
    """Score the queries that `chosen` flags."""
    rows = np.flatnonzero(chosen[gains.queries])
    queries, scores, counts = gains.queries[rows], gains.scores[rows], gains.counts[rows]
    wanted = np.column_stack([gains.wanted, query_hours])
    # Each metric changes for the better only at a score that finds something, so the others need no step.
    finds = scores[(counts[:, TRUE] > 0) | (counts[:, RIGHT.start] > 0) | (counts[:, RIGHT.start + 1] > 0)]

    def sweep(levels: Doubles, blocks: NDArray[np.int64], weights: Doubles) -> tuple[Doubles, dict[str, Doubles]]:
        """Return the running counts and the metrics, for each row of `weights` on the blocks of queries."""
        levels = np.unique([*levels, settings.threshold])[::-1]
        n_steps, n_blocks = len(levels) + 1, weights.shape[1]
        cells = blocks[queries] * n_steps + np.searchsorted(-levels, -scores)
        sums = [np.bincount(cells, column, n_blocks * n_steps).reshape(n_blocks, n_steps) for column in counts.T]
        running = (weights @ np.array(sums))[..., :-1].cumsum(axis=2)
        totals = np.array([weights @ np.bincount(blocks[chosen], column, n_blocks) for column in wanted[chosen].T])
        own_step = int(np.searchsorted(-levels, -settings.threshold))
        return running, _metrics(running, totals[..., None], own_step, gains.has_spans, settings)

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
        if value is not None and len(draws := resampled[name][1:][np.isfinite(resampled[name][1:])]):
            # The first row is the data as they are, which shows what the coarser steps cost.
            low, high = np.percentile(draws, [2.5, 97.5]) + value - resampled[name][0]
            intervals[name] = (max(float(low), 0.0), float(high) if name == "actual_ndcr" else min(float(high), 1.0))
    found, claimed = running[TRUE, 0], running[PAIRS, 0]
    n_true = max(wanted[chosen, 0].sum(), 1)
    return Figures(values, intervals, found[found > 0] / n_true, found[found > 0] / claimed[found > 0])


def _metrics(
    running: Doubles, totals: Doubles, own_step: int, has_spans: bool, settings: Settings
) -> dict[str, Doubles]:
    """`running` is shaped (n_columns, n_draws, n_steps). A metric is NaN where it is not defined."""
    n_true, true_query_s, true_reference_s, query_hours = totals
    with np.errstate(divide="ignore", invalid="ignore"):
        recall, precision = running[TRUE] / n_true, running[TRUE] / np.maximum(running[PAIRS], 1)
        right_s = np.sqrt(running[RIGHT].prod(axis=0))
        segment_precision = right_s / np.maximum(np.sqrt(running[CLAIMED].prod(axis=0)), 1e-12)
        segment_ap = area(right_s / np.sqrt(true_query_s * true_reference_s), segment_precision)
        false_rate = (running[PAIRS] - running[HITS]) / (query_hours * settings.reference_hours)
        ndcr = 1 - running[HITS] / n_true + FALSE_ALARM_COST * false_rate
    return {
        "micro_ap": area(recall, precision),
        **{f"recall_at_p{100 * least:g}": (recall * (precision >= least)).max(axis=1) for least in settings.precisions},
        "segment_ap": segment_ap if has_spans else segment_ap * np.nan,
        # Reporting nothing at all costs 1.
        "min_ndcr": np.minimum(ndcr.min(axis=1), 1),
        "actual_ndcr": ndcr[:, own_step],
    }


def area(recall: Doubles, precision: Doubles) -> Doubles:
    """Return the average precision along the last axis."""
    average: Doubles = (np.diff(recall, prepend=0) * precision).sum(axis=-1)
    return average
