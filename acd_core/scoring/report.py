"""Scores all of the queries together, and then the queries of each difficulty and of each edit."""

from __future__ import annotations

import gc
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acd_core.decoding.sources import PathLike
from acd_core.errors import InputError, UsageError
from acd_core.pairs import Pair
from acd_core.records import DEFAULT_THRESHOLD
from acd_core.scoring.counts import MatchCounts, count_matches
from acd_core.scoring.inputs import numbered_rows, read_truth
from acd_core.scoring.metrics import Figures, Settings, measure

# A column with more distinct names than this is taken to hold free text, and is refused. The limit was set by hand.
MAX_SLICES = 200


@dataclass(frozen=True)
class Slice:
    """The figures for a subset of the queries."""

    n_queries: int
    n_copies: int
    figures: Figures

    def record(self) -> dict[str, Any]:
        counts = {"n_queries": self.n_queries, "n_copies": self.n_copies}
        return {**self.figures.values, "intervals": self.figures.intervals, **counts}


@dataclass(frozen=True)
class Report:
    overall: Slice
    by_difficulty: dict[str, Slice]
    by_edit: dict[str, Slice]
    # In these query sets of a dataset nothing was found, perhaps because they were never searched for.
    unanswered_sets: list[str]

    def record(self) -> dict[str, Any]:
        return self.overall.record() | {
            "by_difficulty": {name: part.record() for name, part in self.by_difficulty.items()},
            "by_edit": {name: part.record() for name, part in self.by_edit.items()},
            "unanswered_sets": self.unanswered_sets,
        }


@contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """Pause Python's cycle collector, which would walk the millions of rows again and again, and find nothing."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_without_garbage_collection()
def score(
    truth_path: PathLike,
    matches_path: PathLike,
    *,
    precisions: Sequence[float] = (0.9, 0.99),
    threshold: float = DEFAULT_THRESHOLD,
    query_hours: float | None = None,
    reference_hours: float | None = None,
    judged_only: bool = False,
    seed: int = 0,
) -> Report:
    """Score a table of matches against a dataset's folder or a table of true pairs.

    Recall is reported at each of `precisions`, and the actual NDCR at `threshold`. NDCR also needs the total hours of
    the queries and of the references, which a dataset knows itself. With `judged_only`, matches that the truth says
    nothing about are left out. `seed` fixes the bootstrap intervals.
    """
    if not all(0 < precision <= 1 for precision in precisions):
        raise UsageError("a precision is above 0 and at most 1")
    if not all(hours is None or hours > 0 for hours in (query_hours, reference_hours)):
        raise UsageError("hours must be above 0")
    truth = read_truth(Path(truth_path))
    pairs, listed, matches = numbered_rows(truth, Path(matches_path), judged_only=judged_only)
    n_queries = int(listed.queries.max()) + 1
    is_copy = np.array([pair.is_copy for pair in pairs])
    if not is_copy.any():
        raise InputError(f"{truth_path} lists no copies, so there is nothing to find")
    all_counts = count_matches(listed[is_copy], matches, n_queries)

    by_set = np.split(listed.queries, np.cumsum([len(each) for each in truth.sets.values()])[:-1])
    unanswered = [name for name, own in zip(truth.sets, by_set, strict=True) if not np.isin(own, matches.queries).any()]
    hours = np.zeros(n_queries)
    hours[listed.queries] = query_hours / n_queries if query_hours else [pair.query_duration_s / 3600 for pair in pairs]
    settings = Settings(precisions, threshold, reference_hours or truth.reference_hours or np.nan, seed)

    def scored(chosen: NDArray[np.bool_], counts: MatchCounts) -> Slice:
        n_copies = int(counts.true_totals[chosen, 0].sum())
        return Slice(int(chosen.sum()), n_copies, measure(counts, chosen, hours, settings))

    def slices(tags_of: Callable[[Pair], Iterable[str]]) -> dict[str, Slice]:
        tagged = defaultdict(list)
        for row, pair in enumerate(pairs):
            for tag in filter(None, tags_of(pair)):
                tagged[tag].append(row)
        if len(tagged) > MAX_SLICES:
            raise InputError(f"{truth_path} names over {MAX_SLICES} edits or difficulties: write each as name=amount")
        # A distractor that has no tag of its own belongs to every slice.
        shared = all_counts.true_totals[:, 0] == 0
        shared[listed.queries[list(chain(*tagged.values()))]] = False
        return {tag: slice_of(rows, shared.copy()) for tag, rows in sorted(tagged.items()) if is_copy[rows].any()}

    def slice_of(rows: list[int], chosen: NDArray[np.bool_]) -> Slice:
        chosen[listed.queries[rows]] = True
        # A query may also hold copies with other tags. In this slice they count as neither missed nor false.
        other_keys = np.setdiff1d(listed.keys[is_copy & chosen[listed.queries]], listed.keys[rows])
        if not len(other_keys):
            return scored(chosen, all_counts)
        own_copies, own_matches = (each[~np.isin(each.keys, other_keys)] for each in (listed[is_copy], matches))
        return scored(chosen, count_matches(own_copies, own_matches, n_queries))

    by_difficulty = slices(lambda pair: [pair.difficulty])
    by_edit = slices(lambda pair: pair.edit_names)
    return Report(scored(np.ones(n_queries, bool), all_counts), by_difficulty, by_edit, list(filter(None, unanswered)))
