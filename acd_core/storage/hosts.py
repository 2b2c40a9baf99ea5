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
# A process that is only reading the claim holds its lock for an instant, so a refused claim is tried again. Both
# values are set by hand: fewer attempts give false refusals, and more delay every command on a second host.
_N_ATTEMPTS = 5
_RETRY_PAUSE_S = 0.01
# This is ample for a boot ID and a host name, which has at most 255 bytes.
_MAX_CLAIM_BYTES = 1024


def this_host() -> tuple[str, str]:
    """Return this host's identity, and its name for messages.

    The identity is the kernel's boot ID where there is one, because containers on one kernel have different names
    but can share memory.
    """
    name = socket.gethostname()
    try:
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip(), name
    except OSError:
        return name, name


class HostClaim:
    """One connection's share in its host's right to use the log.

    The file `host.lock` names the host that has the right, and each of that host's connections holds a shared lock
    on the file. The claim ends with the last lock, so neither a crash nor moving the library leaves anything to clear
    up. `other_host` is the name of the host that has the library, or is empty if this host may use it.
    """

    def __init__(self, directory: Path, *, read_only: bool) -> None:
        self.other_host = ""
        self._closer = None
        # A disk that is full or has no locks cannot hold a claim, and the library must still open there.
        with suppress(OSError):
            flags = os.O_RDONLY if read_only else os.O_RDWR | os.O_CREAT
            descriptor = os.open(directory / FILE_NAME, flags, 0o666)
            self._closer = weakref.finalize(self, os.close, descriptor)
            self.other_host = _claim(descriptor, read_only)
        if self.other_host:
            self.release()

    def release(self) -> None:
        if self._closer:
            self._closer()


def _claim(descriptor: int, read_only: bool) -> str:
    """Try to claim the library for this host. Return the name of another host that has it, or else an empty string."""
    identity, name = this_host()
    holder_name = ""
    for _ in range(_N_ATTEMPTS):
        fcntl.flock(descriptor, fcntl.LOCK_SH)
        claim = os.pread(descriptor, _MAX_CLAIM_BYTES, 0).decode(errors="replace")
        holder_identity, _separator, holder_name = claim.partition("\n")
        if holder_identity == identity:
            return ""
        # The file names another host, or none. An exclusive lock shows that no connection is using that claim.
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            fcntl.flock(descriptor, fcntl.LOCK_UN)
            time.sleep(_RETRY_PAUSE_S)
            continue
        try:
            if read_only:
                return ""
            # The next attempt takes the shared lock, and sees whether this host's name is still there.
            os.ftruncate(descriptor, 0)
            os.pwrite(descriptor, os.fsencode(f"{identity}\n{name}"), 0)
            holder_name = ""
        finally:
            fcntl.flock(descriptor, fcntl.LOCK_UN)
    return holder_name
