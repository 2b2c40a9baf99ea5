"""Times the close comparison beside decoding the same two files, through the decoders that acd runs for a user."""

import argparse
import os
import subprocess
import tempfile
import time
import tracemalloc
from collections import deque
from pathlib import Path

from threadpoolctl import threadpool_limits

from acd_core.comparing.close import compare_closely
from acd_core.comparing.kinds import Line
from acd_core.decoding.sources import File
from acd_core.plugins import installed_plugins
from acd_core.support.processes import keep_memory

MASTER = "master.flac"
COPIES = {
    "copy.mp3": "-b:a 192k",
    "copy.m4a": "-b:a 256k",
    "copy.opus": "-b:a 128k",
    "copy.ogg": "-c:a libvorbis -q:a 5",
    "hires.flac": "-ar 96000 -sample_fmt s32",
}


def ffmpeg(*arguments: object) -> None:
    subprocess.run(["ffmpeg", "-nostdin", "-v", "error", "-y", *map(str, arguments)], check=True)


def decode(paths: list[Path]) -> None:
    for path in paths:
        deque(File.at(path).audio(installed_plugins()).blocks, maxlen=0)


def compare(paths: list[Path]) -> None:
    found = compare_closely(*(File.at(path).audio(installed_plugins()) for path in paths), Line(length_s=60))
    assert not found.differences, found


def time_ratio(paths: list[Path]) -> float:
    """Return the time to compare the files over the time to decode them, each as the best of four runs."""
    times_s = {decode: [], compare: []}
    for work in [decode, compare] * 4:
        start_s = time.perf_counter()
        work(paths)
        times_s[work].append(time.perf_counter() - start_s)
    return min(times_s[compare]) / min(times_s[decode])


def peak_mb(paths: list[Path]) -> float:
    tracemalloc.start()
    compare(paths)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak_bytes / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("song", type=Path)
    parser.add_argument("--cores", type=int, default=2, help="how many to use; on one, the time is also the CPU time")
    arguments = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: arguments.cores])
    keep_memory()
    with tempfile.TemporaryDirectory() as scratch, threadpool_limits(1):
        master = Path(scratch, MASTER)
        ffmpeg("-i", arguments.song, "-vn", "-af", "volume=0.7", "-sample_fmt", "s16", master)
        for name, options in COPIES.items():
            copy = master.with_name(name)
            ffmpeg("-i", master, *options.split(), copy)
            print(f"{name:12}{time_ratio([copy, master]):.2f} times the time to decode both")
        for n_plays in (1, 16):
            paths = [master.with_name(f"{n_plays}.{suffix}") for suffix in ("mp3", "flac")]
            ffmpeg("-stream_loop", n_plays - 1, "-i", master, "-compression_level", 9, "-b:a", "256k", *paths)
            print(f"The song {n_plays} times over: {peak_mb(paths):.0f} MB at the peak")


if __name__ == "__main__":
    main()
