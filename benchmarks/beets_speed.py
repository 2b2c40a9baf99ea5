"""Times `beet acd-dupes` beside `acd dupes`, and measures how much the plugin slows beets' other commands."""

import argparse
import os
import shutil
import subprocess
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median

import soundfile
from mediafile import MediaFile

from acd_core.cli.demo_music import RATE_HZ, compose

TRACKS_PER_ALBUM = 10
# One track in so many also gets a copy as an MP3.
COPY_EVERY = 50


def make_track(music: Path, number: int) -> None:
    album, track = divmod(number, TRACKS_PER_ALBUM)
    paths = [music / f"album{album}/{track}.flac"]
    if number % COPY_EVERY == 0:
        paths.append(music / f"copies/{number}.mp3")
    if not paths[-1].exists():
        tune = compose(number, 120 + number % 7)
        for path in paths:
            path.parent.mkdir(parents=True, exist_ok=True)
            soundfile.write(path, tune, RATE_HZ)
            tags = MediaFile(path)
            tags.update({"artist": "acd", "album": path.parent.name, "title": f"Tune {number}", "track": track + 1})
            tags.save()


def timed(*command: object) -> tuple[float, float]:
    """Return the wall and CPU seconds."""
    before, start_s = os.times(), time.perf_counter()
    subprocess.run(list(map(str, command)), check=True, stdout=subprocess.DEVNULL)
    after = os.times()
    cpu_s = after.children_user + after.children_system - before.children_user - before.children_system
    return time.perf_counter() - start_s, cpu_s


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="where the tracks are made, or found from an earlier run")
    parser.add_argument("--tracks", type=int, default=1000)
    arguments = parser.parse_args()
    music, home = arguments.work.absolute() / "music", arguments.work.absolute() / "beets"
    with ProcessPoolExecutor() as workers:
        list(workers.map(partial(make_track, music), range(arguments.tracks)))
    shutil.rmtree(home, ignore_errors=True)
    home.mkdir()
    (home / "config.yaml").write_text(f"directory: {music}\nplugins: [acd]\nimport: {{copy: no, write: no}}\n")
    os.environ["BEETSDIR"] = str(home)
    timed("beet", "import", "-A", music)

    core = timed("acd", "dupes", music)
    first = timed("beet", "acd-dupes")
    second = timed("beet", "acd-dupes")
    for name, (wall_s, cpu_s) in {"acd dupes": core, "first beet acd-dupes": first, "second": second}.items():
        print(f"{name:22}{wall_s:7.1f} s ({wall_s / core[0]:.3f}x){cpu_s:8.1f} CPU s ({cpu_s / core[1]:.3f}x)")
    # The runs with and without the plugin take turns, so that a change in the machine's load affects both alike.
    pairs = [(timed("beet", "ls")[0], timed("beet", "-P", "acd", "ls")[0]) for _ in range(21)]
    print(f"beet ls takes {median(off for _, off in pairs) * 1000:.0f} ms", end=", ")
    print(f"and the plugin adds {median(on - off for on, off in pairs) * 1000:.0f} ms")


if __name__ == "__main__":
    main()
