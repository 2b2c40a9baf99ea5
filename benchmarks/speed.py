"""Times the acd, audfprint and fpcalc commands side by side, on the same full-length MP3s and 4 s queries."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from acd_core import Library

ACD = [sys.executable, "-m", "acd_core"]
# BLAS threads only spin on these sizes, and would inflate every program's CPU time.
ENVIRONMENT = os.environ | {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}


@dataclass(frozen=True)
class Cost:
    cpu_s: float
    wall_s: float
    peak_mb: float


def run(*command: object, statuses: tuple[int, ...] = (0,)) -> Cost:
    """Measure a command together with the processes that it waits for."""
    started_s = time.monotonic()
    quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    process = subprocess.Popen(list(map(str, command)), env=ENVIRONMENT, **quiet)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode not in statuses:
        sys.exit(f"exit status {process.returncode} from {command[:5]}")
    return Cost(usage.ru_utime + usage.ru_stime, time.monotonic() - started_s, usage.ru_maxrss * 1024 / 1e6)


def indexing(tracks: list[Path], audfprint: str, scratch: Path) -> None:
    costs = {
        "acd index": run(*ACD, "index", *tracks, "--db", scratch / "all-cores"),
        "acd index -j 1": run(*ACD, "index", *tracks, "--db", scratch / "one-core", "-j", 1),
        "audfprint new": run(audfprint, "-d", scratch / "tracks.pklz", "new", *tracks),
        "acd dupes": run(*ACD, "dupes", *tracks),
    }
    # This build of fpcalc exits with 3 after printing a healthy MP3's fingerprint.
    each = [run("fpcalc", "-length", 0, track, statuses=(0, 3)) for track in tracks]
    costs["fpcalc -length 0"] = Cost(
        sum(c.cpu_s for c in each), sum(c.wall_s for c in each), max(c.peak_mb for c in each)
    )
    with Library(scratch / "one-core") as library:
        info = library.info()
    audio_s = info["duration_s"]
    print(f"{len(tracks)} tracks, {audio_s / 3600:.2f} h; library {info['size_bytes'] / 1e6:.1f} MB")
    for name, cost in costs.items():
        ratio = costs["audfprint new"].cpu_s / cost.cpu_s
        speed = f"{audio_s / cost.cpu_s:6.0f} audio s per CPU s"
        print(f"  {name:18}{speed}  {ratio:5.2f}x audfprint  {cost.wall_s:6.1f} s wall")


def querying(yardstick: Path, audfprint: str, scratch: Path, n_queries: int) -> None:
    references = sorted((yardstick / "references").iterdir())
    queries = [
        path
        for suite in ("easy", "hard")
        for path in sorted((yardstick / "queries" / suite).iterdir())[: n_queries // 2]
    ]
    run(*ACD, "index", *references, "--db", scratch / "references")
    run(audfprint, "-C", "-d", scratch / "references.pklz", "new", *references)
    costs = {
        "acd match": run(*ACD, "match", *queries, "--db", scratch / "references", "--format", "jsonl"),
        "audfprint match": run(audfprint, "-d", scratch / "references.pklz", "match", *queries),
    }
    print(f"{len(queries)} queries of 4 s against {len(references)} references")
    for name, cost in costs.items():
        print(f"  {name:18}{cost.cpu_s / len(queries) * 1000:6.1f} CPU ms a query")
    print(f"  one clip, cold    {run(*ACD, 'match', queries[0], '--db', scratch / 'references').wall_s:6.2f} s wall")


def memory(tracks: list[Path], scratch: Path) -> None:
    """Join the tracks over and over into one file of three hours."""
    # Not through this process, whose own peak a child would inherit.
    with (scratch / "joined.mp3").open("wb") as joined:
        subprocess.run(["cat", *tracks], stdout=joined, check=True)
    long_file = scratch / "three-hours.mp3"
    run("ffmpeg", "-stream_loop", -1, "-i", scratch / "joined.mp3", "-t", 3 * 3600, "-c", "copy", long_file)
    cost = run(*ACD, "index", long_file, "--db", scratch / "long")
    with Library(scratch / "long") as library:
        print(f"One file of {library.info()['duration_s'] / 3600:.2f} h")
    print(f"  acd index         {cost.peak_mb:6.0f} MB at the peak")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mp3s", type=Path, help="a folder of full-length MP3s")
    parser.add_argument("yardstick", type=Path, help="a folder made by the yardstick's build.py")
    parser.add_argument("--audfprint", default=shutil.which("audfprint"), help="the command from PyPI's audfprint2")
    parser.add_argument("--queries", type=int, default=400)
    arguments = parser.parse_args()
    if not arguments.audfprint or not shutil.which("fpcalc"):
        parser.error("install audfprint2 from PyPI, and fpcalc from Debian's libchromaprint-tools")
    tracks = sorted(arguments.mp3s.glob("*.mp3"))
    with tempfile.TemporaryDirectory() as scratch:
        indexing(tracks, arguments.audfprint, Path(scratch))
        querying(arguments.yardstick, arguments.audfprint, Path(scratch), arguments.queries)
        memory(tracks, Path(scratch))


if __name__ == "__main__":
    main()
