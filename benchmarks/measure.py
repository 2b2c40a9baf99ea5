"""What a command costs."""

import json
import os
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from threading import Event, Thread

import psutil

ACD = [sys.executable, "-m", "acd_core"]
# BLAS threads only spin on these sizes, and would inflate every program's CPU time.
ENVIRONMENT = os.environ | {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}


@dataclass(frozen=True)
class Cost:
    cpu_s: float
    wall_s: float
    # Of all its processes together, without the files that they map.
    private_mb: float

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(self.cpu_s + other.cpu_s, self.wall_s + other.wall_s, max(self.private_mb, other.private_mb))


def facts(db: Path) -> dict:
    return json.loads(subprocess.check_output([*ACD, "info", "--db", db, "--format", "jsonl"]))


def run(*command: object, statuses: tuple[int, ...] = (0,), out: Path | str = os.devnull) -> Cost:
    """Measure a command together with the processes that it waits for."""
    sizes_mb, ended = [0.0], Event()

    def watch() -> None:
        while not ended.wait(0.25):
            with suppress(psutil.Error):
                memories = [each.memory_info() for each in (process, *process.children(recursive=True))]
                sizes_mb.append(sum(memory.rss - memory.shared for memory in memories) / 1e6)

    with open(out, "wb") as stdout:
        started_s, quiet = time.monotonic(), dict.fromkeys(("stdin", "stderr"), subprocess.DEVNULL)
        process = psutil.Popen(list(map(str, command)), env=ENVIRONMENT, stdout=stdout, **quiet)
        Thread(target=watch, daemon=True).start()
        _, status, usage = os.wait4(process.pid, 0)
    ended.set()
    if (status := os.waitstatus_to_exitcode(status)) not in statuses:
        sys.exit(f"exit status {status} from {command[:6]}")
    return Cost(usage.ru_utime + usage.ru_stime, time.monotonic() - started_s, max(sizes_mb))
