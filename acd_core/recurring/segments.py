"""Turns the seeds of a series into segments, each with all of its airings.

The strongest run comes first. One of its two sides becomes the *model*, with which every other airing is compared.
Once a segment is settled its rows are claimed, so airings never overlap, and a tune's own repeats are not reported.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from acd_core.neural.correlator import LAG_ROWS, PART_ROWS, Correlator
from acd_core.recurring.music import MusicFilter
from acd_core.recurring.runs import CLEAR_AGREEMENT, Follower, Rows, Run
from acd_core.recurring.seeds import Seeds
from acd_core.recurring.series import Series
from acd_core.tally import Tally

# A row of the model, and the lag at which it may be heard again.
type _Seed = tuple[int, int]

# The values in this file were set by hand, on the tuning series of benchmarks/repeats.py. A row is 64 ms.
# A run with this agreement and this significance is sure to be a repeat. A segment needs one such run.
_SURE_AGREEMENT, _SURE_SIGNIFICANCE = 0.15, 2.0
# A fainter airing must hold this share of the segment. It must have this agreement, and be this many standard
# deviations above chance, which is measured at so many places, for up to so many rows.
_WHOLE_SHARE, _MIN_AGREEMENT, _MIN_DEVIATIONS = 0.9, 0.08, 7
_N_CHANCE_PLACES, _CHANCE_ROWS = 512, 256
# Edges that are within this many rows of each other are the same.
_SAME_EDGE_ROWS = 5
# A segment is split where two of its airings, or this share of them, clearly start or end.
_MIN_SPLITTING_SHARE = 1 / 3
# Up to this many parts of a segment, of 11 s each, are sought in all the audio. That finds the airings under talk.
_MAX_SCANNED_PARTS, _SCANNED_ROWS = 3, 2 * PART_ROWS
# The best place in each stretch of this many lags is tried if it stands this many standard deviations high.
_STRETCH_LAGS, _MIN_SCAN_HEIGHT = 16, 4.0


@dataclass(frozen=True)
class Segment:
    """The rows of the model, and the runs that lead from those to each of the other airings."""

    model: Rows
    others: list[Run]

    @property
    def spans(self) -> list[Rows]:
        return sorted([self.model, *(each.other_span for each in self.others)])


class SegmentFinder:
    def __init__(self, series: Series, seeds: Seeds, min_rows: int) -> None:
        self._series = series
        self._seeds = seeds
        self._min_rows = min_rows
        self._follower = Follower(series)
        self._music = MusicFilter(series)
        self._correlator = Correlator()
        self._correlator.change_to(series.sketch.packed)
        self._ranked = self._ranked_seeds()

    @property
    def runs(self) -> list[Run]:
        """The runs that are sure, as they are before any segment has split them."""
        return [run for run, _ in self._ranked]

    def segments(self, tally: Tally) -> Iterator[Segment]:
        for _, seeds in tally.track(self._ranked, "Following", len(self._ranked)):
            passed_until = 0
            for row, lag in seeds:
                # A run can hold several segments, such as two adverts that were twice played one after the other.
                if row < passed_until or not self._follower.are_free(row, lag):
                    continue
                run = self._follow(row, lag)
                passed_until = run.stop
                if self._may_start_segment(run):
                    run = self._longest_through(run) if self._music.may_hold(run) else run
                    span = self._span_around(min(max(row, run.start), run.stop - 1), (run.start, run.stop))
                    passed_until = span[1]
                    if segment := self._segment(span):
                        yield segment

    def _ranked_seeds(self) -> list[tuple[Run, list[_Seed]]]:
        """Group the seeds by the run that they lie on, starting with the strongest run."""
        groups: list[tuple[Run, list[_Seed]]] = []
        latest: dict[int, tuple[Run, list[_Seed]]] = {}
        for row, lag in self._seeds.between(0, len(self._series.sketch)):
            if lag > 0 and self._follower.are_free(row, lag):
                nearby = (latest.get(lag + shift) for shift in (0, -1, 1))
                if not (group := next((each for each in nearby if each and row < each[0].stop), None)):
                    groups.append(group := (self._follow(row, lag), []))
                latest[lag] = group
                group[1].append((row, lag))
        # A tune's own repeats are often clearer than its airing under talk, so nearby pairs wait until the last.
        groups.sort(key=lambda group: (self._music.may_hold(group[0]), -group[0].agreements.sum()))
        return [(run, seeds) for run, seeds in groups if self._may_start_segment(run)]

    def _follow(self, row: int, lag: int) -> Run:
        """Follow a seed. Where audio is played over and over, the run is cut short before it reaches its own repeat."""
        run = self._follower.follow(row, lag)
        first = max(0, row - run.start) // abs(lag) * abs(lag) if len(run) > abs(lag) + _SAME_EDGE_ROWS else 0
        return run.part(first, first + abs(lag))

    def _is_sure(self, run: Run) -> bool:
        return (
            len(run) >= self._min_rows and run.agreement >= _SURE_AGREEMENT and run.significance >= _SURE_SIGNIFICANCE
        )

    def _may_start_segment(self, run: Run) -> bool:
        return self._is_sure(run) and not self._music.is_known(run)

    def _longest_through(self, run: Run) -> Run:
        """Return the run from a tune's own repeat to an airing elsewhere, if that is longer. It may have no seed."""
        span = run.start, run.stop
        distant = [each for each in self._airings(span, list(self._scanned(span))) if not self._music.may_hold(each)]
        followed = (self._follow(each.start + len(each) // 2, int(each.lags[len(each) // 2])) for each in distant)
        return max([run, *filter(self._is_sure, followed)], key=len)

    def _segment(self, span: Rows) -> Segment | None:
        """Collect the airings of the model at `span`, and claim their rows if they make a segment."""
        if span[1] - span[0] < self._min_rows:
            return None
        segment = Segment(span, self._airings(span, [*self._seeds.between(*span), *self._scanned(span)]))
        if not any(map(self._is_sure, segment.others)) or self._music.recognises(segment.spans, segment.others):
            return None
        for each in segment.spans:
            self._follower.claim(*each)
        return segment

    def _span_around(self, row: int, span: Rows) -> Rows:
        """Narrow a span to the part that holds `row`, if other airings show that it is several segments in a row."""
        others = self._airings(span, self._seeds.between(*span))
        starts = [each.start for each in others if each.reversed().agreement_before(len(each)) >= CLEAR_AGREEMENT]
        stops = [each.stop for each in others if each.agreement_before(len(each)) >= CLEAR_AGREEMENT]
        edges, (start, stop) = np.array([*starts, *stops]), span
        for edge in edges.tolist():
            agreeing = edges[np.abs(edges - edge) <= _SAME_EDGE_ROWS]
            # Too little to be a segment of its own is cut off only if most of the airings lack it.
            is_trimming = min(edge - span[0], span[1] - edge) < self._min_rows
            n_there = sum(each.start - _SAME_EDGE_ROWS <= edge <= each.stop + _SAME_EDGE_ROWS for each in others)
            if len(agreeing) >= (len(others) / 2 if is_trimming else min(2, _MIN_SPLITTING_SHARE * n_there)):
                cut = round(np.median(agreeing))
                start, stop = (max(start, cut), stop) if cut <= row else (start, min(stop, cut))
        return start, stop

    def _airings(self, span: Rows, seeds: Iterable[_Seed]) -> list[Run]:
        """Return the best runs from `span` that do not overlap. Each airing's own seeds lead on to further ones."""
        least_agreement = self._beyond_chance(span)
        # For each lag, the rows that have been tried at it.
        tried: defaultdict[int, list[Rows]] = defaultdict(list)
        runs: list[Run] = []
        while seeds:
            new = []
            for row, lag in seeds:
                is_new = not any(start <= row < stop for start, stop in tried[lag])
                if is_new and span[0] <= row < span[1] and self._follower.are_free(row, lag):
                    run = self._follower.fit(row, lag, span)
                    tried[lag].append((min(run.start, row), max(run.stop, row + 1)))
                    # Chance does better where it may choose its part, so only a whole airing may be faint.
                    is_whole = len(run) >= _WHOLE_SHARE * (span[1] - span[0])
                    if self._is_sure(run) or (is_whole and run.agreement >= least_agreement):
                        new.append(run)
            runs = _best_apart([*runs, *new], span)
            seeds = [seed for run in runs if run in new for seed in self._seeds_through(run)]
        return runs

    def _beyond_chance(self, span: Rows) -> float:
        """Return the agreement with the model that other sound does not reach. One voice always agrees a little."""
        rows = np.arange(*span)[:_CHANCE_ROWS]
        lags = np.linspace(0, len(self._series.sketch) - len(rows), _N_CHANCE_PLACES, dtype=int) - rows[0]
        agreements = self._series.agreements(rows, rows + lags[:, None]).mean(axis=1)
        # Quantiles pay no heed to the few places that are airings, and silence is left out.
        middle, high = np.quantile(agreements[agreements != 0], [0.5, 0.84]) if agreements.any() else (1, 1)
        return max(_MIN_AGREEMENT, float(middle + _MIN_DEVIATIONS * (high - middle)))

    def _seeds_through(self, run: Run) -> Iterator[_Seed]:
        """Yield the seeds of a run's other side, as seeds of the model."""
        start, stop = run.other_span
        for row, lag in self._seeds.between(start, stop):
            own_lag = int(run.lags[min(row - start, len(run) - 1)])
            yield row - own_lag, own_lag + lag

    def _scanned(self, span: Rows) -> Iterator[_Seed]:
        """Yield the places where a part of the model correlates far better than chance."""
        n_rows = min(span[1] - span[0], _SCANNED_ROWS)
        n_parts = min(round((span[1] - span[0]) / n_rows), _MAX_SCANNED_PARTS)
        for start in np.linspace(span[0], span[1] - n_rows, n_parts, dtype=int).tolist():
            signs = self._series.sketch.rows(start, start + n_rows)
            (sums,) = self._correlator.correlations((signs - signs.mean(axis=1, keepdims=True))[None])
            stretches = sums[: len(sums) // _STRETCH_LAGS * _STRETCH_LAGS].reshape(-1, _STRETCH_LAGS)
            for number in np.flatnonzero(stretches.max(axis=1) > _MIN_SCAN_HEIGHT * sums.std()).tolist():
                rough_lag = (number * _STRETCH_LAGS + int(stretches[number].argmax())) * LAG_ROWS - start
                yield start + n_rows // 2, self._exact_lag((start, start + n_rows), rough_lag)

    def _exact_lag(self, span: Rows, rough_lag: int) -> int:
        rows, lags = np.arange(*span), rough_lag + np.arange(-LAG_ROWS, LAG_ROWS + 1)
        others = (rows + lags[:, None]).clip(0, len(self._series.sketch) - 1)
        return int(lags[self._series.agreements(rows, others).sum(axis=1).argmax()])


def _best_apart(runs: Iterable[Run], model: Rows) -> list[Run]:
    """Keep the strongest runs whose other sides overlap neither each other nor the model."""
    kept, starts, stops = [], [model[0]], [model[1]]
    for run in sorted(runs, key=lambda each: -each.agreements.sum()):
        start, stop = run.other_span
        if (np.minimum(stops, stop) - np.maximum(starts, start)).max() <= _SAME_EDGE_ROWS:
            kept.append(run)
            starts.append(start)
            stops.append(stop)
    return kept
