"""Builds the yardstick's test sets, and scores matches against them. See docs/measurements/yardstick.md."""

import argparse
import json
import math
from pathlib import Path

from . import awkward, frontier, scoring, suites
from .options import add_audio_options, add_draw_options


def print_score(truth: Path, matches: Path, threshold: float) -> None:
    for path in (truth, truth.with_name("related.json"), matches):
        if not path.is_file():
            raise SystemExit(f"{path} is not a file.")
    print(json.dumps(scoring.score(truth, matches, threshold)))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.yardstick", description=__doc__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    for name, builder, summary in (
        ("build", suites, "build the easy, hard and long suites"),
        ("frontier", frontier, "build the frontier suite"),
    ):
        command = commands.add_parser(name, help=summary)
        command.add_argument("target", type=Path, metavar="SET", help="a new folder")
        add_audio_options(command, songs=builder is frontier)
        add_draw_options(command)
        command.add_argument("--jobs", dest="n_jobs", type=int, metavar="N", help="how many queries to make at once")
        command.set_defaults(run=builder.build)

    command = commands.add_parser("awkward", help="make files that decoders often get wrong")
    command.add_argument("recording", type=Path, metavar="RECORDING", help="any audio file of at least 60 s")
    command.add_argument("target", type=Path, metavar="FOLDER", help="a new folder")
    command.set_defaults(run=awkward.build)

    command = commands.add_parser("score", help="score any system's matches")
    command.add_argument("truth", type=Path, metavar="CSV", help="a suite's right answers, such as SET/hard.csv")
    command.add_argument("matches", type=Path, metavar="MATCHES", help="a file of JSON Lines")
    command.add_argument("--threshold", type=float, default=-math.inf, help="leave out records that score less")
    command.set_defaults(run=print_score)

    options = vars(parser.parse_args())
    options.pop("run")(**options)


if __name__ == "__main__":
    main()
