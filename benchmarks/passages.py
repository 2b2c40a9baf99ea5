"""Hides the yardstick's edited passages of 20 s in long files, and counts those that `match` and `dupes` find."""

import argparse
import json
import shutil
import tempfile
from itertools import batched
from pathlib import Path

import numpy as np
import soundfile
from measure import ACD, cpu_seconds
from search import add_yardstick_argument
from yardstick.programs import new_folder
from yardstick.scoring import Record, read_truth
from yardstick.sources import RATE_HZ

# A file holds this many passages, and before each of them 20 s of other music.
PASSAGES_PER_FILE = 3


def overlap(one: Record, other: Record) -> bool:
    starts_s, ends_s = ([float(row[field]) for row in (one, other)] for field in ("reference_start", "reference_end"))
    return one["reference"] == other["reference"] and max(starts_s) < min(ends_s)


def build(yardstick: Path, target: Path) -> None:
    """Write mixes/, originals/, and in pairs.json the name of each mix with that of each original in it."""
    truth = read_truth(yardstick / "long.csv")
    copies, others = ([row for row in truth if row["is_copy"] == flag] for flag in "10")
    # `dupes` reports a passage against only one of the files that hold it, so no two passages may overlap.
    copies = [row for number, row in enumerate(copies) if not any(overlap(row, other) for other in copies[:number])]
    pairs = set()
    with new_folder(target) as folder:
        (folder / "mixes").mkdir()
        (folder / "originals").mkdir()
        for number, group in enumerate(batched(zip(others, copies, strict=False), PASSAGES_PER_FILE, strict=False)):
            paths = [yardstick / "queries/long" / f"{row['query']}.wav" for pair in group for row in pair]
            samples = np.concatenate([soundfile.read(path)[0] for path in paths])
            soundfile.write(folder / "mixes" / f"{number}.flac", samples, RATE_HZ)
            pairs |= {(str(number), copy["reference"]) for _, copy in group}
        for path in (yardstick / "references").iterdir():
            if path.stem in {reference for _, reference in pairs}:
                shutil.copy(path, folder / "originals")
        (folder / "pairs.json").write_text(json.dumps(sorted(pairs)))


def reported_pairs(records: Path) -> set[frozenset[str]]:
    lines = map(json.loads, records.read_text().splitlines())
    return {frozenset(Path(record[side]).stem for side in ("query", "reference")) for record in lines}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_yardstick_argument(parser)
    parser.add_argument("work", type=Path, metavar="WORK", help="gets the files, which later runs reuse")
    arguments = parser.parse_args()
    work = arguments.work
    if not work.exists():
        build(arguments.yardstick, work)
    with tempfile.TemporaryDirectory() as db:
        cpu_seconds(*ACD, "index", work / "originals", "--db", db)
        cpu_seconds(*ACD, "match", work / "mixes", "--db", db, "--format", "jsonl", out=work / "match.jsonl")
    cpu_seconds(*ACD, "dupes", work / "originals", work / "mixes", "--format", "jsonl", out=work / "dupes.jsonl")
    pairs = set(map(frozenset, json.loads((work / "pairs.json").read_text())))
    by_match, by_dupes = (reported_pairs(work / f"{command}.jsonl") & pairs for command in ("match", "dupes"))
    print(f"Of {len(pairs)} pairs, match finds {len(by_match)}, and dupes finds {len(by_match & by_dupes)} of those.")


if __name__ == "__main__":
    main()
