"""Runs the yardstick's suites through the CLI, and scores them and any peers with the yardstick's own scorer."""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
from fractions import Fraction
from pathlib import Path

from measure import ACD

from acd_core import DEFAULT_THRESHOLD

SUITES = ("easy", "hard", "long")


def search(yardstick: Path, folder: Path, effort: str, model: Path | None) -> None:
    """The threshold only drops records, so one search at 0 serves every figure."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as db:
        subprocess.run(
            [*ACD, "index", yardstick / "references", "--db", db, *["--model", model] * bool(model)], check=True
        )
        for suite in SUITES:
            options = ["--db", db, "--format", "jsonl", "--threshold", "0", "--effort", effort]
            before_s = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
            lines = subprocess.check_output([*ACD, "match", yardstick / "queries" / suite, *options])
            (folder / f"{suite}.jsonl").write_bytes(lines)
            print(f"{suite}: {sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before_s:.0f} CPU s", flush=True)


def score(scorer: Path, truth: Path, matches: Path, threshold: float = float("-inf")) -> dict:
    with tempfile.NamedTemporaryFile("w") as kept:
        kept.writelines(line for line in matches.open() if json.loads(line)["score"] >= threshold)
        kept.flush()
        return json.loads(subprocess.check_output([sys.executable, scorer, truth, kept.name]))


def plot(recalls: dict[str, dict[str, dict[str, str]]], target: Path) -> None:
    """Draw each system's recall at a precision of 0.99, by suite and edit."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 6), layout="constrained")
    for axes, suite in zip(figure.subplots(1, 2, sharey=True), SUITES, strict=False):
        for (system, suites), marker in zip(recalls.items(), "oD^sv<>", strict=False):
            shares = [float(Fraction(count)) for count in suites[suite].values()]
            axes.plot(shares, list(suites[suite]), marker, label=system, alpha=0.8, clip_on=False)
        axes.set(title=suite, xlim=(0, 1), xlabel="Recall at a precision of 0.99")
        axes.grid(alpha=0.3)
    axes.invert_yaxis()
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=len(recalls), frameon=False)
    figure.savefig(target)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set", type=Path, help="a folder made by the yardstick's build.py")
    parser.add_argument("scorer", type=Path, help="the yardstick's score.py")
    parser.add_argument("out", type=Path, help="holds a folder of matches for each system, also from peers.py")
    parser.add_argument("--effort", default="normal")
    parser.add_argument("--model", type=Path)
    arguments = parser.parse_args()
    own = arguments.out / ("acd" if arguments.effort == "normal" else f"acd --effort {arguments.effort}")
    search(arguments.set, own, arguments.effort, arguments.model)
    for suite in SUITES:
        files = arguments.scorer, arguments.set / f"{suite}.csv", own / f"{suite}.jsonl"
        every, default = score(*files), score(*files, DEFAULT_THRESHOLD)
        del default["recall_at_p99_by"]
        ranking = {name: every[name] for name in ("micro_ap", "recall_at_p99", "calibration_error")}
        print(json.dumps({"suite": suite, **default, **ranking}))

    recalls = {}
    for folder in sorted(filter(Path.is_dir, arguments.out.iterdir()), key=lambda path: path.name.lower()):
        scores = {s: score(arguments.scorer, arguments.set / f"{s}.csv", folder / f"{s}.jsonl") for s in SUITES[:2]}
        recalls[folder.name] = {suite: figures["recall_at_p99_by"] for suite, figures in scores.items()}
        print(
            json.dumps(
                {"system": folder.name, "micro_ap": [s["micro_ap"] for s in scores.values()], **recalls[folder.name]}
            )
        )
    plot(recalls, arguments.out / "recall.png")


if __name__ == "__main__":
    main()
