"""Puts the files from the yardstick's awkward.sh through every interface, and prints whatever falls short."""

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

NO_AUDIO = ("no_audio", "empty", "text", "list_", "m4a_cut")
# The least of ref.wav that must be covered: all but 0.3 s, or of a cut file about half.
WHOLE, HALF = 0.995, 0.47


def records(*arguments: object, **options) -> list[dict]:
    done = subprocess.run([*ACD, *arguments, "--format", "jsonl"], capture_output=True, check=False, **options)
    assert b"Traceback" not in done.stderr, done.stderr
    return list(map(json.loads, done.stdout.splitlines()))


def coverages(found: Iterable[dict], name: str = "query", share: str = "reference_coverage") -> dict[str, float]:
    return {Path(each[name]).name: each[share] for each in found}


def streamed(path: Path, db: Path, *, through_ffmpeg: bool) -> float:
    command = ["ffmpeg", "-nostdin", "-v", "quiet", "-i", f"file:{path}", "-f", "wav", "-"]
    audio = subprocess.run(command, capture_output=True, check=False).stdout if through_ffmpeg else path.read_bytes()
    return sum(
        each["reference_coverage"] for each in records("stream", "--db", db, input=audio) if each["event"] == "end"
    )


def in_beets(files: list[Path], work: Path) -> set[str]:
    """Return the files that `beet acd-dupes` lists. They are put in its database as they are, tags or none."""
    (work / "config.yaml").write_text(f"plugins: acd\nlibrary: {work}/beets.db\ndirectory: {work}\n")
    library = beets.library.Library(str(work / "beets.db"), str(work))
    for path in files:
        library.add(beets.library.Item(path=os.fsencode(path), title="song", length=60))
    command = [sys.executable, "-m", "beets", "acd-dupes", "--json"]
    listing = subprocess.run(command, env=os.environ | {"BEETSDIR": str(work)}, capture_output=True, check=False).stdout
    return {path.name for path in files if json.dumps(str(path)).encode() in listing}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="from awkward.sh")
    folder = parser.parse_args().folder.resolve()
    files, reference, shares = sorted(folder.iterdir()), folder / "ref.wav", defaultdict(dict)
    heard = [path for path in files if not path.name.startswith(NO_AUDIO)]
    with tempfile.TemporaryDirectory() as scratch:
        one, every = Path(scratch, "one"), Path(scratch, "every")
        with Library(one) as library, Library(every) as whole:
            library.add(reference)
            tally = whole.add(folder)
            shares["python"] = coverages(match.record() for match in library.match_many(heard))
            pairs = [(entry, whole.entries([reference])[0]) for entry in whole.entries()]
            shares["index"] = coverages(match.record() for match in whole.compare(pairs))
        print("damaged:", *(Path(name).name for name in tally.damaged))
        for name, cause in tally.failures.items():
            print(f"refused {Path(name).name}: {cause}")
        shares["match"] = coverages(records("match", folder, "--db", one))
        found = records("dupes", folder, "--db", every, "--html", Path(scratch, "dupes.html"))
        shares["dupes"] = coverages(found) | {Path(each["reference"]).name: 1 for each in found if each["group"]}
        print("groups:", len({each["group"] for each in found} - {None}))
        shares["beets"] = dict.fromkeys(in_beets(files, Path(scratch)), 1)
        for path in heard:
            shares["compare"] |= coverages(records("compare", path, reference))
            shares["stream"][path.name] = streamed(path, one, through_ffmpeg=False)
            shares["ffmpeg | stream"][path.name] = streamed(path, one, through_ffmpeg=True)
            try:
                shares["clips to label"][path.name] = len(excerpts(path, [(0, 60)], 8000)[0]) / 8000 / 60
            except DecodeError:
                continue
    for interface, covered in shares.items():
        short = {
            p.name: covered.get(p.name, 0)
            for p in heard
            if covered.get(p.name, 0) < (HALF if "_cut" in p.name else WHOLE)
        }
        invented = covered.keys() - {path.name for path in heard}
        print(f"{interface:16}{len(heard) - len(short)} of {len(heard)}", ascii(short) if short else "", invented or "")


if __name__ == "__main__":
    main()
