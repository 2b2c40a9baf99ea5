"""The library's SQLite file: which files hold which recordings."""

from __future__ import annotations

import logging
import os
import sqlite3
import time
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import astuple, dataclass, fields, replace
from functools import lru_cache
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
import platformdirs

from acd_core.comparing.profile import N_BANDS, Profile
from acd_core.decoding.sources import File, PathLike
from acd_core.errors import LibraryError, UsageError
from acd_core.records import clock
from acd_core.storage import connection, schema, verdicts
from acd_core.storage.drives import Drive
from acd_core.storage.schema import APPLICATION_ID, FORMAT_VERSION
from acd_core.storage.verdicts import Link, Verdicts, links_of
from acd_core.support.files import Stamp

Result = TypeVar("Result")

FILE_NAME = connection.FILE_NAME
_PROFILE_COLUMNS = ", ".join(column.name for column in fields(Profile))
_SELECT_ENTRIES = """
SELECT name, mount_point, file_system, size_bytes, modified_ns, changed_ns, duration_s, codec, lossless, damaged,
    bitrate_kbps, sample_rate_hz, n_channels, bit_depth, bandwidth_hz, sounding_s, id, samples_hash
FROM files JOIN recordings ON id = recording
"""


@dataclass(frozen=True)
class Entry:
    """A file in a library. Files with the same bytes share one `recording`."""

    path: str
    drive: Drive
    # As the file was when it was indexed.
    stamp: Stamp
    duration_s: float
    codec: str
    lossless: bool
    damaged: bool
    bitrate_kbps: float
    sample_rate_hz: int
    n_channels: int
    bit_depth: int
    bandwidth_hz: int
    sounding_s: float
    recording: int
    samples_hash: bytes

    @property
    def size_bytes(self) -> int:
        return self.stamp.size_bytes

    @property
    def modified_ns(self) -> int | None:
        """None for a clip that was added from memory."""
        return self.stamp.modified_ns

    def has_changed(self) -> bool:
        """Say whether the file may no longer hold what was indexed: its stamp differs, or it has gone.

        Renaming a file or linking to it moves its change time, so that counts too. A clip from memory has
        no file, and counts as changed only if a file has its name and could be mistaken for it.
        """
        if self.modified_ns is None:
            return os.path.isfile(self.path)
        return File(Path(self.path), self.stamp).has_changed()

    def unchanged_file(self) -> File | None:
        return None if self.modified_ns is None or self.has_changed() else File(Path(self.path), self.stamp)

    def describe_format(self) -> str:
        """Return words such as "mp3 128 kbps" or "flac, damaged"."""
        bitrate = "" if self.lossless else f" {self.bitrate_kbps:.0f} kbps"
        return self.codec + bitrate + (", damaged" if self.damaged else "")

    def describe(self) -> str:
        """Return the format and the length, such as "mp3 128 kbps, 3:20"."""
        return f"{self.describe_format()}, {clock(self.duration_s)}"


class Hashes(NamedTuple):
    content: bytes
    # Those of `Audio.coded`, if the decoder gives it.
    header: bytes | None = None
    coded: bytes | None = None


@dataclass(frozen=True)
class Recording:
    hashes: Hashes
    codec: str
    lossless: bool
    damaged: bool
    bitrate_kbps: float
    profile: Profile


class Renumbered(LibraryError):
    """An upgrade has given the recordings new numbers, and the old ones now stand for other files."""


