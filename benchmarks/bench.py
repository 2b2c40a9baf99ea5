"""What speed.py and commands.py share: their options, the audio and libraries that they make, and the baseline.

The baseline is an earlier commit of acd. It and this checkout are each installed in a virtual environment of their own,
so that they start up alike, and are timed on one machine in one run.
"""

import argparse
import shutil
import subprocess
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from measure import run
from search import add_yardstick_argument

from acd_core.decoding.suffixes import SUFFIXES

CHECKOUT = Path(__file__).resolve().parent.parent
RELEASED_COMMIT = "bc1627a"
ENCODINGS = {"mp3": ["-b:a", "192k"], "flac": ["-sample_fmt", "s16"], "m4a": ["-c:a", "aac", "-b:a", "192k"]}
# Without this in front of a command, acd's decoder process would run on a second core.
ONE_CORE = ["taskset", "-c", 0]
N_QUERIES = 800


@dataclass(frozen=True)
class Bench:
    """The command line's settings, and the things that several parts of a benchmark use."""

    tracks: list[Path]
    music: Path
    yardstick: Path
    work: Path
    baseline_commit: str

    @cached_property
    def programs(self) -> dict[str, list[object]]:
        """The commands that start this checkout's acd and the baseline, by name. Both are installed on first use."""
        archive = self.work / f"{self.baseline_commit}.tar.gz"
        subprocess.run(["git", "archive", "-o", archive, self.baseline_commit], cwd=CHECKOUT, check=True)
        return {
            name: self._install(name, source) for name, source in [("acd", CHECKOUT), (self.baseline_commit, archive)]
        }

    def _install(self, name: str, source: Path) -> list[object]:
        python = self.work / name / "bin" / "python"
        if not python.exists():
            subprocess.run([sys.executable, "-m", "venv", self.work / name], check=True)
        requirement = f"audio-copy-detection[beets,classical,faiss] @ {source.as_uri()}"
        subprocess.run([python, "-m", "pip", "install", "--quiet", requirement], check=True)
        # With -P, Python does not import the acd_core that may be in the current folder.
        return [python, "-P", "-m", "acd_core"]

    def side_by_side(self, title: str, unit: str, cost: Callable[[list[object]], float]) -> dict[str, float]:
        """Print the `cost` of each program and their ratio, and return the costs by name."""
        costs = {name: cost(program) for name, program in self.programs.items()}
        ours, theirs = costs.values()
        print(f"  {title}: {ours:.3g} {unit}; {self.baseline_commit} {theirs:.3g}; {theirs / ours:.2f}x", flush=True)
        return costs

    def fresh(self, name: str) -> Path:
        """Return an empty folder for a library."""
        path = self.work / "libraries" / name
        shutil.rmtree(path, ignore_errors=True)
        path.mkdir(parents=True)
        return path

    def library(self, program: list[object], *paths: Path, options: Sequence[object] = ()) -> Path:
        """Return a new library of the yardstick's references and of `paths`, as `program` indexes them."""
        db = self.fresh("references")
        run(*program, "index", self.yardstick / "references", *paths, "--db", db, *options)
        return db

    def encoded(self, suffix: str, name: str = "", options: Sequence[object] = ()) -> list[Path]:
        """Return the tracks as ffmpeg encodes them with `options`, or as in ENCODINGS, in the folder `name`."""

        def make(track: Path) -> Path:
            if not (path := self.work / (name or suffix) / f"{track.stem}.{suffix}").exists():
                path.parent.mkdir(exist_ok=True)
                run("ffmpeg", "-i", track, "-vn", *(options or ENCODINGS[suffix]), path)
            return path

        with ThreadPoolExecutor(2) as threads:
            return list(threads.map(make, self.tracks))

    def queries(self) -> list[Path]:
        """Return queries of 4 s, half from each of the yardstick's `easy` and `hard` suites."""
        suites = [sorted((self.yardstick / "queries" / suite).iterdir()) for suite in ("easy", "hard")]
        return [path for paths in suites for path in paths[: N_QUERIES // 2]]


def main(description: str, parts: Sequence[Callable[[Bench], None]]) -> None:
    """Read the command line, and run the parts that it asks for."""
    by_name = {part.__name__: part for part in parts}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("tracks", type=Path, help="a folder of full-length tracks, about an hour in all")
    parser.add_argument("music", type=Path, help="a folder with 250 tracks of two minutes or more")
    add_yardstick_argument(parser)
    parser.add_argument("work", type=Path, help="needs 35 GB; audio from an earlier run is used again")
    parser.add_argument("--only", nargs="+", choices=by_name, default=by_name)
    parser.add_argument("--baseline", default=RELEASED_COMMIT, metavar="COMMIT", help="the commit to compare with")
    arguments = parser.parse_args()
    arguments.work.mkdir(parents=True, exist_ok=True)
    tracks = sorted(path for path in arguments.tracks.iterdir() if path.suffix.lower() in SUFFIXES)
    bench = Bench(tracks, arguments.music, arguments.yardstick, arguments.work.resolve(), arguments.baseline)
    for name in arguments.only:
        print(name, flush=True)
        by_name[name](bench)
