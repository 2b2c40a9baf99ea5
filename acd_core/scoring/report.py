"""Scores all of the queries, then those of each difficulty and each edit."""

from __future__ import annotations

import gc
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from acd_core.errors import InputError, UsageError
from acd_core.pairs import Pair
from acd_core.records import DEFAULT_THRESHOLD
from acd_core.scoring.gains import gains
from acd_core.scoring.inputs import number, read_truth
from acd_core.scoring.metrics import Figures, Settings, measure
from acd_core.sources import PathLike

# More than this is free text, not names of edits.
MAX_SLICES = 200


@dataclass(frozen=True)
class Slice:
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
    # A dataset's query sets that the matches never mention, and that were taken not to have been run.
    sets_left_out: list[str]

    def record(self) -> dict[str, Any]:
        return self.overall.record() | {
            "by_difficulty": {name: part.record() for name, part in self.by_difficulty.items()},
            "by_edit": {name: part.record() for name, part in self.by_edit.items()},
            "sets_left_out": self.sets_left_out,
        }


@contextmanager
def _without_collection() -> Iterator[None]:
    """Python's cycle collector would walk the millions of rows over and over, and find nothing."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_without_collection()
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
    if not all(0 < precision <= 1 for precision in precisions):
        raise UsageError("a precision is above 0 and at most 1")
    if not all(hours is None or hours > 0 for hours in (query_hours, reference_hours)):
        raise UsageError("hours must be above 0")
    truth = read_truth(Path(truth_path))
    pairs, listed, matches = number(truth, Path(matches_path), judged_only=judged_only)
    n_queries = int(listed.queries.max()) + 1
    is_copy = np.array([pair.is_copy for pair in pairs])
    if not is_copy.any():
        raise InputError(f"{truth_path} lists no copies, so there is nothing to find")
    found = gains(listed[is_copy], matches, n_queries)

    run, left_out = np.ones(n_queries, bool), []
    by_set = np.split(listed.queries, np.cumsum([len(each) for each in truth.sets.values()])[:-1])
    for name, queries in zip(truth.sets, by_set, strict=True):
        if len(matches.keys) and not np.isin(queries, matches.queries).any():
            run[queries] = False
            left_out.append(name)
    hours = np.zeros(n_queries)
    hours[listed.queries] = [pair.query_duration_s / 3600 for pair in pairs]
    if query_hours:
        hours[:] = query_hours / run.sum()
    settings = Settings(precisions, threshold, reference_hours or truth.reference_hours or np.nan, seed)
    distractors = found.wanted[:, 0] == 0

    def scored(queries: Any) -> Slice:
        chosen = np.zeros(n_queries, bool)
        chosen[queries] = True
        chosen &= run
        return Slice(int(chosen.sum()), int(found.wanted[chosen, 0].sum()), measure(found, chosen, hours, settings))

    def slices(tags_of: Callable[[Pair], Iterable[str]]) -> dict[str, Slice]:
        tagged = defaultdict(list)
        for pair, query in zip(pairs, listed.queries.tolist(), strict=True):
            for tag in filter(None, tags_of(pair)):
                tagged[tag].append(query)
        if len(tagged) > MAX_SLICES:
            raise InputError(
                f"{truth_path} names over {MAX_SLICES} edits or difficulties: write an edit as name=amount"
            )
        # A distractor that says nothing of itself stands in every slice.
        shared = distractors.copy()
        shared[[query for queries in tagged.values() for query in queries]] = False
        return {
            tag: scored([*queries, *np.flatnonzero(shared)])
            for tag, queries in sorted(tagged.items())
            if (run & ~distractors)[queries].any()
        }

    return Report(
        scored(slice(None)), slices(lambda pair: [pair.difficulty]), slices(lambda pair: pair.edit_names), left_out
    )
