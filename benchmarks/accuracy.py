"""Prints every figure of acd on the yardstick's suites, and plots its recall by edit beside that of any peers."""

import argparse
import json
from fractions import Fraction
from pathlib import Path

from search import SUITES, add_yardstick_argument, search
from yardstick.scoring import score

from acd_core import DEFAULT_THRESHOLD

# peers.py runs the other systems on these two only.
SHORT_SUITES = ("easy", "hard")
# These figures describe the whole ranking, so they are taken without a threshold.
RANKING_FIGURES = ("micro_ap", "recall_at_p99", "calibration_error")


def plot(recalls: dict[str, dict[str, dict[str, str]]], target: Path) -> None:
    """Draw the recall at a precision of 0.99. `recalls` holds "FOUND/ALL" by system, suite and edit."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 6), layout="constrained")
    for axes, suite in zip(figure.subplots(1, 2, sharey=True), SHORT_SUITES, strict=True):
        for (system, suites), marker in zip(recalls.items(), "oD^sv<>", strict=False):
            shares = [float(Fraction(count)) for count in suites[suite].values()]
            axes.plot(shares, list(suites[suite]), marker, label=system, alpha=0.8, clip_on=False)
        axes.set(title=suite, xlim=(0, 1), xlabel="Recall at a precision of 0.99")
        axes.grid(alpha=0.3)
    axes.invert_yaxis()
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=len(recalls), frameon=False)
    figure.savefig(target)


def print_figures(yardstick: Path, matches: Path, query_cpu_s: dict[str, float]) -> None:
    for suite in SUITES:
        files = yardstick / f"{suite}.csv", matches / f"{suite}.jsonl"
        ranking = score(*files)
        figures = score(*files, DEFAULT_THRESHOLD) | {name: ranking[name] for name in RANKING_FIGURES}
        del figures["recall_at_p99_by"]
        print(json.dumps({"suite": suite, "query_cpu_ms": round(1000 * query_cpu_s[suite]), **figures}))


def compare_systems(yardstick: Path, out: Path) -> None:
    """Score each folder of matches in `out` as one system."""
    recalls = {}
    for folder in sorted(filter(Path.is_dir, out.iterdir()), key=lambda path: path.name.lower()):
        scores = {suite: score(yardstick / f"{suite}.csv", folder / f"{suite}.jsonl") for suite in SHORT_SUITES}
        recalls[folder.name] = {suite: figures["recall_at_p99_by"] for suite, figures in scores.items()}
        micro_aps = [figures["micro_ap"] for figures in scores.values()]
        print(json.dumps({"system": folder.name, "micro_ap": micro_aps, **recalls[folder.name]}))
    plot(recalls, out / "recall.png")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_yardstick_argument(parser)
    parser.add_argument("out", type=Path, help="holds a folder of matches for each system, also those from peers.py")
    parser.add_argument("--effort", default="normal")
    parser.add_argument("--model", type=Path, help="a model to use in place of the shipped one")
    arguments = parser.parse_args()
    matches = arguments.out / ("acd" if arguments.effort == "normal" else f"acd --effort {arguments.effort}")
    cost = search(arguments.yardstick, matches, effort=arguments.effort, model=arguments.model)
    print_figures(arguments.yardstick, matches, cost.query_cpu_s)
    compare_systems(arguments.yardstick, arguments.out)


if __name__ == "__main__":
    main()
