"""Keeps a library on a shared disk to one host at a time.

SQLite's write-ahead log is indexed in shared memory, which two hosts cannot share. If both used the log,
each would overwrite what the other had committed.
"""

from __future__ import annotations

import fcntl
import os
import socket
import time
import weakref
from contextlib import suppress
from pathlib import Path

FILE_NAME = "host.lock"
# Another process that is only looking at the claim holds its lock for an instant, so a refusal is tried again.
_N_ATTEMPTS, _PAUSE_S = 5, 0.01


def this_host() -> tuple[str, str]:
    """Return an identity and a name. Containers have names of their own, but share their kernel's memory."""
    name = socket.gethostname()
    try:
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip(), name
    except OSError:
        return name, name


class HostClaim:
    """A file names the host that uses the log, and each of that host's connections holds a shared lock on it.

    The claim ends with the last lock, so neither a crash nor moving the library leaves anything to clear up.
    `other_host` is the name of the host that has the library, or empty if this one may use it.
    """

    def __init__(self, directory: Path, *, read_only: bool) -> None:
        self.other_host = ""
        self._closer = None
        # A disk that is full or has no locks cannot hold a claim, and the library must still open there.
        with suppress(OSError):
            descriptor = os.open(directory / FILE_NAME, os.O_RDONLY if read_only else os.O_RDWR | os.O_CREAT, 0o666)
            self._closer = weakref.finalize(self, os.close, descriptor)
            self.other_host = _claim(descriptor, read_only)
        if self.other_host:
            self.release()

    def release(self) -> None:
        if self._closer:
            self._closer()


def _claim(descriptor: int, read_only: bool) -> str:
    """Return the name of the host that holds the claim, or nothing once this one does."""
    identity, name = this_host()
    holder_name = ""
    for _ in range(_N_ATTEMPTS):
        fcntl.flock(descriptor, fcntl.LOCK_SH)
        holder, _separator, holder_name = os.pread(descriptor, 1024, 0).decode(errors="replace").partition("\n")
        if holder == identity:
            return ""
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            fcntl.flock(descriptor, fcntl.LOCK_UN)
            time.sleep(_PAUSE_S)
            continue
        try:
            if read_only:
                return ""
            os.ftruncate(descriptor, 0)
            os.pwrite(descriptor, os.fsencode(f"{identity}\n{name}"), 0)
            holder_name = ""
        finally:
            fcntl.flock(descriptor, fcntl.LOCK_UN)
    return holder_name