class Catalogue:
    """`database` may be replaced between transactions, so take it afresh inside each one."""

    def __init__(self, directory: Path, *, frozen: bool = False, numbering: str | None = None) -> None:
        """With `frozen`, the caller sees to it that the file holds every change and stays as it is."""
        self.directory, self._frozen = directory, frozen
        # While this is set, a transaction raises Renumbered unless the engine's folder still has this name.
        self.numbering = numbering
        if frozen and not (directory / FILE_NAME).exists():
            raise LibraryError(f"a worker cannot see {directory}: --db must be on a disk that all of them share")
        self._read_only = not connection.may_write(directory)
        self._verdicts: dict[object, Verdicts] = {}
        with self._explained():
            self.database = self._connect()

    @property
    def is_blank(self) -> bool:
        return not self.database.execute("SELECT 1 FROM sqlite_master").fetchone()

    @property
    def format_version(self) -> int:
        return schema.format_version(self.database)

    def has_table(self, name: str) -> bool:
        return bool(self.database.execute("SELECT 1 FROM sqlite_master WHERE name = ?", (name,)).fetchone())

    @contextmanager
    def transaction(self, *, write: bool = False) -> Iterator[None]:
        """See one state of the library, and change it wholly or not at all."""
        with self._explained(), self._up_to_date(write), self.database:
            self.database.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            if self.numbering is not None and self.numbering != self.settings()[1]:
                raise Renumbered(f"the library in {self.directory} was upgraded while it was in use")
            if write and 0 < self.format_version < FORMAT_VERSION:
                schema.migrate(self.database)
            yield

    def with_fixed_numbers(self, work: Callable[[], Result]) -> Result:
        """Run work that holds recordings' numbers across transactions. If an upgrade changes them, run it again."""
        while True:
            with self.transaction():
                self.numbering = self.settings()[1]
            try:
                result = work()
                # This catches an upgrade that came after the work's last transaction.
                with self.transaction():
                    return result
            except Renumbered:
                continue
            finally:
                self.numbering = None

    def create(self, engine: str, engine_folder: str) -> None:
        schema.migrate(self.database)
        self.database.execute("INSERT INTO settings VALUES (?, ?)", (engine, engine_folder))
        self.database.execute(f"PRAGMA application_id = {APPLICATION_ID}")

    def settings(self) -> tuple[str, str]:
        """Return the engine's name, and the name of its folder, which changes with each upgrade."""
        engine, folder = self.database.execute("SELECT engine, engine_folder FROM settings").fetchone()
        return engine, folder

    def entries(self) -> list[Entry]:
        return list(map(_entry, self.database.execute(f"{_SELECT_ENTRIES} ORDER BY name")))

    def entry(self, name: str) -> Entry | None:
        row = self.database.execute(f"{_SELECT_ENTRIES} WHERE name = ?", (os.fsencode(name),)).fetchone()
        return _entry(row) if row else None

    def stamp(self, name: str) -> Stamp | None:
        """Return the stamp that a file had when it was added."""
        query = "SELECT size_bytes, modified_ns, changed_ns FROM files WHERE name = ?"
        row = self.database.execute(query, (os.fsencode(name),)).fetchone()
        return Stamp(*row) if row else None

    def names(self, recording: int) -> list[str]:
        rows = self.database.execute("SELECT name FROM files WHERE recording = ? ORDER BY name", (recording,))
        return [os.fsdecode(name) for (name,) in rows]

    def drives(self, recording: int) -> dict[str, Drive]:
        """Return the drive of each file that holds a recording."""
        query = "SELECT name, mount_point, file_system FROM files WHERE recording = ?"
        return {os.fsdecode(name): _drive(*drive) for name, *drive in self.database.execute(query, (recording,))}

    def recordings(self) -> list[int]:
        return [recording for (recording,) in self.database.execute("SELECT id FROM recordings")]

    def is_damaged(self, recording: int) -> bool:
        return bool(self.database.execute("SELECT damaged FROM recordings WHERE id = ?", (recording,)).fetchone()[0])

    def mark_for_reanalysis(self, recordings: Iterable[int]) -> list[str]:
        """Make these recordings' files, and any whose recording is lost, look new. Return all that are waiting so."""
        verdicts.keep_links(self.database)
        query = "UPDATE recordings SET content_hash = randomblob(16), header_hash = NULL WHERE id = ?"
        self.database.executemany(query, rows := [(recording,) for recording in recordings])
        self.database.executemany("UPDATE files SET changed_ns = -1 WHERE recording = ?", rows)
        self.database.execute("UPDATE files SET changed_ns = -1 WHERE recording NOT IN (SELECT id FROM recordings)")
        return [os.fsdecode(name) for (name,) in self.database.execute("SELECT name FROM files WHERE changed_ns = -1")]

    def find(self, hashes: Hashes) -> int | None:
        """Return the recording with the same bytes, or the same coded audio."""
        query = "SELECT id FROM recordings WHERE content_hash = ? OR (header_hash = ? AND coded_hash = ?)"
        row = self.database.execute(query, hashes).fetchone()
        return row[0] if row else None

    def has_header(self, header_hash: bytes) -> bool:
        return bool(self.database.execute("SELECT 1 FROM recordings WHERE header_hash = ?", (header_hash,)).fetchone())

    def with_samples(self, samples_hash: bytes) -> list[int]:
        rows = self.database.execute("SELECT id FROM recordings WHERE samples_hash = ?", (samples_hash,))
        return [recording for (recording,) in rows]

    def profile(self, recording: int) -> Profile | None:
        row = self.database.execute(f"SELECT {_PROFILE_COLUMNS} FROM recordings WHERE id = ?", (recording,)).fetchone()
        try:
            return replace(stored := Profile(*row), envelope=_unpacked(stored.envelope)) if row else None
        except (zlib.error, TypeError) as error:
            raise LibraryError(f"the library in {self.directory} is damaged: run `acd check`") from error

    def insert(self, recording: Recording) -> int:
        hashes, *head, profile = vars(recording).values()
        values = (*hashes, *head, profile.sounding_s, *astuple(replace(profile, envelope=_packed(profile.envelope))))
        columns = "content_hash, header_hash, coded_hash, codec, lossless, damaged, bitrate_kbps, sounding_s, "
        columns += _PROFILE_COLUMNS
        query = f"INSERT INTO recordings ({columns}) VALUES ({', '.join('?' * len(values))})"
        return self.database.execute(query, values).lastrowid or 0

    def link(self, name: str, recording: int, stamp: Stamp, drive: Drive) -> None:
        values = (os.fsencode(name), recording, *stamp, os.fsencode(drive.folder), drive.identity)
        self.database.execute("INSERT OR REPLACE INTO files VALUES (?, ?, ?, ?, ?, ?, ?)", values)

    def unlink(self, names: Iterable[str]) -> None:
        self.database.executemany("DELETE FROM files WHERE name = ?", [(os.fsencode(name),) for name in names])

    def delete_orphans(self) -> list[int]:
        """Delete the recordings that no file holds, and return their numbers."""
        verdicts.keep_links(self.database)
        orphans = self.database.execute("SELECT id FROM recordings EXCEPT SELECT recording FROM files").fetchall()
        self.database.executemany("DELETE FROM recordings WHERE id = ?", orphans)
        return [recording for (recording,) in orphans]

    def verdicts(self) -> Verdicts:
        """Return the users' verdicts. They are read again only when the library has changed."""
        database = self.database
        state = (database, database.execute("PRAGMA data_version").fetchone(), database.total_changes)
        if state not in self._verdicts:
            self._verdicts = {state: Verdicts(database, has_links=self.has_table(verdicts.TABLE))}
        return self._verdicts[state]

    def links(self, entry: Entry) -> set[Link]:
        """Return what ties the hash of a file's samples to what they were decoded from."""
        query = "SELECT coded_hash, content_hash FROM recordings WHERE id = ?"
        return links_of(entry.samples_hash, *self.database.execute(query, (entry.recording,)).fetchone())

    def overwrite(self, other: Catalogue) -> None:
        """Make `other` a copy of this catalogue in one step, even while it is being read."""
        with other._explained(), other._up_to_date(write=True):
            self.database.backup(other.database)
        other._verdicts = {}

    def _connect(self) -> connection.Connection:
        if self._frozen:
            database = connection.connect_frozen(self.directory)
        else:
            database = connection.connect(self.directory, read_only=self._read_only)
        try:
            self._check_format(database)
        except Exception:
            database.close()
            raise
        return database

    @contextmanager
    def _up_to_date(self, write: bool) -> Iterator[None]:
        """Do for an immutable connection what SQLite does for others: see what is new, and hold off writers."""
        with ExitStack() as guards:
            if self.database.stamps:
                guards.enter_context(connection.folder_lock(self.directory))
                # Another host may have finished with the library, and then this one can write.
                if write or self.database.is_outdated():
                    outdated, self.database = self.database, self._connect()
                    outdated.close()
                if self.database.stamps:
                    guards.enter_context(self.database.verified())
                else:
                    guards.close()
            if write:
                self.database.prepare_to_write()
            yield

    def _check_format(self, database: sqlite3.Connection) -> None:
        if not database.execute("SELECT 1 FROM sqlite_master").fetchone():
            database.execute("PRAGMA auto_vacuum = FULL")
            database.execute("PRAGMA journal_mode = WAL")
        elif database.execute("PRAGMA application_id").fetchone()[0] != APPLICATION_ID:
            raise LibraryError(f"{self.directory / FILE_NAME} is not an acd library")
        elif (version := schema.format_version(database)) > FORMAT_VERSION:
            raise LibraryError(
                f"the library in {self.directory} has format {version}, and this acd reads up to {FORMAT_VERSION}: "
                "install a newer acd"
            )
        # With a write-ahead log this cannot corrupt the file, and it spares a disk flush for each recording.
        database.execute("PRAGMA synchronous = NORMAL")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            advice = ": run `acd check`" * is_damage(error)
            raise LibraryError(f"cannot use the library in {self.directory}: {error}{advice}") from error


