"""Measures how micro-AP grows with the number of labels, for each order in which pairs can be offered for labelling.

The yardstick's right answers stand in for the person who labels.
"""

import argparse
import pickle
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np
from search import add_yardstick_argument
from sklearn.metrics import average_precision_score
from yardstick.scoring import read_truth

from acd_core import Kind, Library, Tally
from acd_core.neural.model import shipped_model
from acd_core.tuning import Tuning, refit
from acd_label_studio.choosing import search
from acd_learning.selection import Order

# The calibration is refitted, as by the Train button, when each of these numbers of labels has been given.
BUDGETS = (0, 25, 50, 100, 200, 400, 800)
SUITES = {"easy": Kind.EDITED_EASY, "hard": Kind.EDITED_HARD}


def candidates(yardstick: Path) -> tuple[list, dict]:
    """Return the pairs that `acd label setup` would offer, with their true verdicts, and each query's true reference.

    A distractor's true reference is the empty string.
    """
    labels, truth = [], {}
    with Library.temporary() as library:
        library.add(yardstick / "references")
        for suite, kind in SUITES.items():
            for row in read_truth(yardstick / f"{suite}.csv"):
                truth[f"{suite}-{row['query']}"] = row["reference"] if row["is_copy"] == "1" else ""
            for each in search(library, [yardstick / "queries" / suite], Tally()):
                match = replace(each.match, query=f"{suite}-{Path(each.query).stem}")
                labels.append((match, kind if truth[match.query] == Path(each.reference).stem else None))
    return labels, truth


def trial(labels: list, truth: dict, order: Order, seed: int) -> list[tuple[float, float]]:
    """Label half of the queries, and return the micro-AP and the log loss on the other half at each budget."""

    def is_tested(query: str) -> bool:
        return np.random.default_rng([seed, zlib.crc32(query.encode())]).random() < 0.5

    tested = [label for label in labels if is_tested(label[0].query)]
    # Refitting holds back some labels by their query's name. The queries are renamed, so each trial holds back others.
    waiting = [(replace(m, query=f"{seed}{m.query}"), kind) for m, kind in labels if not is_tested(m.query)]
    copies = np.array([kind is not None for _, kind in tested])
    share_found = copies.sum() / sum(bool(reference) and is_tested(query) for query, reference in truth.items())
    tuning = base = Tuning.of(shipped_model())
    given, figures = [], []
    for budget in BUDGETS:
        waiting.sort(
            key=lambda label: order.score(tuning.logits(label[0]).values(), label[0].query + label[0].reference)
        )
        given, waiting = given + waiting[: budget - len(given)], waiting[budget - len(given) :]
        tuning, _ = refit(base, tuning, given)
        log_odds = np.array([tuning.log_odds(match) for match, _ in tested])
        loss = np.logaddexp(0, np.where(copies, -log_odds, log_odds)).mean()
        figures.append((average_precision_score(copies, log_odds) * share_found, loss))
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_yardstick_argument(parser)
    parser.add_argument("--cache", type=Path, help="keeps the matches between runs")
    parser.add_argument("--trials", type=int, default=20)
    arguments = parser.parse_args()
    cached = arguments.cache and arguments.cache.exists()
    labels, truth = pickle.loads(arguments.cache.read_bytes()) if cached else candidates(arguments.yardstick)
    if arguments.cache:
        arguments.cache.write_bytes(pickle.dumps((labels, truth)))
    print(f"{len(labels):,} pairs\n{'labels':24}" + "".join(f"{budget:8}" for budget in BUDGETS))
    for order in Order:
        figures = np.array([trial(labels, truth, order, seed) for seed in range(arguments.trials)])
        error = (figures[:, :, 0] - figures[:, :1, 0]).std(axis=0) / np.sqrt(arguments.trials)
        for name, row in {
            "micro-AP": figures.mean(axis=0)[:, 0],
            "its error": error,
            "log loss": figures.mean(axis=0)[:, 1],
        }.items():
            print(f"{order:12}{name:12}" + "".join(f"{figure:8.4f}" for figure in row))


if __name__ == "__main__":
    main()
