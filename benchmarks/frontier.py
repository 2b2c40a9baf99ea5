"""Counts the copies that acd finds under each condition of the frontier set, which it builds if that is missing."""

import argparse
from collections import Counter
from pathlib import Path

from search import search
from yardstick import frontier
from yardstick.options import REPORTED_FOLD, REPORTED_SEED, add_audio_options
from yardstick.scoring import Record, best_matches, read_matches, read_related, read_truth, true_copies

from acd_core import DEFAULT_THRESHOLD

# A copy counts as found only if the record also says what was done to it, within these limits.
MAX_TEMPO_ERROR_SHARE = 0.03
MAX_SEMITONES_ERROR = 0.5


def describes(match: Record, copy: Record) -> bool:
    tempo_error_share = abs(match["tempo"] / float(copy["tempo"]) - 1)
    semitones_error = abs(match["semitones"] - float(copy["semitones"]))
    return tempo_error_share <= MAX_TEMPO_ERROR_SHARE and semitones_error <= MAX_SEMITONES_ERROR


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "work", type=Path, metavar="WORK", help="gets frontier/, which later runs reuse, and matches/frontier.jsonl"
    )
    add_audio_options(parser, songs=True)
    arguments = parser.parse_args()
    folder, matches = arguments.work / "frontier", arguments.work / "matches"
    if not folder.exists():
        audio = {"esc10": arguments.esc10, "songs": arguments.songs, "cache": arguments.cache}
        frontier.build(folder, **audio, seed=REPORTED_SEED, fold=REPORTED_FOLD)
    search(folder, matches, suites=["frontier"])

    truth = read_truth(folder / "frontier.csv")
    copies = true_copies(truth)
    reported = best_matches(read_matches(matches / "frontier.jsonl", DEFAULT_THRESHOLD), truth, read_related(folder))
    n_found = Counter(
        copy["edits"] for pair, copy in copies.items() if pair in reported and describes(reported[pair], copy)
    )
    for condition in frontier.CONDITIONS:
        print(f"{condition.name:12}{n_found[condition.name]:4} of {frontier.N_COPIES}")
    print(f"Found {n_found.total()} of {len(copies)} copies, with {len(reported.keys() - copies.keys())} false pairs.")


if __name__ == "__main__":
    main()