def locate(directory: PathLike | None, *, create: bool) -> Path:
    """Return a library's folder, by default in the user's data folder."""
    folder = (platformdirs.user_data_path("acd") if directory is None else Path(directory)).absolute()
    if os.fsencode(folder).decode(errors="replace") != str(folder):
        raise UsageError("the library's path is not UTF-8, and index files cannot be opened there")
    if create:
        folder.mkdir(parents=True, exist_ok=True)
    elif not (folder / FILE_NAME).exists():
        raise absence(folder)
    return folder


def absence(directory: Path) -> LibraryError:
    return LibraryError(f"there is no library in {directory}: `acd index` makes one")


def is_damage(error: BaseException | None) -> bool:
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    return code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB) or "Could not decode to UTF-8" in str(error)


@contextmanager
def freezing(directory: Path) -> Iterator[None]:
    """Move every change into the main file. An open snapshot then keeps later ones in the log."""
    holder, mover = Catalogue(directory), Catalogue(directory)

    def all_moved() -> bool:
        with mover._explained():
            busy, n_logged, n_moved = mover.database.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchone()
        return not busy and n_logged == n_moved

    with closing(holder.database), closing(mover.database):
        for attempt in count():
            if all_moved():
                with holder.transaction():
                    holder.settings()
                    # A writer may have slipped in.
                    if all_moved():
                        yield
                        return
            if attempt == 20:
                logging.getLogger("acd").warning(f"waiting for another process to finish reading {directory}")
            time.sleep(0.05)


def _entry(row: tuple[Any, ...]) -> Entry:
    name, mount_point, file_system, size_bytes, modified_ns, changed_ns, duration_s, codec, lossless, damaged = row[:10]
    drive, stamp = _drive(mount_point, file_system), Stamp(size_bytes, modified_ns, changed_ns)
    return Entry(os.fsdecode(name), drive, stamp, duration_s, codec, bool(lossless), bool(damaged), *row[10:])


@lru_cache
def _drive(mount_point: bytes, file_system: str) -> Drive:
    return Drive(os.fsdecode(mount_point), file_system)


def _packed(envelope: bytes) -> bytes:
    """Levels change little from frame to frame, and their steps compress by a third."""
    levels = np.frombuffer(envelope, np.uint8).reshape(-1, N_BANDS)
    return zlib.compress(np.diff(levels, axis=0, prepend=np.uint8(0)).tobytes(), level=1)


def _unpacked(blob: bytes) -> bytes:
    steps = np.frombuffer(zlib.decompress(blob), np.uint8).reshape(-1, N_BANDS)
    return steps.cumsum(axis=0, dtype=np.uint8).tobytes()
