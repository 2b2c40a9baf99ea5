"""Times acd's other commands beside an earlier acd, each on a small input and on a large one."""

import os
import shutil
from pathlib import Path

import soundfile
from bench import Bench, main
from measure import ENVIRONMENT, run

from acd_core.cli.demo_music import RATE_HZ, compose

CLASSICAL_ENGINES = ("mask", "philips", "phones")
N_SMALL_FILES = 10_000


def wall_s(*command: object) -> float:
    return run(*command).wall_s


def clip_and_copy(bench: Bench) -> list[Path]:
    """Return 4 s of the first track as FLAC and as MP3."""
    paths = [bench.work / "clip.flac", bench.work / "clip.mp3"]
    for path in paths:
        run("ffmpeg", "-y", "-ss", 30, "-t", 4, "-i", bench.tracks[0], "-vn", path)
    return paths


def collections(bench: Bench) -> dict[str, list[Path]]:
    """Return a small collection and a large one, by title. A third of the large one's tracks have a copy."""
    paths = [*bench.encoded("flac"), *bench.encoded("mp3")[::3]]
    return {"2 clips": clip_and_copy(bench), f"{len(paths)} tracks": paths}


def compare(bench: Bench) -> None:
    tracks = [bench.encoded(suffix)[0] for suffix in ("flac", "mp3")]
    for title, (original, copy) in {"4 s": clip_and_copy(bench), "a track": tracks}.items():
        bench.side_by_side(title, "s", lambda program, pair=(copy, original): wall_s(*program, "compare", *pair))


def html(bench: Bench) -> None:
    """Time `acd dupes`, with its report."""
    page = bench.work / "report.html"
    for title, paths in collections(bench).items():
        bench.side_by_side(title, "s", lambda program, paths=paths: wall_s(*program, "dupes", *paths, "--html", page))


def similar(bench: Bench) -> None:
    """Time the first `acd similar` in a library, which describes every file, and then a second."""
    query = clip_and_copy(bench)[0]
    for name, program in bench.programs.items():
        command = [*program, "similar", query, "--db", bench.library(program)]
        print(f"  {name}: {wall_s(*command):.3g} s, and then {wall_s(*command):.3g} s")


def dataset(bench: Bench) -> None:
    """Time `acd dataset build`."""
    for tracks in bench.tracks[:6], bench.tracks:

        def build_s(program: list[object], tracks: list[Path] = tracks) -> float:
            return wall_s(*program, "dataset", "build", *tracks, "--out", bench.fresh("dataset") / "set")

        bench.side_by_side(f"{len(tracks)} tracks", "s", build_s)


def beets(bench: Bench) -> None:
    """Time the first `beet acd-dupes` after an import."""
    for title, paths in collections(bench).items():

        def first_run_s(program: list[object], paths: list[Path] = paths) -> float:
            home = bench.fresh("beets")
            (home / "config.yaml").write_text("plugins: [acd]\nimport: {copy: no, write: no, duplicate_action: keep}\n")
            ENVIRONMENT["BEETSDIR"] = os.fspath(home)
            beet = Path(program[0]).with_name("beet")
            run(beet, "import", "--noautotag", "--singletons", *paths)
            return wall_s(beet, "acd-dupes")

        bench.side_by_side(title, "s", first_run_s)


def classical(bench: Bench) -> None:
    """Time `acd match` with each classical engine, in a library of the tracks."""
    inputs = {"a clip": clip_and_copy(bench)[1:], "a track": bench.encoded("mp3")[:1]}
    for engine in CLASSICAL_ENGINES:
        for name, program in bench.programs.items():
            db = bench.fresh("classical")
            times_s = {"index": wall_s(*program, "index", *bench.encoded("flac"), "--engine", engine, "--db", db)}
            # The first query may have to compile the engine's loops.
            run(*program, "match", *inputs["a clip"], "--db", db)
            times_s |= {title: wall_s(*program, "match", *paths, "--db", db) for title, paths in inputs.items()}
            print(f"  {engine}, {name}:", ", ".join(f"{title} {time_s:.3g} s" for title, time_s in times_s.items()))


def rescan(bench: Bench) -> None:
    """Time indexing many small files, and then indexing them again when nothing or little has changed."""
    folder = bench.work / "small"
    tune = compose(0, 60)
    for number in range(N_SMALL_FILES):
        if not (path := folder / f"{number // 10}" / f"{number}.flac").exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            soundfile.write(path, tune[50 * number :][: 2 * RATE_HZ], RATE_HZ)
    extra = folder / f"extra{bench.tracks[0].suffix}"
    for name, program in bench.programs.items():
        extra.unlink(missing_ok=True)
        command = [*program, "index", folder, "--db", bench.fresh("small")]
        first_s, again_s = wall_s(*command), wall_s(*command)
        shutil.copy(bench.tracks[0], extra)
        print(f"  {name}: {first_s:.0f} s, again {again_s:.2f} s, with one new track {wall_s(*command):.2f} s")


if __name__ == "__main__":
    main(__doc__, [compare, html, similar, dataset, beets, classical, rescan])
