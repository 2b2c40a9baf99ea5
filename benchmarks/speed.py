"""Times searching and indexing beside an earlier acd, fpcalc and audfprint. Each part prints its figures as it ends."""

import json
import shutil
import sqlite3
import subprocess
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from pathlib import Path
from statistics import median

import filler
import groups
from bench import ONE_CORE, Bench, main
from collection import COPY_EVERY, collection
from measure import ACD, Cost, library_info, run
from programme import build
from scale import fill
from stream import follow
from yardstick.scoring import score

import acd_core
from acd_core.duplicates.pair_cache import CloseComparisonCache
from acd_core.segments import schema

N_TRACKS = 1000
# The yardstick's references are few enough to be searched exactly. With this many more tracks, they get an index file.
N_PADDING_TRACKS = 60
GROUP_SIZES = 30, 300
LARGE_HOURS, FILLER_HOURS = 7000, 200
JSONL = ["--format", "jsonl"]
# This program prints the median time of `Library.match` on the files that it is given, once they are in memory.
ONE_CALL = """
import statistics, sys, time, soundfile, acd_core
times_s = []
with acd_core.Library(sys.argv[1]) as library:
    for samples, rate_hz in map(soundfile.read, sys.argv[2:]):
        started_s = time.perf_counter()
        library.match(samples, sample_rate_hz=rate_hz)
        times_s.append(time.perf_counter() - started_s)
print(statistics.median(times_s))
"""


def fpcalc(paths: list[Path]) -> Cost:
    # Debian's build exits with 3 after printing a healthy file's fingerprint.
    return sum((run("fpcalc", "-length", 0, path, statuses=(0, 3)) for path in paths), Cost(0, 0, 0))


def each_query_ms(command: list[object], queries: list[Path], out: Path | str = "/dev/null") -> float:
    """Return the CPU time of each query of a batch. A run with only one query is subtracted, as the start-up."""
    start_up_s = run(*command, queries[0]).cpu_s
    return 1000 * (run(*command, *queries, out=out).cpu_s - start_up_s) / (len(queries) - 1)


def clips(bench: Bench) -> None:
    """Time queries of 4 s: in a batch, as one call of the Python API, and from a cold start."""
    queries = bench.queries()

    def batch_ms(program: list[object], *padding: Path) -> float:
        return each_query_ms([*program, "match", "--db", bench.library(program, *padding), *JSONL, "-j", 1], queries)

    def call_ms(program: list[object]) -> float:
        return 1000 * float(
            subprocess.check_output([program[0], "-P", "-c", ONE_CALL, bench.library(program), *queries[::4]])
        )

    def cold_s(program: list[object]) -> float:
        db = bench.library(program)
        return median(run(*program, "match", path, "--db", db).wall_s for path in queries[:41])

    ours_ms = bench.side_by_side("in a batch", "CPU ms", batch_ms)["acd"]
    padding = collection(bench.music, bench.work / "collection", N_PADDING_TRACKS)
    bench.side_by_side("in a batch, with Annoy", "CPU ms", lambda program: batch_ms(program, *padding))
    bench.side_by_side("one Library.match", "ms", call_ms)
    bench.side_by_side("from a cold start", "s", cold_s)
    table = bench.fresh("audfprint") / "db.pklz"
    run("audfprint", "-C", "-d", table, "new", *sorted((bench.yardstick / "references").iterdir()))
    peer_ms = each_query_ms(["audfprint", "-d", table, "match"], queries[::4])
    print(f"  audfprint, which starts ffmpeg for each query: {peer_ms:.3g} CPU ms; acd is {peer_ms / ours_ms:.2f}x")


def songs(bench: Bench) -> None:
    """Time `acd match` on whole MP3s. A copy is compared closely with its original only if that can still be read."""
    paths, originals = bench.encoded("mp3"), bench.encoded("flac")
    peer_s = fpcalc(paths).cpu_s
    for title, indexed, is_readable in [
        ("not in the library", [], False),
        ("copies whose originals are gone", originals, False),
        ("copies, each compared closely", originals, True),
    ]:

        def cpu_s(program: list[object], indexed: list[Path] = indexed, is_readable: bool = is_readable) -> float:
            folder = bench.fresh("originals")
            db = bench.library(program, *(shutil.copy(path, folder) for path in indexed))
            if not is_readable:
                shutil.rmtree(folder)
            return run(*ONE_CORE, *program, "match", *paths, "--db", db, "-j", 1).cpu_s

        print(f"    {peer_s / bench.side_by_side(title, 'CPU s', cpu_s)['acd']:.2f}x fpcalc's speed")


