"""Times the labelling loop at scale: a paper-sized dataset, a million scored pairs, and the backend's predictions."""

import argparse
import json
import shutil
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path
from statistics import median

import numpy as np
import psutil
import soundfile
from measure import ACD

from acd_core.cli.demo_music import RATE_HZ, compose, sped_up

PAPER_CLIPS, SOURCE_HZ = 75_626, 22_050
# Every so many sources, one is another's excerpt at another level.
COPY_EVERY = 500


def measured(*command: object) -> tuple[float, float]:
    """Return the wall seconds, and the peak MB of all its processes together, with shared pages counted once."""
    started_s, peak_bytes = time.monotonic(), 0
    process = psutil.Popen(list(map(str, command)), stdout=subprocess.DEVNULL)
    while True:
        try:
            peak_bytes = max(peak_bytes, sum(p.memory_full_info().pss for p in [process, *process.children(True)]))
            if process.wait(0.5):
                sys.exit(f"{command} failed")
            return time.monotonic() - started_s, peak_bytes / 1e6
        except (psutil.TimeoutExpired, psutil.NoSuchProcess, psutil.AccessDenied):
            continue


@cache
def notes() -> np.ndarray:
    """Four thousand half-second sounds, each with its own pitch, glide, timbre and decay."""
    hz, glide, ratio, depth, decay = np.random.default_rng(0).random((5, 4000, 1), np.float32)
    times_s = np.arange(SOURCE_HZ // 2, dtype=np.float32) / SOURCE_HZ
    phase = 2 * np.pi * 100 * 20**hz * times_s * (1 + (glide - 0.5) ** 3 * times_s)
    envelope = np.minimum(times_s * 200, 1) * np.exp(-12 * decay * times_s) * (1 - 2 * times_s)
    return 0.12 * envelope * np.sin(phase + 3 * depth * np.sin((1 + 2 * ratio) * phase))


def scatter(seed: int) -> np.ndarray:
    """A much quicker source than a composed tune."""
    rng, audio = np.random.default_rng(seed), np.zeros(round(4.5 * SOURCE_HZ), np.float32)
    for note, start in rng.integers([len(notes()), 4 * SOURCE_HZ], size=(40, 2)):
        audio[start : start + SOURCE_HZ // 2] += notes()[note]
    return audio


def make_source(folder: Path, number: int) -> None:
    if not (path := folder / f"{number // 1000}/{number}.wav").exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        audio = scatter(number) if number % COPY_EVERY != 1 else scatter(number - 1)[SOURCE_HZ // 2 :] / 2
        soundfile.write(path, audio, SOURCE_HZ)


def dataset(work: Path, n_clips: int) -> None:
    with ProcessPoolExecutor() as workers:
        list(workers.map(partial(make_source, work / "sources"), range(n_clips), chunksize=100))
    shutil.rmtree(work / "set", ignore_errors=True)
    wall_s, peak_mb = measured(*ACD, "dataset", "build", work / "sources", "--out", work / "set")
    left_out = {int(Path(row.split(",")[0]).stem) for row in (work / "set/left-out.csv").read_text().split()[1:]}
    planted = range(1, n_clips, COPY_EVERY)
    n_found = sum(bool({number, number - 1} & left_out) for number in planted)
    print(f"dataset of {n_clips:,} sources: {wall_s / 60:.1f} minutes, {peak_mb:.0f} MB")
    print(f"  {n_found} of {len(planted)} planted copies left out, and {len(left_out) - n_found} other sources")


def scoring(work: Path, n_queries: int = 50_000, per_query: int = 20) -> None:
    rng = np.random.default_rng(0)
    spans = "query_start,query_end,reference_start,reference_end"
    with (work / "truth.csv").open("w") as truth:
        print(f"query,reference,difficulty,edits,query_duration,{spans}", file=truth)
        for n in range(n_queries):
            print(
                f"q{n},{f'r{n}' * (n % 5 == 0)},{'easy' if n % 2 else 'hard'},a{n % 7} b{n % 8},4,0,4,0,4", file=truth
            )
    with (work / "matches.csv").open("w") as table, (work / "matches.jsonl").open("w") as lines:
        print(f"query,reference,score,{spans}", file=table)
        for n in range(n_queries):
            for other in [n, *rng.integers(n_queries, size=per_query - 1).tolist()]:
                score = rng.random() ** (0.1 if other == n and n % 5 == 0 else 9)
                record = {
                    "query": f"/set/queries/q{n}.flac",
                    "reference": f"/set/references/r{other}.flac",
                    "score": score,
                }
                record |= dict(zip(spans.split(","), (0.25, 3.875, 0.125, 3.75), strict=True))
                print(*record.values(), sep=",", file=table)
                rest = {
                    "kind": "edited-easy",
                    "query_coverage": 0.9,
                    "reference_coverage": 0.9,
                    "tempo": 1.0,
                    "semitones": 0.0,
                }
                print(json.dumps(record | rest), file=lines)
    for name in ("matches.csv", "matches.jsonl"):
        wall_s, peak_mb = measured(*ACD, "score", work / "truth.csv", work / name, "--reference-hours", 55)
        print(f"score {n_queries * per_query:,} pairs from {name}: {wall_s:.1f} s, {peak_mb:.0f} MB")


def predicting(work: Path) -> None:
    import httpx

    from acd_core.neural.model import shipped_model
    from acd_label_studio.connecting import adopt_model
    from acd_label_studio.workspace import Settings, Workspace, clip_url
    from acd_learning.selection import DEFAULT_ORDER

    shutil.rmtree(work / "labelling", ignore_errors=True)
    adopt_model(workspace := Workspace(work / "labelling"), shipped_model())
    workspace.save_settings(Settings("http://127.0.0.1:1", 1, "audio", DEFAULT_ORDER, "127.0.0.1", 9391))
    with subprocess.Popen([*ACD, "label", "serve", "--work", workspace.folder], stderr=subprocess.PIPE) as backend:
        backend.stderr.readline()
        client = httpx.Client(base_url="http://127.0.0.1:9391", trust_env=False, timeout=60)
        client.get("/health")
        for length_s in (8, 30):
            times_s = []
            for number in range(20):
                sides = {
                    "a": sped_up(compose(number + number % 2 * 99, length_s), 1.05),
                    "b": compose(number, length_s),
                }
                for side, audio in sides.items():
                    soundfile.write(workspace.audio / f"{side}.flac", sped_up(audio, 0.5), 2 * RATE_HZ)
                task, started_s = (
                    {"data": {side: clip_url("audio", f"{side}.flac") for side in sides}},
                    time.monotonic(),
                )
                assert client.post("/predict", json={"tasks": [task]}).json()["results"][0]["result"]
                times_s.append(time.monotonic() - started_s)
            print(f"predict a new pair of {length_s} s: median {median(times_s):.3f} s, worst {max(times_s):.3f} s")
        backend.terminate()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="needs 25 GB; sources from an earlier run are used again")
    parser.add_argument("parts", nargs="+", choices=["dataset", "score", "predict"])
    parser.add_argument("--clips", type=int, default=PAPER_CLIPS)
    arguments = parser.parse_args()
    arguments.work.mkdir(parents=True, exist_ok=True)
    parts = {"dataset": partial(dataset, n_clips=arguments.clips), "score": scoring, "predict": predicting}
    for part in arguments.parts:
        parts[part](arguments.work)


if __name__ == "__main__":
    main()
