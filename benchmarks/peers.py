"""Runs audfprint2 and Chromaprint on the yardstick's 4 s suites, and writes their matches for accuracy.py to score."""

import argparse
import ctypes
import ctypes.util
import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import soundfile
from search import add_yardstick_argument

from acd_core.excerpts import read_mono

# Both systems work at this rate.
RATE_HZ = 11_025
# This runs audfprint with its own reader of WAV files, so that it does not start ffmpeg for each file.
AUDFPRINT = "import audfprint2.utils.audio as a, audfprint2.cli as c; a.HAVE_FFMPEG = False; c.main()"

# Each match is a query, a reference and a score.
Found = Iterator[tuple[str, str, float]]


def converted(folder: Path, target: Path) -> list[Path]:
    """Return the folder's files as mono WAV at RATE_HZ, written in the new folder `target`."""
    target.mkdir()
    for path in folder.iterdir():
        soundfile.write(
            target / f"{path.stem}.wav", np.concatenate(list(read_mono(path, RATE_HZ))).clip(-1, 1), RATE_HZ
        )
    return sorted(target.iterdir())


def audfprint(python: str, references: list[Path], queries: list[Path], scratch: Path) -> Found:
    """Score each query's best reference by the number of hashes that the two share."""
    command = [python, "-c", AUDFPRINT, "--density", "70", "--fanout", "6", "-C", "-d", scratch / "table.pklz"]
    subprocess.run([*command, "new", *references], check=True, capture_output=True)
    options = ["--min-count", "2", "--shifts", "1", "--verbose", "match"]
    done = subprocess.run([*command, *options, *queries], check=True, capture_output=True, text=True)
    for query, reference, count in re.findall(
        r"Matched (\S+) .* as (\S+) at .* with +(\d+) of", done.stdout + done.stderr
    ):
        yield query, reference, int(count)


def chromaprint(references: list[Path], queries: list[Path]) -> Found:
    """Slide each query along every reference, and score the best place by how many more bits agree than by chance."""
    library = ctypes.CDLL(ctypes.util.find_library("chromaprint"))
    library.chromaprint_new.restype = ctypes.c_void_p
    context = ctypes.c_void_p(library.chromaprint_new(1))

    def codes(path: Path) -> np.ndarray:
        samples = soundfile.read(path, dtype="int16")[0]
        found, size = ctypes.POINTER(ctypes.c_uint32)(), ctypes.c_int()
        library.chromaprint_start(context, RATE_HZ, 1)
        library.chromaprint_feed(context, samples.tobytes(), len(samples))
        library.chromaprint_finish(context)
        library.chromaprint_get_raw_fingerprint(context, ctypes.byref(found), ctypes.byref(size))
        return np.array(found[: size.value], np.uint32)

    stored = list(map(codes, references))
    joined = np.concatenate(stored)
    owners = np.repeat(np.arange(len(stored)), list(map(len, stored)))
    for query in queries:
        if len(own := codes(query)):
            errors = sum(np.bitwise_count(np.roll(joined, -n) ^ code).astype(np.int16) for n, code in enumerate(own))
            yield str(query), str(references[owners[errors.argmin()]]), (16 * len(own) - errors.min()) / len(own) ** 0.5


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_yardstick_argument(parser)
    parser.add_argument("out", type=Path, help="a folder for the matches")
    parser.add_argument("--python", default=sys.executable, help="a Python that has PyPI's audfprint2 installed")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        references = converted(arguments.yardstick / "references", scratch / "references")
        suites = {
            suite: converted(arguments.yardstick / "queries" / suite, scratch / suite) for suite in ("easy", "hard")
        }
        queries = [path for paths in suites.values() for path in paths]
        peers = {
            "audfprint2": list(audfprint(arguments.python, references, queries, scratch)),
            "Chromaprint": list(chromaprint(references, queries)),
        }
    for peer, found in peers.items():
        (arguments.out / peer).mkdir(parents=True, exist_ok=True)
        for suite in suites:
            rows = [
                {"query": q, "reference": r, "score": float(s)} for q, r, s in found if Path(q).parent.name == suite
            ]
            (arguments.out / peer / f"{suite}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))


if __name__ == "__main__":
    main()
