"""Opens a library's SQLite file in the way that is safe for this user on this host.

SQLite keeps readers and writers apart by way of its write-ahead log. A user who may not write cannot make that
log, and a second host cannot share it. They open the file as *immutable*: SQLite then takes no locks and never
looks for changes, so this module does both.
"""

from __future__ import annotations

import fcntl
import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from acd_core.decoding.sources import File
from acd_core.errors import LibraryError
from acd_core.storage.hosts import HostClaim
from acd_core.support.files import Stamp

FILE_NAME = "library.sqlite"
BUSY_TIMEOUT_S = 60.0
_N_OPEN_ATTEMPTS, _PAUSE_S = 5, 0.02


class _Stamps(NamedTuple):
    """Those of SQLite's three files, with None for one that is not there."""

    log: Stamp | None
    log_index: Stamp | None
    main: Stamp | None

    @classmethod
    def at(cls, directory: Path) -> _Stamps:
        # The main file is looked at last, because it is only certain to be at rest once the log has gone.
        return cls(*(_stamp(directory / f"{FILE_NAME}{suffix}") for suffix in ("-wal", "-shm", "")))


class Connection(sqlite3.Connection):
    directory: Path
    claim: HostClaim | None = None
    # Why nothing may be written through this connection, or empty if it may.
    write_refusal = ""
    # Set for an immutable connection that must look out for changes itself.
    stamps: _Stamps | None = None
    _has_waited_for_readers = False

    def close(self) -> None:
        super().close()
        if self.claim:
            self.claim.release()

    def is_outdated(self) -> bool:
        return self.stamps is not None and self.stamps != _Stamps.at(self.directory)

    def prepare_to_write(self) -> None:
        """Let immutable readers finish. Those that begin later find this connection's log, and use it."""
        if self.write_refusal:
            raise LibraryError(self.write_refusal)
        if not self._has_waited_for_readers:
            with folder_lock(self.directory, exclusive=True):
                self._has_waited_for_readers = True

    @contextmanager
    def verified(self) -> Iterator[None]:
        """Discard what an immutable connection read, errors included, if the file changed meanwhile.

        This happens only with a writer that does not wait: another program, another host, or one out of patience.
        """
        try:
            yield
        except Exception:
            self._refuse_if_changed()
            raise
        self._refuse_if_changed()

    def _refuse_if_changed(self) -> None:
        if self.stamps and self.stamps.main != _stamp(self.directory / FILE_NAME):
            raise LibraryError(f"the library in {self.directory} changed while it was being read: try again") from None


def may_write(directory: Path) -> bool:
    path = directory / FILE_NAME
    return os.access(directory, os.W_OK) and (os.access(path, os.W_OK) or not path.exists())


def read_only_refusal(directory: Path) -> str:
    return f"the library in {directory} is read-only, so it can only be listed and matched against"


def connect(directory: Path, *, read_only: bool = False) -> Connection:
    with ExitStack() as on_failure:
        claim = HostClaim(directory, read_only=read_only)
        on_failure.callback(claim.release)
        if claim.other_host:
            connection = _connect_from_another_host(directory, claim.other_host)
        else:
            connection = _connect_read_only(directory) if read_only else _open(directory, "")
        # An immutable connection does not use the log, so it must not keep other hosts from it.
        if connection.stamps is None:
            connection.claim = claim
            on_failure.pop_all()
        return connection


def connect_frozen(directory: Path) -> Connection:
    """The caller sees to it that the main file holds every change and stays as it is."""
    return _open(directory, "?immutable=1")


@contextmanager
def folder_lock(directory: Path, *, exclusive: bool = False) -> Iterator[None]:
    """Lock the folder itself, which needs no right to write. If that cannot be had in time, carry on without."""
    with ExitStack() as stack:
        with suppress(OSError):
            stack.callback(os.close, descriptor := os.open(directory, os.O_RDONLY))
            deadline_s = time.monotonic() + BUSY_TIMEOUT_S
            while time.monotonic() < deadline_s:
                with suppress(BlockingIOError):
                    fcntl.flock(descriptor, (fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH) | fcntl.LOCK_NB)
                    # Closing would not release it if a process has been forked since.
                    stack.callback(fcntl.flock, descriptor, fcntl.LOCK_UN)
                    break
                time.sleep(_PAUSE_S)
        yield


def _connect_read_only(directory: Path, n_attempts: int = _N_OPEN_ATTEMPTS) -> Connection:
    stamps = _Stamps.at(directory)
    if not (stamps.log and stamps.log_index):
        return _open(directory, "?immutable=1", stamps)
    connection = _open(directory, "?mode=ro")
    try:
        # From its first read on, this connection keeps the log from being deleted.
        connection.execute("PRAGMA user_version").fetchall()
    except sqlite3.Error:
        connection.close()
        if n_attempts == 1:
            raise
        # The owner may have closed the library, and deleted the log, a moment ago.
        time.sleep(_PAUSE_S)
        return _connect_read_only(directory, n_attempts - 1)
    return connection


def _connect_from_another_host(directory: Path, holder: str) -> Connection:
    refusal = f"the library in {directory} is in use on the host {holder}: run this there, or when it has finished"
    stamps = _Stamps.at(directory)
    if stamps.log and stamps.log.size_bytes:
        # The latest changes are in the log, and without them the answers would be stale.
        raise LibraryError(refusal)
    connection = _open(directory, "?immutable=1", stamps)
    connection.write_refusal = refusal
    return connection


def _open(directory: Path, read_only_options: str, stamps: _Stamps | None = None) -> Connection:
    uri = (directory / FILE_NAME).absolute().as_uri() + read_only_options
    connection = sqlite3.connect(
        uri, uri=True, timeout=BUSY_TIMEOUT_S, isolation_level=None, check_same_thread=False, factory=Connection
    )
    connection.directory, connection.stamps = directory, stamps
    connection.write_refusal = read_only_refusal(directory) if read_only_options else ""
    return connection


def _stamp(path: Path) -> Stamp | None:
    try:
        return File.at(path).stamp
    except OSError:
        return None
