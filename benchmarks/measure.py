"""Runs commands, and measures their time and memory."""

import json
import os
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from threading import Event, Thread

ACD = [sys.executable, "-m", "acd_core"]
# On arrays of these sizes, extra BLAS threads only wait in a busy loop, which would inflate every program's CPU time.
ENVIRONMENT = os.environ | {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
MEMORY_POLL_S = 0.25


@dataclass(frozen=True)
class Cost:
    cpu_s: float
    wall_s: float
    # The peak memory of all the command's processes together, not counting files that they map.
    private_mb: float

    def __add__(self, other: "Cost") -> "Cost":
        """Return the cost of running the two commands one after the other."""
        return Cost(self.cpu_s + other.cpu_s, self.wall_s + other.wall_s, max(self.private_mb, other.private_mb))


def library_info(db: Path) -> dict:
    """Return what `acd info` says of a library."""
    return json.loads(subprocess.check_output([*ACD, "info", "--db", db, "--format", "jsonl"]))


def cpu_seconds(*command: object, out: Path | str = os.devnull) -> float:
    """Run a command with its messages shown, and return the CPU time of it and the processes that it waits for."""
    before = os.times()
    with open(out, "wb") as stdout:
        status = subprocess.call(list(map(str, command)), env=ENVIRONMENT, stdout=stdout)
    if status:
        sys.exit(f"exit status {status} from {command[:6]}")
    after = os.times()
    return after.children_user + after.children_system - before.children_user - before.children_system


def run(*command: object, statuses: tuple[int, ...] = (0,), out: Path | str = os.devnull) -> Cost:
    """Run a command quietly, and measure it with the processes that it waits for. Exit unless it ends in `statuses`."""
    # Imported here, so that the benchmarks that do not measure memory run without psutil.
    import psutil

    sizes_mb = [0.0]
    ended = Event()

    def poll_memory() -> None:
        while not ended.wait(MEMORY_POLL_S):
            with suppress(psutil.Error):
                memories = [each.memory_info() for each in (process, *process.children(recursive=True))]
                sizes_mb.append(sum(memory.rss - memory.shared for memory in memories) / 1e6)

    with open(out, "wb") as stdout:
        started_s = time.monotonic()
        process = psutil.Popen(
            list(map(str, command)), env=ENVIRONMENT, stdin=subprocess.DEVNULL, stdout=stdout, stderr=subprocess.DEVNULL
        )
        Thread(target=poll_memory, daemon=True).start()
        _, wait_status, usage = os.wait4(process.pid, 0)
    ended.set()
    status = os.waitstatus_to_exitcode(wait_status)
    if status not in statuses:
        sys.exit(f"exit status {status} from {command[:6]}")
    return Cost(usage.ru_utime + usage.ru_stime, time.monotonic() - started_s, max(sizes_mb))
