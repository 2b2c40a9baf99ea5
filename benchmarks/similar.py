"""The Siamese paper's table on ESC-10, beside mean MFCCs, and the time of a search among 10,000 clips."""

import argparse
import subprocess
import time
from pathlib import Path

import numpy as np
import soundfile
from measure import ACD, run
from scipy.fft import dct

from acd_core import Library, Tally
from acd_core.excerpts import read_windows
from acd_core.tables import write_table
from acd_learning.classes import read_examples
from acd_similar.choices import Distance, Pairs
from acd_similar.model import Model
from acd_similar.search import Similar
from acd_similar.sets import measure
from acd_similar.texture import RATE_HZ, WINDOW_S, band_power

SEEDS, N_CLIPS = (0, 1, 2), 10_000


def mean_mfccs(path: str) -> np.ndarray:
    power = band_power(next(read_windows(path, RATE_HZ, WINDOW_S)))
    return dct(np.log(power / power.mean() + 1e-4), norm="ortho")[:, :20].mean(axis=0)


def accuracy(esc10: Path, work: Path) -> None:
    """The shipped model is unbalanced-0.onnx."""
    examples = read_examples(esc10 / "clips.csv", Tally())
    tested = [each for each in examples if Path(each.path).parent.name == "fold3"]
    taught = [each for each in examples if each not in tested]
    write_table(
        work / "taught.csv", ("file", "label", "recording"), (vars(each) | {"file": each.path} for each in taught)
    )
    known = np.array([mean_mfccs(each.path) for each in taught])
    systems = {"mean MFCC": [lambda path: (mean_mfccs(path) - known.mean(axis=0)) / known.std(axis=0)]}
    for pairs in Pairs:
        for seed in SEEDS:
            options = ["--pairs", pairs, "--seed", str(seed), "--out", out := work / f"{pairs}-{seed}.onnx"]
            subprocess.run(
                [*ACD, "similar-train", work / "taught.csv", "--work", work / "training", *options], check=True
            )
            systems.setdefault(pairs, []).append(Model(out).describe_file)
    for name, describers in systems.items():
        runs = [{each.path: describe(each.path) for each in tested} for describe in describers]
        for distance in Distance:
            figures = np.array([list(measure(tested, vectors, distance).values()) for vectors in runs])
            print(f"{name:11}{distance:10} MAP, P@1, P@25:", figures.mean(axis=0).round(3), "P@1:", figures[:, 1])


def speed(esc10: Path, work: Path) -> None:
    """Short clips keep the set-up quick. Any file has one vector, so a search costs the same whatever their length."""
    queries, rng = sorted((esc10 / "fold3").glob("*.ogg")), np.random.default_rng(0)
    if not (work / "clips").exists():
        (work / "clips").mkdir()
        sounds = [next(read_windows(path, 16_000, WINDOW_S)) for path in sorted(esc10.glob("fold[12]/*.ogg"))]
        for number in range(N_CLIPS):
            one, other = (sounds[n][:16_000] for n in rng.integers(len(sounds), size=2))
            soundfile.write(work / "clips" / f"{number}.wav", (one + rng.random() * other) / 2, 16_000)
    print("index:", run(*ACD, "index", work / "clips", "--db", work / "db"))
    for name in ("first", "second"):
        print(f"{name} command:", run(*ACD, "similar", queries[0], "--db", work / "db"))
    print("match command:", run(*ACD, "match", queries[0], "--db", work / "db"))
    with Library(work / "db") as library:
        searcher, times_s = Similar(library), [time.perf_counter()]
        for query in queries:
            searcher.search(query, 25)
            times_s.append(time.perf_counter())
    first_ms, *later_ms = np.diff(times_s) * 1000
    print(f"ms with decoding: first {first_ms:.0f}, median {np.median(later_ms):.0f}, worst {max(later_ms):.0f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=("accuracy", "speed"))
    parser.add_argument("esc10", type=Path, help="holds clips.csv and folds 1 to 3")
    parser.add_argument("work", type=Path)
    arguments = parser.parse_args()
    arguments.work.mkdir(parents=True, exist_ok=True)
    globals()[arguments.part](arguments.esc10, arguments.work)
