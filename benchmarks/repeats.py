"""Measures `acd repeats` on a series with planted segments: what it finds, how exactly, and at what cost."""

import argparse
import json
import shutil
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
from episodes import Series
from measure import ACD, run
from yardstick.sources import DEFAULT_PACKAGE_CACHE, EXCLUDED, MUSIC_PACKAGES, SPEECH_PACKAGE, SUFFIXES, package_files

SPEECH_PACKAGES = (SPEECH_PACKAGE, "festvox-ru")
# A record is a planted airing if the two share this much of the time that either covers.
MIN_OVERLAP = 0.7


def files_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if path.suffix in SUFFIXES)


def packaged(packages: tuple[str, ...]) -> list[Path]:
    paths = [path for package in packages for path in package_files(package, DEFAULT_PACKAGE_CACHE).values()]
    return [path for path in paths if not EXCLUDED.search(path.stem)]


def overlap(one: dict, other: dict) -> float:
    starts, ends = sorted([one["start"], other["start"]]), sorted([one["end"], other["end"]])
    return (ends[0] - starts[1]) / (ends[1] - starts[0]) if Path(one["file"]).name == Path(other["file"]).name else 0


def score(records: list[dict], truth: list[dict]) -> None:
    """An airing is found only under its planted segment's own number, which is the one that most of its airings got."""
    pairs = [(each, planted) for each in records for planted in truth if overlap(each, planted) >= MIN_OVERLAP]
    numbers = defaultdict(Counter)
    for record, planted in pairs:
        numbers[planted["segment"]][record["segment"]] += 1
    number_of = {name: counts.most_common(1)[0][0] for name, counts in numbers.items()}
    right = [(record, planted) for record, planted in pairs if record["segment"] == number_of[planted["segment"]]]
    missed = [each for each in truth if not any(each is planted for _, planted in right)]
    wrong = [each for each in records if not any(each is record for record, _ in right)]
    for label, airings in (("missed", missed), ("wrong", wrong)):
        for airing in airings:
            print(f"  {label}: {airing}")
    n_talked_over, n_missed = (sum(each["voice_db"] is not None for each in airings) for airings in (truth, missed))
    print(f"found: {len(right)} of {len(truth)} airings; talked over: {n_talked_over - n_missed} of {n_talked_over}")
    false_segments = {record["segment"] for record in records} - set(number_of.values())
    print(f"false segments: {len(false_segments)}; wrong airings: {len(wrong)}")
    errors_s = [abs(record[edge] - planted[edge]) for record, planted in right for edge in ("start", "end")]
    print("edges: {:.2f} s at the median, {:.2f} s at the 95th percentile".format(*np.quantile(errors_s, [0.5, 0.95])))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, metavar="WORK", help="gets the episodes, which later runs reuse")
    parser.add_argument("--songs", type=Path, required=True, help="songs to play once each, choruses and all")
    parser.add_argument("--music", type=Path, help="tracks to cut the segments from, in place of the yardstick's")
    parser.add_argument("--episodes", type=int, default=50)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--only-build", action="store_true")
    arguments = parser.parse_args()
    folder, found, db = (arguments.work / name for name in ("episodes", "found.jsonl", "db"))
    if not folder.exists():
        music = files_in(arguments.music) if arguments.music else packaged(MUSIC_PACKAGES)
        series = Series(packaged(SPEECH_PACKAGES), music, arguments.seed)
        series.write(folder, arguments.episodes, 1800, files_in(arguments.songs))
    if arguments.only_build:
        return
    episodes = files_in(folder)
    for some in (episodes[: len(episodes) // 4], episodes[: len(episodes) // 2], episodes):
        indexing = run(*ACD, "index", *some, "--db", db)
        shutil.rmtree(db)
        cost = run(*ACD, "repeats", *some, "--format", "jsonl", out=found)
        ratios = f"{cost.cpu_s / indexing.cpu_s:.2f} in CPU time, {cost.wall_s / indexing.wall_s:.2f} by the clock"
        print(f"{len(some)} episodes: {cost.cpu_s / len(some):.2f} CPU s each, {cost.private_mb:.0f} MB in all")
        print(f"  as a multiple of indexing: {ratios}", flush=True)
    truth = json.loads((arguments.work / "truth.json").read_text())
    score(list(map(json.loads, found.read_text().splitlines())), truth)


if __name__ == "__main__":
    main()
