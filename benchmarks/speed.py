"""Times acd's commands beside fpcalc, audfprint and bare decoding. Each part prints its figures as it ends."""

import argparse
import json
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import numpy as np
import soundfile
from collection import COPY_EVERY, collection
from measure import ACD, Cost, library_info, run
from programme import build
from search import add_yardstick_argument
from stream import follow

import acd_core
from acd_core.cli.demo_music import RATE_HZ, compose

ENCODINGS = {"mp3": ["-b:a", "192k"], "flac": ["-sample_fmt", "s16"], "m4a": ["-c:a", "aac", "-b:a", "192k"]}
N_QUERIES, N_TRACKS, N_SMALL_FILES = 800, 1000, 10_000


@dataclass(frozen=True)
class Bench:
    """The command line's settings, and the audio and libraries that several parts share."""

    tracks: list[Path]
    music: Path
    yardstick: Path
    work: Path
    audfprint: str

    def fresh(self, name: str) -> Path:
        """Return an empty folder for a library."""
        path = self.work / "libraries" / name
        shutil.rmtree(path, ignore_errors=True)
        path.mkdir(parents=True)
        return path

    def encoded(self, suffix: str, name: str, *options: object) -> list[Path]:
        """Return the tracks as ffmpeg encodes them with `options`. They are kept in the folder `name`."""

        def make(track: Path) -> Path:
            if not (path := self.work / name / f"{track.stem}.{suffix}").exists():
                path.parent.mkdir(exist_ok=True)
                run("ffmpeg", "-i", track, "-vn", *options, path)
            return path

        with ThreadPoolExecutor(2) as threads:
            return list(threads.map(make, self.tracks))

    def references(self) -> Path:
        """Return a new library of the yardstick's references."""
        db = self.fresh("references")
        run(*ACD, "index", self.yardstick / "references", "--db", db)
        return db

    def queries(self) -> list[Path]:
        suites = [sorted((self.yardstick / "queries" / suite).iterdir()) for suite in ("easy", "hard")]
        return [path for paths in suites for path in paths[: N_QUERIES // 2]]


def fpcalc(paths: list[Path]) -> Cost:
    # Debian's build exits with 3 after printing a healthy file's fingerprint.
    return sum((run("fpcalc", "-length", 0, path, statuses=(0, 3)) for path in paths), Cost(0, 0, 0))


def analysis(bench: Bench) -> None:
    """Time the analysis alone, by giving each program mono WAV at the rate that it works at.

    The time that a program takes for a few seconds of audio is counted as its start-up, and is subtracted.
    """
    programs: dict[str, tuple[int, Callable[[list[Path]], Cost]]] = {
        "acd": (8000, lambda paths: run(*ACD, "index", *paths, "--db", bench.fresh("analysis"), "-j", 1)),
        "Chromaprint": (11_025, fpcalc),
        "audfprint": (11_025, lambda paths: run(bench.audfprint, "-d", bench.fresh("analysis") / "db", "new", *paths)),
    }
    speeds = {}
    for name, (rate_hz, program) in programs.items():
        tracks = bench.encoded("wav", f"mono-{rate_hz}", "-ac", 1, "-ar", rate_hz)
        samples = np.concatenate([soundfile.read(path, dtype="int16")[0] for path in tracks])
        # The audio is joined into a few long files, because two of the programs start a process for each file.
        parts = [*np.array_split(samples, 4), *np.array_split(samples[: 16 * rate_hz], 4)]
        paths = [bench.work / f"part{number}.wav" for number in range(len(parts))]
        for path, part in zip(paths, parts, strict=True):
            soundfile.write(path, part, rate_hz)
        speeds[name] = len(samples) / rate_hz / (program(paths[:4]).cpu_s - program(paths[4:]).cpu_s)
        print(f"  {name:12}{speeds[name]:6.0f} audio s per CPU s; acd is {speeds['acd'] / speeds[name]:.2f}x")


def index(bench: Bench) -> None:
    """Time `acd index` on one core and on two, beside bare decoding, fpcalc and audfprint."""
    for suffix, options in ENCODINGS.items():
        paths = bench.encoded(suffix, suffix, *options)
        floor = run(sys.executable, Path(__file__).with_name("floor.py"), *paths)
        # Without taskset, acd's decoder process would run on the second core.
        one = run("taskset", "-c", 0, *ACD, "index", *paths, "--db", bench.fresh("index"), "-j", 1)
        db = bench.fresh("index")
        two = run(*ACD, "index", *paths, "--db", db, "-j", 2)
        peer = fpcalc(paths)
        audio_s = library_info(db)["duration_s"]
        print(f"  {suffix}: {len(paths)} tracks, {audio_s / 3600:.2f} h; decoding alone {audio_s / floor.cpu_s:.0f}x")
        print(f"    one core:  {audio_s / one.cpu_s:.0f}x real time, {one.cpu_s / floor.cpu_s:.2f}x decoding's CPU")
        print(f"    two cores: {one.wall_s / two.wall_s:.2f}x one core, {peer.wall_s / two.wall_s:.2f}x fpcalc's speed")
        if suffix == "mp3":
            peer = run(bench.audfprint, "-d", bench.fresh("index") / "db", "new", *paths)
            print(f"    {peer.cpu_s / one.cpu_s:.2f}x audfprint's speed per CPU s")


def query(bench: Bench) -> None:
    """Time each query of a batch. The time of a run with only one query is counted as start-up, and is subtracted."""
    db = bench.references()
    table = bench.fresh("audfprint") / "db.pklz"
    queries = bench.queries()
    run(bench.audfprint, "-C", "-d", table, "new", *sorted((bench.yardstick / "references").iterdir()))
    programs = {
        "audfprint": [bench.audfprint, "-d", table, "match"],
        "acd": [*ACD, "match", "--db", db, "--format", "jsonl", "-j", 1],
        "acd, low effort": [*ACD, "match", "--db", db, "--format", "jsonl", "-j", 1, "--effort", "low"],
    }
    costs_ms = {}
    for name, command in programs.items():
        costs_ms[name] = 1000 * (run(*command, *queries).cpu_s - run(*command, queries[0]).cpu_s) / (len(queries) - 1)
        print(f"  {name:16}{costs_ms[name]:6.1f} CPU ms; {costs_ms['audfprint'] / costs_ms[name]:.1f}x audfprint")
    decoding = [run("ffmpeg", "-i", path, "-ac", 1, "-ar", 11_025, "-f", "s16le", "-").cpu_s for path in queries[:20]]
    print(f"  audfprint starts ffmpeg for each query, which takes {1000 * median(decoding):.0f} ms of that")


def cold(bench: Bench) -> None:
    """Time two commands whose cost is nearly all start-up."""
    db = bench.references()
    match_s = median(run(*ACD, "match", path, "--db", db).wall_s for path in bench.queries()[:11])
    print(f"  match one clip {match_s:.2f} s; --help {median(run(*ACD, '--help').wall_s for _ in range(11)):.2f} s")


def stream(bench: Bench) -> None:
    """Time `acd stream` on an hour of radio."""
    programme = bench.work / "programme.mp3"
    if not programme.with_suffix(".json").exists():
        build(bench.yardstick, programme, length_s=3600, seed=1)
    db = bench.references()
    for effort in ("normal", "low"):
        _, cpu_s, memory = follow(programme, db, [], ["--effort", effort])
        print(f"  {effort} effort: {3600 / cpu_s:.0f}x real time, {max(mb for _, mb in memory):.0f} MB")


def dupes(bench: Bench) -> None:
    """Time `acd dupes` on a collection with planted copies, and measure the library's size with each index."""
    paths = collection(bench.music, bench.work / "collection", N_TRACKS)
    db, out = bench.fresh("dupes"), bench.work / "dupes"
    indexed = run(*ACD, "index", *paths, "--db", db)
    searched = indexed + run(*ACD, "dupes", *paths, "--db", db, "--format", "jsonl", out=out)
    groups = {record["query"]: record["group"] for record in map(json.loads, out.open()) if record["group"]}
    copies = range(COPY_EVERY - 1, N_TRACKS, COPY_EVERY)
    n_found = sum(str(paths[number]) in groups or str(paths[number - 1]) in groups for number in copies)
    print(f"  index {indexed.wall_s:.0f} s, dupes {searched.wall_s:.0f} s: {searched.wall_s / indexed.wall_s:.2f}x")
    print(f"  {n_found} of {len(copies)} planted copies grouped; {searched.private_mb:.0f} MB")
    for name in ("annoy", "faiss"):
        run(*ACD, "index", "--index", name, "--db", db)
        info = library_info(db)
        print(f"  on disk with {name}: {info['size_bytes'] / 1e6 / (info['duration_s'] / 3600):.2f} MB an hour")


def rescan(bench: Bench) -> None:
    """Time indexing many small files, and then indexing them again when nothing or little has changed."""
    folder = bench.work / "small"
    tune = compose(0, 60)
    for number in range(N_SMALL_FILES):
        if not (path := folder / f"{number // 10}" / f"{number}.flac").exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            soundfile.write(path, tune[50 * number :][: 2 * RATE_HZ], RATE_HZ)
    extra = folder / f"extra{bench.tracks[0].suffix}"
    extra.unlink(missing_ok=True)
    command = [*ACD, "index", folder, "--db", bench.fresh("small")]
    first, again = run(*command), run(*command)
    shutil.copy(bench.tracks[0], extra)
    print(f"  {N_SMALL_FILES:,} files of 2 s: index {first.wall_s:.0f} s, again {again.wall_s:.2f} s", end=", ")
    print(f"with one new track {run(*command).wall_s:.2f} s")


def api(bench: Bench) -> None:
    """Time the Python API on arrays, so that nothing is decoded."""

    def timed(name: str, work: Callable[[], object], n_runs: int = 1) -> None:
        times_s = []
        for _ in range(n_runs):
            started_s = time.monotonic()
            work()
            times_s.append(time.monotonic() - started_s)
        print(f"  {name:44}{median(times_s):8.3f} s")

    tracks = [
        soundfile.read(path, dtype="float32")[0] for path in bench.encoded("wav", "mono-11025", "-ac", 1, "-ar", 11_025)
    ]
    hour = np.concatenate(tracks)[: 3600 * 11_025]
    second, clip, whole = (acd_core.Clip(part, 11_025) for part in (hour[200_000:211_025], hour[200_000:244_100], hour))
    timed("compare 1 s with 4 s", lambda: acd_core.compare(second, clip), 9)
    timed("compare an hour with a quieter copy", lambda: acd_core.compare(acd_core.Clip(hour / 2, 11_025), whole))
    with acd_core.Library(bench.references()) as library:
        timed("match 1 s", lambda: library.match(second), 9)
        timed("match 4 s", lambda: library.match(clip), 9)
        timed("match an hour", lambda: library.match(whole))
        fresh = (acd_core.Clip(hour[start:][:11_025], 11_025) for start in range(300_000, len(hour), 11_025))
        timed("add 1 s", lambda: library.add(next(fresh)), 9)
        timed("add an hour", lambda: library.add(whole))


def memory(bench: Bench) -> None:
    """Measure the peak memory of indexing one very long file."""
    joined, path = bench.work / "joined.mp3", bench.work / "long.mp3"
    with joined.open("wb") as file:
        subprocess.run(["cat", *bench.encoded("mp3", "mp3", *ENCODINGS["mp3"])], stdout=file, check=True)
    run("ffmpeg", "-y", "-stream_loop", -1, "-i", joined, "-t", 3 * 3600, "-c", "copy", path)
    print(f"  index one MP3 of 3 h: {run(*ACD, 'index', path, '--db', bench.fresh('long')).private_mb:.0f} MB")


def main() -> None:
    parts = {part.__name__: part for part in (analysis, index, query, cold, stream, dupes, rescan, api, memory)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tracks", type=Path, help="a folder of full-length tracks, a few hours in all")
    parser.add_argument("music", type=Path, help="a folder with 250 tracks of two minutes or more")
    add_yardstick_argument(parser)
    parser.add_argument("work", type=Path, help="needs 15 GB; audio from an earlier run is used again")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--audfprint", default=shutil.which("audfprint"), help="the command from PyPI's audfprint2")
    arguments = parser.parse_args()
    if not arguments.audfprint or not shutil.which("fpcalc"):
        parser.error("install audfprint2 from PyPI, and fpcalc from Debian's libchromaprint-tools")
    arguments.work.mkdir(parents=True, exist_ok=True)
    tracks = sorted(arguments.tracks.iterdir())
    bench = Bench(tracks, arguments.music, arguments.yardstick, arguments.work.resolve(), arguments.audfprint)
    for name in arguments.only:
        print(name, flush=True)
        parts[name](bench)


if __name__ == "__main__":
    main()
