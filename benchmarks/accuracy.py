"""Runs the yardstick's suites through the CLI and scores them with the yardstick's own scorer."""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from acd_core import DEFAULT_THRESHOLD

ACD = [sys.executable, "-m", "acd_core"]


def score(scorer: Path, truth: Path, matches: Path) -> dict:
    return json.loads(subprocess.check_output([sys.executable, scorer, truth, matches]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set", type=Path, help="a folder made by the yardstick's build.py")
    parser.add_argument("scorer", type=Path, help="the yardstick's score.py")
    parser.add_argument("--model", type=Path)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        db, matches = Path(scratch, "db"), Path(scratch, "matches.jsonl")
        model = ["--model", arguments.model] if arguments.model else []
        subprocess.run([*ACD, "index", arguments.set / "references", "--db", db, *model], check=True)
        for suite in ("easy", "hard", "long"):
            options = ["--db", db, "--format", "jsonl", "--threshold", "0"]
            lines = subprocess.check_output([*ACD, "match", arguments.set / "queries" / suite, *options]).splitlines()
            figures = {}
            # The threshold only drops records, so one search serves both.
            for name, threshold in (("all", 0), ("default", DEFAULT_THRESHOLD)):
                matches.write_bytes(b"\n".join(line for line in lines if json.loads(line)["score"] >= threshold))
                figures[name] = score(arguments.scorer, arguments.set / f"{suite}.csv", matches)
            ranking = {name: figures["all"][name] for name in ("micro_ap", "recall_at_p99", "calibration_error")}
            del figures["default"]["recall_at_p99_by"]
            print(json.dumps({"suite": suite, **figures["default"], **ranking}), flush=True)


if __name__ == "__main__":
    main()
