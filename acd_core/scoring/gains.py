"""What each match adds to the counts that every metric is made of, as the threshold falls past its score."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from acd_core.scoring.inputs import Doubles, Ints, Rows

# The columns: pairs; pairs that are true; those that also overlap the true span; then seconds on the query's and
# the reference's side, first claimed and then rightly claimed.
PAIRS, TRUE, HITS, CLAIMED, RIGHT = 0, 1, 2, slice(3, 5), slice(5, 7)
N_COLUMNS = 7
Span = tuple[float, float]


@dataclass(frozen=True)
class Gains:
    """Rows are matches, best first."""

    queries: Ints
    scores: Doubles
    counts: Doubles
    # For each query: its true pairs, and their seconds on each side.
    wanted: Doubles
    has_spans: bool


def gains(copies: Rows, matches: Rows, n_queries: int) -> Gains:
    matches = matches[np.argsort(-matches.scores, kind="stable")]
    has_spans = not (np.isnan(copies.spans).any() or np.isnan(matches.spans).any())
    counts, wanted = np.zeros((len(matches.keys), N_COLUMNS)), np.zeros((n_queries, 3))
    true_keys, true_firsts, n_boxes = np.unique(copies.keys, return_index=True, return_counts=True)
    np.add.at(wanted[:, 0], true_keys >> 32, 1)
    _, firsts, pair_of, n_rows = np.unique(matches.keys, return_index=True, return_inverse=True, return_counts=True)
    is_true = np.isin(matches.keys, true_keys)
    counts[firsts, PAIRS] = 1
    counts[:, TRUE] = counts[:, HITS] = counts[:, PAIRS] * is_true
    if not has_spans:
        return Gains(matches.queries, matches.scores, counts, wanted, False)

    # Nearly every pair has one box on each side, and those are done all at once.
    tangled = np.union1d(true_keys[n_boxes > 1], matches.keys[n_rows[pair_of] > 1])
    lone = copies[~np.isin(copies.keys, tangled)]
    np.add.at(wanted[:, 1:], lone.queries, lone.spans[:, 1::2] - lone.spans[:, ::2])
    counts[:, CLAIMED] = matches.spans[:, 1::2] - matches.spans[:, ::2]
    ours, theirs = matches.spans[is_true], copies.spans[true_firsts[np.searchsorted(true_keys, matches.keys[is_true])]]
    shared_s = np.minimum(ours[:, 1::2], theirs[:, 1::2]) - np.maximum(ours[:, ::2], theirs[:, ::2])
    counts[is_true, HITS] = overlaps = (shared_s > 0).all(axis=1)
    counts[is_true, RIGHT] = shared_s * np.reshape(overlaps, (-1, 1))

    boxes = defaultdict(list)
    for row in np.flatnonzero(np.isin(copies.keys, tangled)):
        boxes[int(copies.keys[row])].append(copies.spans[row].tolist())
    pairs = defaultdict(_Pair, {key: _Pair(true) for key, true in boxes.items()})
    for key, pair in pairs.items():
        wanted[key >> 32, 1:] += [_length_s(side) for side in pair.true]
    rows = np.flatnonzero(np.isin(matches.keys, tangled))
    added = [
        pairs[key].add(box) for key, box in zip(matches.keys[rows].tolist(), matches.spans[rows].tolist(), strict=True)
    ]
    counts[rows, HITS:] = np.reshape(added, (-1, N_COLUMNS - HITS))
    return Gains(matches.queries, matches.scores, counts, wanted, True)


class _Pair:
    """A pair with several boxes, in which no second may count twice."""

    def __init__(self, true_boxes: Iterable[list[float]] = ()) -> None:
        self._true_boxes = list(true_boxes)
        self.true: list[list[Span]] = [[], []]
        for box in self._true_boxes:
            for side in (0, 1):
                _cover(self.true[side], box[2 * side], box[2 * side + 1])
        self._claimed: list[list[Span]] = [[], []]
        self._overlapping: list[list[Span]] = [[], []]

    def add(self, box: list[float]) -> list[float]:
        """Return the columns from HITS on."""
        added = [0.0, _cover(self._claimed[0], box[0], box[1]), _cover(self._claimed[1], box[2], box[3]), 0.0, 0.0]
        if any(all(min(box[n + 1], true[n + 1]) > max(box[n], true[n]) for n in (0, 2)) for true in self._true_boxes):
            added[0] = not self._overlapping[0]
            for side in (0, 1):
                for start_s, end_s in self.true[side]:
                    inside = max(start_s, box[2 * side]), min(end_s, box[2 * side + 1])
                    added[3 + side] += _cover(self._overlapping[side], *inside)
        return added


def _cover(spans: list[Span], start_s: float, end_s: float) -> float:
    """Add a span to some that do not overlap each other, and return how much of it is new."""
    if end_s <= start_s:
        return 0.0
    met = [span for span in spans if span[0] <= end_s and start_s <= span[1]]
    for span in met:
        spans.remove(span)
        start_s, end_s = min(start_s, span[0]), max(end_s, span[1])
    spans.append((start_s, end_s))
    return end_s - start_s - _length_s(met)


def _length_s(spans: Iterable[Span]) -> float:
    return sum(end_s - start_s for start_s, end_s in spans)
