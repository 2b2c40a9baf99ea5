"""Works out what each match adds to the counts behind every metric, as the threshold falls past the match's score.

A box is a span of a query together with a span of a reference: four times, in the order of SPAN_COLUMNS. Its two sides
are the query's (0) and the reference's (1).
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from acd_core.scoring.inputs import QUERY_SHIFT, Doubles, Ints, Rows

# These are the columns of `MatchCounts.counts`.
# The match is the first of its pair of a query and a reference.
PAIRS = 0
# The match is the first of its pair, and the pair is a true copy.
TRUE = 1
# The match is the first of a true pair to overlap a true box.
HITS = 2
# The new seconds that the match claims on each side, and the new seconds that it claims rightly.
CLAIMED = slice(3, 5)
RIGHT = slice(5, 7)
N_COLUMNS = 7

type Span = tuple[float, float]
type Box = list[float]


@dataclass(frozen=True)
class MatchCounts:
    """The query, the score and the counts of each match, with the highest score first."""

    queries: Ints
    scores: Doubles
    counts: Doubles
    # Shaped (n_queries, 3): each query's number of true pairs, and their seconds on each side.
    true_totals: Doubles
    # Without spans on every copy and every match, no seconds are counted, and any match of a true pair is a hit.
    has_spans: bool


def count_matches(copies: Rows, matches: Rows, n_queries: int) -> MatchCounts:
    """Compare a system's `matches` with the true `copies`."""
    matches = matches[np.argsort(-matches.scores, kind="stable")]
    has_spans = not (np.isnan(copies.spans).any() or np.isnan(matches.spans).any())
    counts = np.zeros((len(matches.keys), N_COLUMNS))
    true_totals = np.zeros((n_queries, 3))
    true_keys, true_firsts, n_boxes = np.unique(copies.keys, return_index=True, return_counts=True)
    np.add.at(true_totals[:, 0], true_keys >> QUERY_SHIFT, 1)
    _, firsts, pair_of, n_rows = np.unique(matches.keys, return_index=True, return_inverse=True, return_counts=True)
    is_true = np.isin(matches.keys, true_keys)
    counts[firsts, PAIRS] = 1
    counts[:, TRUE] = counts[:, HITS] = counts[:, PAIRS] * is_true
    if not has_spans:
        return MatchCounts(matches.queries, matches.scores, counts, true_totals, has_spans=False)

    # Nearly every pair has at most one true box and one claimed box, and such pairs are counted all at once.
    multiple_keys = np.union1d(true_keys[n_boxes > 1], matches.keys[n_rows[pair_of] > 1])
    single = copies[~np.isin(copies.keys, multiple_keys)]
    np.add.at(true_totals[:, 1:], single.queries, single.spans[:, 1::2] - single.spans[:, ::2])
    counts[:, CLAIMED] = matches.spans[:, 1::2] - matches.spans[:, ::2]
    claimed = matches.spans[is_true]
    true = copies.spans[true_firsts[np.searchsorted(true_keys, matches.keys[is_true])]]
    shared_s = np.minimum(claimed[:, 1::2], true[:, 1::2]) - np.maximum(claimed[:, ::2], true[:, ::2])
    overlaps = (shared_s > 0).all(axis=1)
    counts[is_true, HITS] = overlaps
    counts[is_true, RIGHT] = shared_s * np.reshape(overlaps, (-1, 1))

    # The pairs with several boxes are then counted again, one match at a time.
    true_boxes = defaultdict(list)
    for row in np.flatnonzero(np.isin(copies.keys, multiple_keys)):
        true_boxes[int(copies.keys[row])].append(copies.spans[row].tolist())
    pairs = defaultdict(_PairCoverage, {key: _PairCoverage(boxes) for key, boxes in true_boxes.items()})
    for key, pair in pairs.items():
        true_totals[key >> QUERY_SHIFT, 1:] += [_length_s(spans) for spans in pair.true_spans]
    rows = np.flatnonzero(np.isin(matches.keys, multiple_keys))
    keyed_boxes = zip(matches.keys[rows].tolist(), matches.spans[rows].tolist(), strict=True)
    added = [pairs[key].add(box) for key, box in keyed_boxes]
    counts[rows, HITS:] = np.reshape(added, (-1, N_COLUMNS - HITS))
    return MatchCounts(matches.queries, matches.scores, counts, true_totals, has_spans=True)


class _PairCoverage:
    """The seconds that one pair's boxes have covered so far on each side, kept so that no second counts twice."""

    def __init__(self, true_boxes: Iterable[Box] = ()) -> None:
        self._true_boxes = list(true_boxes)
        self.true_spans: list[list[Span]] = [[], []]
        for box in self._true_boxes:
            for side in (0, 1):
                _cover(self.true_spans[side], box[2 * side], box[2 * side + 1])
        self._claimed_spans: list[list[Span]] = [[], []]
        self._right_spans: list[list[Span]] = [[], []]

    def add(self, box: Box) -> list[float]:
        """Count the pair's next match, and return its columns from HITS on."""
        claimed_s = _cover(self._claimed_spans[0], box[0], box[1]), _cover(self._claimed_spans[1], box[2], box[3])
        right_s = [0.0, 0.0]
        is_first_hit = False
        if any(_overlap(box, true) for true in self._true_boxes):
            is_first_hit = not self._right_spans[0]
            for side in (0, 1):
                for start_s, end_s in self.true_spans[side]:
                    inside = max(start_s, box[2 * side]), min(end_s, box[2 * side + 1])
                    right_s[side] += _cover(self._right_spans[side], *inside)
        return [is_first_hit, *claimed_s, *right_s]


def _overlap(one: Box, other: Box) -> bool:
    return all(min(one[start + 1], other[start + 1]) > max(one[start], other[start]) for start in (0, 2))


def _cover(spans: list[Span], start_s: float, end_s: float) -> float:
    """Merge a span into a list of disjoint spans, and return how many of its seconds are new."""
    if end_s <= start_s:
        return 0.0
    touching = [span for span in spans if span[0] <= end_s and start_s <= span[1]]
    for span in touching:
        spans.remove(span)
        start_s, end_s = min(start_s, span[0]), max(end_s, span[1])
    spans.append((start_s, end_s))
    return end_s - start_s - _length_s(touching)


def _length_s(spans: Iterable[Span]) -> float:
    return sum(end_s - start_s for start_s, end_s in spans)