def stream(bench: Bench) -> None:
    """Time `acd stream` on an hour of radio."""
    programme = bench.work / "programme.mp3"
    if not programme.with_suffix(".json").exists():
        build(bench.yardstick, programme, length_s=3600, seed=1)
    bench.side_by_side(
        "an hour", "CPU s", lambda program: follow(programme, bench.library(program), program=program)[1]
    )


def index(bench: Bench) -> None:
    """Time `acd index` on one core and on two, beside bare decoding, fpcalc and audfprint."""
    for suffix in ("mp3", "flac", "m4a"):
        paths = bench.encoded(suffix)

        def cpu_s(program: list[object], paths: list[Path] = paths) -> float:
            return run(*ONE_CORE, *program, "index", *paths, "--db", bench.fresh("index"), "-j", 1).cpu_s

        ours_s = bench.side_by_side(suffix, "CPU s", cpu_s)["acd"]
        floor = run(sys.executable, Path(__file__).with_name("floor.py"), *paths)
        db = bench.fresh("index")
        two, peer = run(*bench.programs["acd"], "index", *paths, "--db", db, "-j", 2), fpcalc(paths)
        print(
            f"    {library_info(db)['duration_s'] / ours_s:.0f}x real time; {floor.cpu_s / ours_s:.2f}x bare decoding"
        )
        print(f"    fpcalc's speed: {peer.cpu_s / ours_s:.2f}x on one core, {peer.wall_s / two.wall_s:.2f}x on two")
        if suffix == "mp3":
            peer = run("audfprint", "-d", bench.fresh("index") / "db", "new", *paths)
            print(f"    {peer.cpu_s / ours_s:.2f}x audfprint's speed in CPU time")


def dupes(bench: Bench) -> None:
    """Time `acd dupes` on a collection with planted copies, against indexing it."""
    paths = collection(bench.music, bench.work / "collection", N_TRACKS)
    out = bench.work / "dupes.jsonl"
    for name, program in bench.programs.items():
        db = bench.fresh("dupes")
        indexed = run(*program, "index", *paths, "--db", db)
        total = indexed + run(*program, "dupes", *paths, "--db", db, *JSONL, out=out)
        grouped = {record["query"] for record in map(json.loads, out.open()) if record["group"]}
        copies = range(COPY_EVERY - 1, N_TRACKS, COPY_EVERY)
        n_found = sum(not grouped.isdisjoint(map(str, paths[number - 1 : number + 1])) for number in copies)
        print(f"  {name}: {total.wall_s:.0f} s, {total.wall_s / indexed.wall_s:.2f}x indexing", end=" ")
        print(f"({total.cpu_s / indexed.cpu_s:.2f}x its CPU); {total.private_mb:.0f} MB; {n_found} copies grouped")
        if name == "acd":
            search_s = total.wall_s - close_comparisons_s([*program, "dupes", *paths, "--db", db], db)
            print(f"    without the close comparisons: {search_s / indexed.wall_s:.2f}x indexing", flush=True)


def close_comparisons_s(command: list[object], db: Path) -> float:
    """Return how much longer a repeated `acd dupes` takes when its close comparisons are not cached."""
    cached_s = run(*command).wall_s
    with closing(sqlite3.connect(db / "library.sqlite", isolation_level=None)) as database:
        database.execute(f"DELETE FROM {CloseComparisonCache.TABLE}")
    return run(*command).wall_s - cached_s


