"""Pipes an hour-long programme from ffmpeg to `acd stream`, and scores its events, its speed and its memory."""

import argparse
import json
import os
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import psutil
from measure import ACD
from programme import build
from search import add_yardstick_argument


def follow(
    programme: Path, library: Path, ffmpeg_options: Sequence[str] = (), program: Sequence[object] = ACD
) -> tuple[list[dict], float, list[tuple]]:
    """Stream the programme. Return the events, acd's CPU seconds, and samples of (bytes read, memory in MB)."""
    command = ["ffmpeg", "-nostdin", "-v", "error", *ffmpeg_options, "-i", programme, "-f", "wav", "-"]
    events = programme.with_suffix(".jsonl")
    with subprocess.Popen(command, stdout=subprocess.PIPE) as feeder:
        acd = psutil.Popen(
            [*program, "stream", "--db", library, "--format", "jsonl", "-o", events], stdin=feeder.stdout
        )
        memory = []
        while not (done := os.wait4(acd.pid, os.WNOHANG))[0]:
            memory.append((acd.io_counters().read_chars, acd.memory_info().rss / 1e6))
            time.sleep(0.5)
    _, status, usage = done
    if status:
        sys.exit("acd stream failed")
    return list(map(json.loads, events.read_text().splitlines())), usage.ru_utime + usage.ru_stime, memory


def score(events: list[dict], truth: list[dict]) -> None:
    """Print how many of the programme's references were found, how exactly and how soon, and the false events."""
    starts = {event["occurrence"]: event for event in events if event["event"] == "start"}
    ends = [event for event in events if event["event"] == "end"]
    assert sorted(end["occurrence"] for end in ends) == sorted(starts)

    def overlap(end: dict, played: dict) -> bool:
        return end["query_start"] < played["end_s"] and played["start_s"] < end["query_end"]

    def finds(end: dict, played: dict) -> bool:
        return overlap(end, played) and Path(end["reference"]).name == played["reference"]

    errors_s, delays_s, n_split = [], [], 0
    for played in truth:
        if not (found := [end for end in ends if finds(end, played)]):
            print("missed:", played, file=sys.stderr)
            continue
        n_split += len(found) > 1
        errors_s += [found[0]["query_start"] - played["start_s"], found[0]["query_end"] - played["end_s"]]
        delays_s.append(starts[found[0]["occurrence"]]["stream_time"] - played["start_s"])
    false = [end for end in ends if not any(finds(end, played) for played in truth)]
    for end in false:
        print("false:", starts[end["occurrence"]], file=sys.stderr)
    n_outside = sum(not any(overlap(end, played) for played in truth) for end in false)
    print(f"found {len(delays_s)} of {len(truth)} ({len(delays_s) / len(truth):.1%}); {n_split} in more than one pair")
    print(f"false events: {n_outside} in outsider audio, {len(false) - n_outside} during another reference")
    print(f"boundary error: median {np.median(np.abs(errors_s)):.2f} s")
    print("start after: median {:.1f} s, 95th percentile {:.1f} s".format(*np.percentile(delays_s, [50, 95])))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_yardstick_argument(parser)
    parser.add_argument("work", type=Path, help="where the programme is made, or found from an earlier run")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--hours", type=int, default=1, help="play it this many times, and watch the memory")
    arguments = parser.parse_args()
    programme, library = arguments.work / f"programme{arguments.seed}.mp3", arguments.work / "library"
    arguments.work.mkdir(parents=True, exist_ok=True)
    if not programme.with_suffix(".json").exists():
        build(arguments.yardstick, programme, length_s=3600, seed=arguments.seed)
    subprocess.run([*ACD, "index", arguments.yardstick / "references", "--db", library], check=True)
    subprocess.run([*ACD, "upgrade", "--db", library], check=True)
    truth = json.loads(programme.with_suffix(".json").read_text())

    events, cpu_s, memory = follow(programme, library, ["-stream_loop", str(arguments.hours - 1)])
    if arguments.hours == 1:
        score(events, truth)
    print(f"{len(events) // 2} occurrences in {events[-1]['stream_time'] / 3600:.2f} h, {memory[-1][0] / 1e9:.1f} GB")
    print(f"{events[-1]['stream_time'] / cpu_s:.0f}x real time on one core")
    quarters = [max(mb for n_bytes, mb in memory if n_bytes <= memory[-1][0] * n / 4) for n in (1, 2, 3, 4)]
    print("peak MB by the end of each quarter:", *map(round, quarters))


if __name__ == "__main__":
    main()
