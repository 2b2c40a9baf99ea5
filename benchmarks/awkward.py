"""Puts the yardstick's awkward files through each of acd's interfaces, and prints those that are not read in full."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import beets.library
from measure import ACD

from acd_core import DecodeError, Library
from acd_core.excerpts import excerpts

# Files whose names start like this hold no audio that can be decoded.
NO_AUDIO = ("no_audio", "empty", "text", "list_", "m4a_cut")
# A file must match all but 0.3 s of ref.wav, or about half of it if the file was cut in half.
MIN_COVERAGE = 0.995
MIN_CUT_COVERAGE = 0.47


def records(*arguments: object, **options) -> list[dict]:
    done = subprocess.run([*ACD, *arguments, "--format", "jsonl"], capture_output=True, check=False, **options)
    assert b"Traceback" not in done.stderr, done.stderr
    return list(map(json.loads, done.stdout.splitlines()))


def coverages(found: Iterable[dict]) -> dict[str, float]:
    """Return the share of the reference that each query covers, by the query's file name."""
    return {Path(record["query"]).name: record["reference_coverage"] for record in found}


def min_coverage(path: Path) -> float:
    return MIN_CUT_COVERAGE if "_cut" in path.name else MIN_COVERAGE


def streamed(path: Path, db: Path, *, through_ffmpeg: bool) -> float:
    """Return the share of the reference that `acd stream` finds in the file."""
    command = ["ffmpeg", "-nostdin", "-v", "quiet", "-i", f"file:{path}", "-f", "wav", "-"]
    audio = subprocess.run(command, capture_output=True, check=False).stdout if through_ffmpeg else path.read_bytes()
    return sum(
        each["reference_coverage"] for each in records("stream", "--db", db, input=audio) if each["event"] == "end"
    )


def in_beets(files: list[Path], work: Path) -> set[str]:
    """Return the files that `beet acd-dupes` lists. They go straight into its database, since many have no tags."""
    (work / "config.yaml").write_text(f"plugins: acd\nlibrary: {work}/beets.db\ndirectory: {work}\n")
    library = beets.library.Library(str(work / "beets.db"), str(work))
    for path in files:
        library.add(beets.library.Item(path=os.fsencode(path), title="song", length=60))
    command = [sys.executable, "-m", "beets", "acd-dupes", "--json"]
    listing = subprocess.run(command, env=os.environ | {"BEETSDIR": str(work)}, capture_output=True, check=False).stdout
    return {path.name for path in files if json.dumps(str(path)).encode() in listing}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="a folder from `python -m benchmarks.yardstick awkward`")
    folder = parser.parse_args().folder.resolve()
    files = sorted(folder.iterdir())
    reference = folder / "ref.wav"
    # For each interface, this holds the share of the reference that it finds in each file.
    shares = defaultdict(dict)
    readable = [path for path in files if not path.name.startswith(NO_AUDIO)]
    with tempfile.TemporaryDirectory() as scratch:
        reference_db, full_db = Path(scratch, "reference"), Path(scratch, "full")
        with Library(reference_db) as library, Library(full_db) as whole:
            library.add(reference)
            tally = whole.add(folder)
            shares["python"] = coverages(match.record() for match in library.match_many(readable))
            pairs = [(entry, whole.entries([reference])[0]) for entry in whole.entries()]
            shares["index"] = coverages(match.record() for match in whole.compare(pairs))
        print("damaged:", *(Path(name).name for name in tally.damaged))
        for name, cause in tally.failures.items():
            print(f"refused {Path(name).name}: {cause}")
        shares["match"] = coverages(records("match", folder, "--db", reference_db))
        found = records("dupes", folder, "--db", full_db, "--html", Path(scratch, "dupes.html"))
        shares["dupes"] = coverages(found) | {Path(each["reference"]).name: 1 for each in found if each["group"]}
        print("groups:", len({each["group"] for each in found} - {None}))
        shares["beets"] = dict.fromkeys(in_beets(files, Path(scratch)), 1)
        for path in readable:
            shares["compare"] |= coverages(records("compare", path, reference))
            shares["stream"][path.name] = streamed(path, reference_db, through_ffmpeg=False)
            shares["ffmpeg | stream"][path.name] = streamed(path, reference_db, through_ffmpeg=True)
            try:
                shares["clips to label"][path.name] = len(excerpts(path, [(0, 60)], 8000)[0]) / 8000 / 60
            except DecodeError:
                continue
    for interface, covered in shares.items():
        short = {
            path.name: covered.get(path.name, 0) for path in readable if covered.get(path.name, 0) < min_coverage(path)
        }
        matched_without_audio = covered.keys() - {path.name for path in readable}
        print(
            f"{interface:16}{len(readable) - len(short)} of {len(readable)}",
            ascii(short) if short else "",
            matched_without_audio or "",
        )


if __name__ == "__main__":
    main()
