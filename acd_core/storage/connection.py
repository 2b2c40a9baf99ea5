"""Opens a library's SQLite file in the way that is safe for this user on this host.

SQLite keeps readers and writers apart by way of its write-ahead log. A user who may not write cannot create that
log, and a second host cannot share it, so both open the file as *immutable*. SQLite then takes no locks and never
looks for changes, and this module does those two jobs instead.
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
from urllib.parse import quote

from acd_core.decoding.sources import File
from acd_core.errors import LibraryError
from acd_core.storage.hosts import HostClaim
from acd_core.support.files import Stamp

FILE_NAME = "library.sqlite"
# How long to wait for another process's lock. It is set by hand: a shorter wait gives up beside a slow transaction,
# and a longer one lets a stuck process hold up the others for longer.
BUSY_TIMEOUT_S = 60.0
# A read-only open fails if the owner deletes the log at that instant, so it is tried a few times. The same pause
# separates attempts at the folder's lock. Both values are set by hand.
_N_OPEN_ATTEMPTS = 5
_RETRY_PAUSE_S = 0.02


class _Stamps(NamedTuple):
    """The stamps of SQLite's three files. A file that does not exist has None."""

    log: Stamp | None
    log_index: Stamp | None
    main: Stamp | None

    @classmethod
    def at(cls, directory: Path) -> _Stamps:
        # The main file is looked at last, because it is certain to have stopped changing only once the log has gone.
        return cls(*(_stamp(directory / f"{FILE_NAME}{suffix}") for suffix in ("-wal", "-shm", "")))


class Connection(sqlite3.Connection):
    """A connection that knows whether it may write and, if it is immutable, whether the file has changed."""

    directory: Path
    # This host's claim to the log, which is held for as long as the connection is open.
    claim: HostClaim | None = None
    # The message that explains why this connection may not write. It is empty if the connection may.
    write_refusal = ""
    # The files' stamps when an immutable connection was opened. It is None for a normal connection, and for one from
    # `connect_frozen`, which never checks for changes.
    stamps: _Stamps | None = None
    _has_waited_for_readers = False

    def close(self) -> None:
        super().close()
        if self.claim:
            self.claim.release()

    def is_outdated(self) -> bool:
        """Say whether the files have changed under an immutable connection, which must then be opened again."""
        return self.stamps is not None and self.stamps != _Stamps.at(self.directory)

    def prepare_to_write(self) -> None:
        """Raise LibraryError if this connection may not write. Otherwise wait for immutable readers to finish.

        One wait is enough, because readers that begin later find this connection's log and use it.
        """
        if self.write_refusal:
            raise LibraryError(self.write_refusal)
        if not self._has_waited_for_readers:
            with folder_lock(self.directory, exclusive=True):
                self._has_waited_for_readers = True

    @contextmanager
    def verified(self) -> Iterator[None]:
        """Raise LibraryError if the file changes during the block, in place of any error that the change caused.

        Only a writer that does not wait for the folder's lock can do that: another program, another host, or a
        process whose wait has timed out.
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


@contextmanager
def as_library_errors(directory: Path) -> Iterator[None]:
    """Turn SQLite's errors into a LibraryError that names the library, and that gives advice if it is damaged."""
    try:
        yield
    except sqlite3.Error as error:
        advice = ": run `acd check`" if is_damage(error) else ""
        raise LibraryError(f"cannot use the library in {directory}: {error}{advice}") from error


def is_damage(error: BaseException | None) -> bool:
    """Say whether an error from SQLite means that the file is corrupt."""
    # The low byte of an extended result code is the primary code.
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    return code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB) or "Could not decode to UTF-8" in str(error)


def may_write(directory: Path) -> bool:
    path = directory / FILE_NAME
    return os.access(directory, os.W_OK) and (os.access(path, os.W_OK) or not path.exists())


def read_only_refusal(directory: Path) -> str:
    return f"the library in {directory} is read-only, so it can only be listed and matched against"


def connect(directory: Path, *, read_only: bool = False) -> Connection:
    """Open the library's file. The connection cannot write if it is `read_only`, or if another host has the library."""
    with ExitStack() as on_failure:
        claim = HostClaim(directory, read_only=read_only)
        on_failure.callback(claim.release)
        if claim.other_host:
            connection = _connect_from_another_host(directory, claim.other_host)
        elif read_only:
            connection = _connect_read_only(directory)
        else:
            connection = _open(directory, "")
        # An immutable connection does not use the log, so it must not keep other hosts from it.
        if connection.stamps is None:
            connection.claim = claim
            on_failure.pop_all()
        return connection


def connect_frozen(directory: Path) -> Connection:
    """Open the file without locks or checks. The caller ensures that it holds every change and stays as it is."""
    return _open(directory, "?immutable=1")


@contextmanager
def folder_lock(directory: Path, *, exclusive: bool = False) -> Iterator[None]:
    """Lock the folder itself, which needs no right to write. Carry on without the lock if it cannot be had in time."""
    mode = fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH
    with ExitStack() as stack:
        with suppress(OSError):
            descriptor = os.open(directory, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            deadline_s = time.monotonic() + BUSY_TIMEOUT_S
            while time.monotonic() < deadline_s:
                with suppress(BlockingIOError):
                    fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
                    # Closing the descriptor would not release the lock if a forked process still has a copy.
                    stack.callback(fcntl.flock, descriptor, fcntl.LOCK_UN)
                    break
                time.sleep(_RETRY_PAUSE_S)
        yield


def start_log(database: sqlite3.Connection) -> None:
    """Give a new file its write-ahead log. For this one statement, SQLite does not wait for another writer."""
    deadline_s = time.monotonic() + BUSY_TIMEOUT_S
    while True:
        try:
            database.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline_s:
                raise
        time.sleep(_RETRY_PAUSE_S)


def _connect_read_only(directory: Path, n_attempts: int = _N_OPEN_ATTEMPTS) -> Connection:
    """Share the owner's log if there is one, and otherwise open the file as immutable."""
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
        time.sleep(_RETRY_PAUSE_S)
        return _connect_read_only(directory, n_attempts - 1)
    return connection


def _connect_from_another_host(directory: Path, other_host: str) -> Connection:
    refusal = f"the library in {directory} is in use on the host {other_host}: run this there, or when it has finished"
    stamps = _Stamps.at(directory)
    if stamps.log and stamps.log.size_bytes:
        # The latest changes are in the log, and without them the answers would be stale.
        raise LibraryError(refusal)
    connection = _open(directory, "?immutable=1", stamps)
    connection.write_refusal = refusal
    return connection


def _open(directory: Path, read_only_options: str, stamps: _Stamps | None = None) -> Connection:
    # `Path.as_uri` gives the same, but imports an HTTP client to do so.
    uri = f"file://{quote(os.fsencode((directory / FILE_NAME).absolute()))}{read_only_options}"
    connection = sqlite3.connect(
        uri, uri=True, timeout=BUSY_TIMEOUT_S, isolation_level=None, check_same_thread=False, factory=Connection
    )
    connection.directory = directory
    connection.stamps = stamps
    connection.write_refusal = read_only_refusal(directory) if read_only_options else ""
    return connection


def _stamp(path: Path) -> Stamp | None:
    try:
        return File.at(path).stamp
    except OSError:
        return None
