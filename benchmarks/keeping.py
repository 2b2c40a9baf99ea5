"""Runs `beet acd-dupes -d` on pairs with known answers, with either file imported first, and counts what is left.

Each folder on the command line holds one song's cases, as keeping_cases.py makes them.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path

CONFIG = "directory: music\nplugins: [acd]\nimport: {copy: no, write: no, duplicate_action: keep}\n"
ROLES = ("good", "other")
PLACED_WITHIN_S = 0.1
# The names of the cases that hold a voice begin with one of these.
WITH_VOICE = ("word", "faint-voice", "clean-version")


def beet(home: Path, *arguments: object) -> str:
    command = [sys.executable, "-m", "beets", *map(str, arguments)]
    environment = os.environ | {"BEETSDIR": str(home), "LOKY_MAX_CPU_COUNT": "1"}
    return subprocess.run(command, env=environment, cwd=home, capture_output=True, text=True, check=True).stdout


def is_placed(case: Path, differences: list[str]) -> bool:
    """Say whether one of the reported differences has the span of the case's changed word."""
    start_s, end_s = map(float, (case / "where.txt").read_text().split())
    places = (re.match(r"(\d+):([\d.]+)-(\d+):([\d.]+)", each) for each in differences)
    spans_s = [(60 * int(a[1]) + float(a[2]), 60 * int(a[3]) + float(a[4])) for a in places if a]
    return any(max(abs(start - start_s), abs(end - end_s)) <= PLACED_WITHIN_S + 1e-6 for start, end in spans_s)


def run(cases: list[Path], order: tuple[str, ...]) -> list[dict[str, bool]]:
    """Import the cases into one beets library, with the roles in `order`. Delete duplicates, and say what is left."""
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder).resolve()
        (home / "config.yaml").write_text(CONFIG)
        for role in order:
            (home / role).mkdir()
            for number, case in enumerate(cases):
                (source,) = case.glob(f"{role}.*")
                shutil.copyfile(source, home / role / f"{number}{source.suffix}")
        beet(home, "import", "-As", *(home / role for role in order))
        assert len(beet(home, "ls").splitlines()) == 2 * len(cases), f"beets cannot import {cases[0].name}"
        listing = json.loads(beet(home, "acd-dupes", "-d", "-y", "--json"))
        members = [member for group in listing["groups"] for member in group["members"]]
        differences = defaultdict(list)
        for member in members:
            differences[Path(member["path"]).stem] += member["matches"][0]["differences"]
        results = []
        for number, case in enumerate(cases):
            good, other = (any((home / role).glob(f"{number}.*")) for role in ROLES)
            result = {"good file lost": not good}
            if case.parent.name == "go":
                result["plain re-encodes removed" if case.name.startswith("plain") else "other go removed"] = not other
            if (case / "where.txt").exists():
                result["words placed"] = is_placed(case, differences[str(number)])
            results.append(result)
        return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("songs", type=Path, nargs="+")
    parser.add_argument("--only", default="*", help="a pattern for the names of the cases to run")
    arguments = parser.parse_args()
    # The cases of one kind, from all the songs, share a library.
    kinds = defaultdict(list)
    for case in sorted(case for song in arguments.songs for case in song.resolve().glob(f"*/{arguments.only}/")):
        # The cases with a voice get a library each, because the same voice is in every song's, and they would match.
        kinds[case if case.name.startswith(WITH_VOICE) else (case.parent.name, case.name)].append(case)
    jobs = list(product(kinds.values(), (ROLES, ROLES[::-1])))
    n_tried, n_true = Counter(), Counter()
    with ThreadPoolExecutor(os.cpu_count()) as threads:
        for (cases, order), results in zip(jobs, threads.map(lambda job: run(*job), jobs), strict=True):
            for case, result in zip(cases, results, strict=True):
                n_tried.update(result.keys())
                n_true.update(name for name, holds in result.items() if holds)
                for name, holds in result.items():
                    is_failure = holds if name == "good file lost" else not holds
                    if is_failure:
                        print(f"{case}, {order[0]} first: {name}: {holds}", file=sys.stderr)
    for name, count in n_tried.items():
        print(f"{name:26}{n_true[name]:5} of {count}")


if __name__ == "__main__":
    main()
