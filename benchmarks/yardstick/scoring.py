"""Scores any system's matches against the right answers of one suite.

Matches are JSON Lines. Each record needs a `query` and a `reference`, of which only the file's stem counts, and a
`score`, where higher means more likely a copy. Spans, `tempo` and `semitones` are judged too if the records hold them.
docs/measurements/yardstick.md defines every figure.
"""

import csv
import json
import math
import re
from collections import defaultdict
from collections.abc import Container, Iterable
from itertools import groupby
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

# These three are part of the figures' definitions.
HIGH_PRECISION = 0.99
PLACED_WITHIN_S = 0.25
N_CALIBRATION_BINS = 10

# A match as the system reported it, or a row of right answers as it was read from the CSV file.
Record = dict[str, Any]


class Pair(NamedTuple):
    query: str
    reference: str


class CurvePoint(NamedTuple):
    """The precision and recall of the pairs that score at least `threshold`."""

    threshold: float
    precision: float
    recall: float


def read_truth(path: Path) -> list[Record]:
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def read_matches(path: Path, threshold: float = -math.inf) -> list[Record]:
    """Return the records that score at least `threshold`."""
    return [match for match in map(json.loads, path.read_text().splitlines()) if match["score"] >= threshold]


def read_related(folder: Path) -> list[str]:
    """Return a set's patterns for related recordings. Two recordings share audio if one pattern is in both names."""
    return json.loads((folder / "related.json").read_text())


def true_copies(truth: Iterable[Record]) -> dict[Pair, Record]:
    return {Pair(row["query"], row["reference"]): row for row in truth if row["is_copy"] == "1"}


def best_matches(matches: Iterable[Record], truth: list[Record], related: list[str]) -> dict[Pair, Record]:
    """Return each pair's best record. Pairs of related recordings are left out, as they are neither right nor wrong."""
    sources = {row["query"]: row["reference"] for row in truth}
    best = {}
    for match in sorted(matches, key=lambda match: match["score"]):
        pair = Pair(Path(match["query"]).stem, Path(match["reference"]).stem)
        if pair.query not in sources:
            raise SystemExit(f"The matches name {match['query']}, which is not one of this suite's queries.")
        source = sources[pair.query]
        is_related = any(re.search(pattern, source) and re.search(pattern, pair.reference) for pattern in related)
        if pair.reference == source or not is_related:
            best[pair] = match
    return best


def precision_recall_curve(found: dict[Pair, Record], copies: dict[Pair, Record]) -> list[CurvePoint]:
    """Return a point for each distinct score, highest first. Pairs with equal scores are taken in together."""
    curve, n_right, n_reported = [], 0, 0
    ranked = sorted(found, key=lambda pair: found[pair]["score"], reverse=True)
    for threshold, tied in groupby(ranked, key=lambda pair: found[pair]["score"]):
        are_right = [pair in copies for pair in tied]
        n_right += sum(are_right)
        n_reported += len(are_right)
        curve.append(CurvePoint(threshold, n_right / n_reported, n_right / len(copies)))
    return curve


def average_precision(curve: list[CurvePoint]) -> float:
    """Return the area under the curve. Copies that were never reported add nothing to it."""
    earlier_recalls = [0.0, *(point.recall for point in curve)]
    return sum(
        point.precision * (point.recall - earlier) for point, earlier in zip(curve, earlier_recalls, strict=False)
    )


def offset_error_s(match: Record, copy: Record) -> float:
    """Return how far from its true place in the reference the match puts the middle of its span of the query."""
    query_middle_s = (match["query_start"] + match["query_end"]) / 2
    reference_middle_s = (match["reference_start"] + match["reference_end"]) / 2
    into_copy_s = query_middle_s - float(copy["query_start"])
    return abs(reference_middle_s - (float(copy["reference_start"]) + into_copy_s * float(copy["tempo"])))


def span_overlap(match: Record, copy: Record) -> float:
    """Return the intersection over the union of the reported and the true span of the query."""
    starts_s = (match["query_start"], float(copy["query_start"]))
    ends_s = (match["query_end"], float(copy["query_end"]))
    return max(0, min(ends_s) - max(starts_s)) / (max(ends_s) - min(starts_s))


def calibration_error(found: dict[Pair, Record], copies: dict[Pair, Record]) -> float:
    """Return the expected calibration error of each query's best score, read as the probability of a copy."""
    best_pairs = {pair.query: pair for pair in sorted(found, key=lambda pair: found[pair]["score"])}
    # For each bin of scores, this is the number of copies that the scores promise less the number that there are.
    overconfidence: dict[int, float] = defaultdict(float)
    for pair in best_pairs.values():
        probability = found[pair]["score"]
        score_bin = min(int(probability * N_CALIBRATION_BINS), N_CALIBRATION_BINS - 1)
        overconfidence[score_bin] += probability - int(pair in copies)
    return sum(map(abs, overconfidence.values())) / len(best_pairs)


def recall_by_edit(found: Container[Pair], copies: dict[Pair, Record]) -> dict[str, str]:
    """Return "FOUND/ALL" for the copies of each kind of recording, and for the copies that have each edit."""
    outcomes = defaultdict(list)
    for pair, copy in copies.items():
        edits = [edit.partition("=")[0] for edit in copy["edits"].split()]
        for name in (copy["kind"], *edits):
            outcomes[name].append(pair in found)
    return {name: f"{sum(are_found)}/{len(are_found)}" for name, are_found in sorted(outcomes.items())}


def figures(matches: Iterable[Record], truth: list[Record], related: list[str]) -> Record:
    """Return the figures by name. One is left out if the records lack the fields that it needs."""
    found = best_matches(matches, truth, related)
    copies = true_copies(truth)
    curve = precision_recall_curve(found, copies)
    nothing_reported = CurvePoint(math.inf, precision=1.0, recall=0)
    precise_points = [point for point in curve if point.precision >= HIGH_PRECISION]
    precise = max(precise_points, key=lambda point: point.recall, default=nothing_reported)
    numbers = {
        "micro_ap": average_precision(curve),
        "recall_at_p99": precise.recall,
        "reported_precision": curve[-1].precision if curve else 1.0,
        "reported_recall": curve[-1].recall if curve else 0.0,
    }

    hits = [(found[pair], copy) for pair, copy in copies.items() if pair in found]
    if hits and "reference_end" in hits[0][0]:
        numbers["placed_within_250ms"] = sum(offset_error_s(*hit) <= PLACED_WITHIN_S for hit in hits) / len(hits)
        numbers["span_median_overlap"] = median(span_overlap(*hit) for hit in hits)
    if curve and all(0 <= point.threshold <= 1 for point in curve):
        numbers["calibration_error"] = calibration_error(found, copies)
    for field, unchanged in {"tempo": 1, "semitones": 0}.items():
        changed = [(match, copy) for match, copy in hits if field in match and float(copy[field]) != unchanged]
        if changed:
            numbers[f"{field}_median_error"] = median(abs(match[field] - float(copy[field])) for match, copy in changed)

    precisely_found = {pair for pair, match in found.items() if match["score"] >= precise.threshold}
    return {name: round(number, 4) for name, number in numbers.items()} | {
        "recall_at_p99_by": recall_by_edit(precisely_found, copies),
        "reported_recall_by": recall_by_edit(found, copies),
    }


def score(truth: Path, matches: Path, threshold: float = -math.inf) -> Record:
    """Return the figures for a suite's CSV file and a file of matches, leaving out records under `threshold`."""
    return figures(read_matches(matches, threshold), read_truth(truth), read_related(truth.parent))
