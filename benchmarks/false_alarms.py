"""Counts false matches: between sounds that are only alike, and between unrelated audio and a large library."""

import argparse
import shutil
import subprocess
import sys
from collections import Counter
from itertools import count
from pathlib import Path

import numpy as np
import soundfile
import soxr
from search import add_yardstick_argument
from yardstick.scoring import figures, read_related, read_truth

import acd_core
from acd_core.excerpts import read_mono

RATE_HZ = 8000
# This many recordings are synthesised of each kind of sound.
N_ALIKE = 12


def alike(rng: np.random.Generator) -> dict[str, str]:
    """Return sox's effects for each kind of sound. Each call gives other recordings of the same kinds."""
    length_s, level_db = rng.uniform(3, 12), rng.uniform(-25, -6)
    hum = " ".join(f"synth sine mix {(50 + rng.normal(0, 0.02)) * n} 0 {rng.uniform(0, 100)}" for n in (7, 5, 3, 2, 1))
    claps = " ".join(
        f"synth pinknoise mix synth exp amod {rng.uniform(2.5, 5)} 0 {rng.uniform(0, 100)} 2" for _ in range(3)
    )
    start = f"synth {length_s}"
    return {
        "hum": f"{start} pinknoise vol 0.1 {hum} gain {level_db}",
        "tone": f"{start} sine {rng.choice([440, 1000, rng.uniform(200, 2000)])} gain {level_db}",
        "sweep": f"{start} sine {rng.uniform(100, 200)}+{rng.uniform(2000, 3000)} gain {level_db}",
        "noise": f"{start} {rng.choice(['white', 'pink', 'brown'])}noise gain {level_db}",
        "applause": f"{start} whitenoise {claps} bandpass 1500 1o reverb 60 norm {level_db}",
    }


def count_alike(work: Path) -> None:
    rng = np.random.default_rng(0)
    folder = work / "alike"
    if not folder.exists():
        folder.mkdir(parents=True)
        for number in range(N_ALIKE):
            for kind, effects in alike(rng).items():
                path = folder / f"{kind}-{number}.wav"
                subprocess.run(["sox", "-V1", "-n", "-r", "16000", "-b", "16", path, *effects.split()], check=True)
    with acd_core.Library.temporary() as library:
        library.add(folder)
        pairs = {(Path(m.query).stem, Path(m.reference).stem) for m in library.match(folder) if m.query != m.reference}
    false = Counter(query.split("-")[0] for query, _ in pairs)
    print(f"false pairs among {N_ALIKE} recordings each:", {kind: false[kind] for kind in alike(rng)})


def load(folder: Path, related: list[str]) -> list[np.ndarray]:
    """Return the samples of each file in the folder, except for those whose names hold one of `related`."""
    paths = [path for path in sorted(folder.iterdir()) if not any(name in path.name for name in related)]
    return [np.concatenate(list(read_mono(path, RATE_HZ))) for path in paths]


def write_hours(folder: Path, audio: np.ndarray, shifts: list[tuple[float, int]], hours: float, piece_s: int) -> None:
    """Play the audio at each shift, given as (semitones, direction), and cut `hours` of it into files of `piece_s`."""
    folder.mkdir(parents=True)
    numbers, rest = count(), np.zeros(0, np.float32)
    for semitones, direction in shifts:
        rest = np.concatenate([rest, soxr.resample(audio[::direction], RATE_HZ * 2 ** (semitones / 12), RATE_HZ, "LQ")])
        while len(rest) >= piece_s * RATE_HZ:
            if (number := next(numbers)) * piece_s >= hours * 3600:
                return
            soundfile.write(folder / f"{number}.wav", rest[: piece_s * RATE_HZ].clip(-1, 1), RATE_HZ)
            rest = rest[piece_s * RATE_HZ :]
    sys.exit("the yardstick has too little audio for so many hours")


def count_padded(yardstick: Path, work: Path, library_hours: float, query_hours: float) -> None:
    """Pad the references with audio that matches nothing, and search that library for the outsiders and the suites."""
    related = read_related(yardstick)
    if not (work / "queries").exists():
        # The padding is the references played backwards. Played forwards, even at an octave, they would be copies.
        backwards = [(semitones, -1) for semitones in np.linspace(-9, 9, 33)]
        references = np.concatenate(load(yardstick / "references", []))
        write_hours(work / "padding", references, backwards, library_hours - len(references) / RATE_HZ / 3600, 300)
        outsiders = np.random.default_rng(0).permutation(np.array(load(yardstick / "outsiders", related), object))
        shifts = [(semitones, 1) for semitones in (0, -1.3, 1.3, -2.6, 2.6, -3.9, 3.9, -0.6, 0.6)]
        write_hours(work / "queries", np.concatenate(outsiders), shifts, query_hours, 3600)
    shutil.rmtree(work / "library", ignore_errors=True)
    with acd_core.Library(work / "library") as library:
        library.add([yardstick / "references", work / "padding"])
        print(f"library: {library.info()['duration_s'] / 3600:.1f} h", flush=True)
        false = library.match(work / "queries")
        print(*(f"  {match.score:.3f} {match}" for match in false), sep="\n", file=sys.stderr)
        print(f"false matches in {query_hours:g} queries of an hour: {len(false)}", flush=True)
        for suite in ("easy", "hard"):
            records = [match.record() for match in library.match(yardstick / "queries" / suite)]
            scores = figures(records, read_truth(yardstick / f"{suite}.csv"), related)
            precision, recall = scores["reported_precision"], scores["reported_recall"]
            print(f"{suite}: precision {precision:.3f}, recall {recall:.3f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_yardstick_argument(parser)
    parser.add_argument("work", type=Path, help="gets 6 GB of audio, which a later run reuses")
    parser.add_argument("--library-hours", type=float, default=100, help="0 tests only the sounds that are alike")
    parser.add_argument("--query-hours", type=int, default=10)
    arguments = parser.parse_args()
    count_alike(arguments.work)
    if arguments.library_hours:
        count_padded(arguments.yardstick, arguments.work, arguments.library_hours, arguments.query_hours)


if __name__ == "__main__":
    main()
