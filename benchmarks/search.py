"""Searches a yardstick set with acd's own commands, and keeps the records for the scorer."""

import argparse
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from measure import ACD, cpu_seconds, library_info

SUITES = ("easy", "hard", "long")


@dataclass(frozen=True)
class SearchCost:
    n_references: int
    reference_audio_s: float
    indexing_cpu_s: float
    # The CPU time for each query, by suite.
    query_cpu_s: dict[str, float]


def yardstick_folder(text: str) -> Path:
    """Read a command-line argument that names a built set."""
    if not Path(text, "related.json").is_file():
        raise argparse.ArgumentTypeError(
            f"{text} is not a yardstick set. Build one with `python -m benchmarks.yardstick build`."
        )
    return Path(text)


def add_yardstick_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "yardstick", type=yardstick_folder, metavar="SET", help="a set from `python -m benchmarks.yardstick build`"
    )


def search(
    yardstick: Path,
    out: Path,
    *,
    suites: Sequence[str] = SUITES,
    effort: str = "normal",
    model: Path | None = None,
    n_jobs: int | None = None,
) -> SearchCost:
    """Index the references in a new library, and write the records of each suite to SUITE.jsonl in `out`.

    A threshold only drops records. So the search runs once at a threshold of 0, and the scorer applies any other.
    """
    out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as db:
        shared_options = ["--db", db, *(["--jobs", n_jobs] if n_jobs else [])]
        model_option = ["--model", model] if model else []
        indexing_cpu_s = cpu_seconds(*ACD, "index", yardstick / "references", *shared_options, *model_option)
        query_cpu_s = {}
        for suite in suites:
            print(f"Matching the {suite} queries", file=sys.stderr)
            queries = yardstick / "queries" / suite
            options = [*shared_options, "--format", "jsonl", "--threshold", 0, "--effort", effort]
            cpu_s = cpu_seconds(*ACD, "match", queries, *options, out=out / f"{suite}.jsonl")
            query_cpu_s[suite] = cpu_s / len(list(queries.iterdir()))
        info = library_info(Path(db))
    return SearchCost(info["files"], info["duration_s"], indexing_cpu_s, query_cpu_s)