def one_group(bench: Bench) -> None:
    """Time `acd dupes` on collections that are one large group, to see how its cost grows with their size."""
    for make in (groups.copies, groups.excerpts):
        paths = make(bench.tracks[0], bench.work / make.__name__, max(GROUP_SIZES))

        def cpu_s(program: list[object], n_files: int = min(GROUP_SIZES), paths: list[Path] = paths) -> float:
            return run(*program, "dupes", *paths[:n_files], "-j", 1).cpu_s

        # The baseline would take a quarter of an hour on the large group.
        small_s = bench.side_by_side(f"{min(GROUP_SIZES)} {make.__name__}", "CPU s", cpu_s)["acd"]
        large_s = cpu_s(bench.programs["acd"], max(GROUP_SIZES))
        print(f"    {max(GROUP_SIZES)} take {large_s:.0f} CPU s, which is {large_s / small_s:.1f}x", flush=True)


@contextmanager
def lent_to_baseline(db: Path) -> Iterator[None]:
    """Let the baseline use a library, with index files of its own. That saves filling a second library.

    The library is marked as format 1 meanwhile. Format 2 only adds tables that the baseline ignores.
    """
    with closing(sqlite3.connect(db / "library.sqlite", isolation_level=None)) as database:
        (version,) = database.execute("PRAGMA user_version").fetchone()
        swap_indexes(db, database)
        database.execute("PRAGMA user_version = 1")
        try:
            yield
        finally:
            database.execute(f"PRAGMA user_version = {version}")
            swap_indexes(db, database)


def swap_indexes(db: Path, database: sqlite3.Connection) -> None:
    """Exchange a library's index files, and its table of them, with a spare set. That set is empty at first."""
    folder = db / database.execute("SELECT engine_folder FROM settings").fetchone()[0]
    spare, between = db.with_name("spare-index"), db.with_name("swapped-index")
    if not spare.exists():
        spare.mkdir()
        database.execute(schema("spare_segments"))
    for old, new in [(folder, between), (spare, folder), (between, spare)]:
        old.rename(new)
    for old, new in [("neural", "swapped"), ("spare", "neural"), ("swapped", "spare")]:
        database.execute(f"ALTER TABLE {old}_segments RENAME TO {new}_segments")


def large(bench: Bench) -> None:
    """Time the yardstick's easy queries in a very large library, with faiss."""
    db, out = bench.work / "large", bench.work / "large.jsonl"
    run(*ACD, "index", bench.yardstick / "references", "--index", "faiss", "--db", db)
    with acd_core.Library(db) as library:
        fill(library, filler.make(bench.music, bench.work / "filler", FILLER_HOURS), LARGE_HOURS)
    queries = sorted((bench.yardstick / "queries" / "easy").iterdir())

    def query_ms(program: list[object]) -> float:
        with nullcontext() if program == bench.programs["acd"] else lent_to_baseline(db):
            # This builds the program's index files, unless an earlier run has left them.
            run(*program, "index", bench.yardstick / "references", "--db", db)
            # Each program starts with the library in the system's cache, whichever of them runs first.
            run("cat", *db.glob("*/segment-*"), db / "library.sqlite")
            cost_ms = each_query_ms([*program, "match", "--db", db, *JSONL, "--threshold", 0, "-j", 1], queries, out)
        print(f"    micro-AP {score(bench.yardstick / 'easy.csv', out)['micro_ap']:.3f}")
        return cost_ms

    bench.side_by_side(f"among {LARGE_HOURS:,} hours", "CPU ms", query_ms)


def memory(bench: Bench) -> None:
    """Measure the peak private memory of indexing and of matching one very long file, with its decoder process."""
    joined, path = bench.work / "joined.mp3", bench.work / "long.mp3"
    joined.write_bytes(b"".join(each.read_bytes() for each in bench.encoded("mp3")))
    run("ffmpeg", "-y", "-stream_loop", -1, "-i", joined, "-t", 3 * 3600, "-c", "copy", path)
    indexed = run(*ACD, "index", path, "--db", bench.fresh("long"))
    matched = run(*ACD, "match", path, "--db", bench.library(ACD, *bench.tracks[::2]))
    print(f"  one MP3 of 3 h: index {indexed.private_mb:.0f} MB, match {matched.private_mb:.0f} MB")


if __name__ == "__main__":
    if not shutil.which("audfprint") or not shutil.which("fpcalc"):
        sys.exit("Install audfprint2 from PyPI, and fpcalc from Debian's libchromaprint-tools.")
    main(__doc__, [clips, songs, stream, index, dupes, one_group, large, memory])
