"""Runs a function in a forked copy of this process, which need not import again what this one has imported."""

from __future__ import annotations

import gc
import os
import signal
import subprocess
import time
import traceback
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import NoReturn

_POLL_INTERVAL_S = 0.001


def is_safe() -> bool:
    """Say whether this process is known to have one thread. A copy could wait for ever on another thread's lock."""
    try:
        return len(os.listdir("/proc/self/task")) == 1
    except OSError:
        return False


class Forked:
    """A child that is set up, and controlled, like a `subprocess.Popen` with a session of its own and no output."""

    def __init__(self, function: Callable[[], None], *, stdin: int, pass_fds: Collection[int]) -> None:
        self.returncode: int | None = None
        self.pid = os.fork()
        if not self.pid:
            _run(function, stdin, pass_fds)

    def poll(self) -> int | None:
        if self.returncode is None:
            try:
                pid, status = os.waitpid(self.pid, os.WNOHANG)
                self.returncode = os.waitstatus_to_exitcode(status) if pid else None
            except ChildProcessError:
                # If SIGCHLD is ignored, the system discards the status.
                self.returncode = 0
        return self.returncode

    def wait(self, timeout: float = float("inf")) -> int:
        deadline_s = time.monotonic() + timeout
        while (status := self.poll()) is None:
            if time.monotonic() > deadline_s:
                raise subprocess.TimeoutExpired("a forked process", timeout)
            time.sleep(_POLL_INTERVAL_S)
        return status

    def kill(self) -> None:
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, signal.SIGKILL)


def _run(function: Callable[[], None], stdin: int, pass_fds: Collection[int]) -> NoReturn:
    """Be the child. It must never return to the parent's code, nor run the parent's clean-up."""
    try:
        # The parent's objects must not be collected, because they would close descriptors that have been reused.
        gc.freeze()
        os.setsid()
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        os.dup2(stdin, 0)
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        for descriptor in set(map(int, os.listdir("/proc/self/fd"))) - {0, 1, 2, *pass_fds}:
            # One of them was the listing's own, and is closed already.
            with suppress(OSError):
                os.close(descriptor)
        function()
        os._exit(0)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)
