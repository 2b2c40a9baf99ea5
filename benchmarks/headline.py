"""Prints acd's headline figures on the yardstick, and first builds the yardstick if it is missing."""

import argparse
from pathlib import Path

from search import SUITES, search
from yardstick import suites
from yardstick.options import REPORTED_FOLD, REPORTED_SEED, add_audio_options
from yardstick.scoring import score

from acd_core import DEFAULT_THRESHOLD


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "work", type=Path, metavar="WORK", help="gets yardstick/, of 0.9 GB, which later runs reuse, and matches/"
    )
    add_audio_options(parser)
    arguments = parser.parse_args()
    yardstick, matches = arguments.work / "yardstick", arguments.work / "matches"
    if not yardstick.exists():
        suites.build(yardstick, esc10=arguments.esc10, cache=arguments.cache, seed=REPORTED_SEED, fold=REPORTED_FOLD)
    # With one process, the CPU times do not depend on how many cores the machine has.
    cost = search(yardstick, matches, n_jobs=1)

    ranking, at_default = [], []
    for suite in SUITES:
        files = yardstick / f"{suite}.csv", matches / f"{suite}.jsonl"
        ranking.append(score(*files))
        at_default.append(score(*files, DEFAULT_THRESHOLD))
    rows = {
        "": SUITES,
        "Micro-AP": [f"{figures['micro_ap']:.3f}" for figures in ranking],
        "Precision at the default threshold": [f"{figures['reported_precision']:.3f}" for figures in at_default],
        "Recall at the default threshold": [f"{figures['reported_recall']:.3f}" for figures in at_default],
        "CPU milliseconds for each query": [f"{1000 * cost.query_cpu_s[suite]:.0f}" for suite in SUITES],
    }
    for label, cells in rows.items():
        print(f"{label:36}" + "".join(f"{cell:>7}" for cell in cells))
    print(
        f"Indexed {cost.n_references:,} references, {cost.reference_audio_s / 3600:.1f} hours, "
        f"at {cost.reference_audio_s / cost.indexing_cpu_s:.0f} seconds of audio for each CPU second."
    )


if __name__ == "__main__":
    main()
