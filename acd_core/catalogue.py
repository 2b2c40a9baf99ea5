"""The library's SQLite file: which files hold which recordings."""

from __future__ import annotations

import logging
import os
import sqlite3
import time
import zlib
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import astuple, dataclass, fields, replace
from functools import lru_cache
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import platformdirs

from acd_core import findings
from acd_core.drives import Drive
from acd_core.errors import LibraryError, UsageError
from acd_core.profile import N_BANDS, Profile
from acd_core.sources import File, PathLike, Stamp

FILE_NAME = "library.sqlite"
FORMAT_VERSION = 1
_APPLICATION_ID = int.from_bytes(b"acd\0")

_SCHEMA = """
CREATE TABLE settings (engine TEXT NOT NULL, engine_folder TEXT NOT NULL);
CREATE TABLE recordings (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    content_hash BLOB NOT NULL UNIQUE,
    header_hash BLOB,
    coded_hash BLOB,
    codec TEXT NOT NULL,
    lossless INTEGER NOT NULL,
    damaged INTEGER NOT NULL,
    bitrate_kbps REAL NOT NULL,
    sounding_s REAL NOT NULL,
    duration_s REAL NOT NULL,
    sample_rate_hz INTEGER NOT NULL,
    n_channels INTEGER NOT NULL,
    bit_depth INTEGER NOT NULL,
    bandwidth_hz INTEGER NOT NULL,
    samples_hash BLOB NOT NULL,
    stereo BLOB NOT NULL,
    envelope BLOB NOT NULL,
    spectrum BLOB NOT NULL
);
CREATE INDEX recordings_by_header ON recordings (header_hash, coded_hash);
CREATE INDEX recordings_by_samples ON recordings (samples_hash);
CREATE TABLE files (
    name BLOB PRIMARY KEY,
    recording INTEGER NOT NULL REFERENCES recordings,
    size_bytes INTEGER NOT NULL,
    modified_ns INTEGER,
    changed_ns INTEGER,
    mount_point BLOB NOT NULL,
    file_system TEXT NOT NULL
);
CREATE INDEX files_by_recording ON files (recording);
CREATE TABLE distinct_pairs (one BLOB NOT NULL, other BLOB NOT NULL, PRIMARY KEY (one, other))
"""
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
        try:
            return File.at(Path(self.path)).stamp != self.stamp
        except OSError:
            return True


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


class Catalogue:
    def __init__(self, directory: Path, *, frozen: bool = False) -> None:
        """With `frozen`, the caller sees to it that the file holds every change and stays as it is."""
        self.directory = directory
        if frozen and not (directory / FILE_NAME).exists():
            raise LibraryError(f"a worker cannot see {directory}: --db must be on a disk that all of them share")
        # On a read-only disk SQLite cannot make its shared-memory file, and must be told that nothing will change.
        self.is_fixed = frozen or not os.access(directory, os.W_OK)
        # Unless another user is writing, or was stopped: then the log holds the latest, and that file is there.
        has_log = not frozen and all((directory / f"{FILE_NAME}-{part}").exists() for part in ("wal", "shm"))
        uri = (directory / FILE_NAME).as_uri() + ("?mode=ro" if has_log else "?immutable=1") * self.is_fixed
        with self._explained():
            self.database = sqlite3.connect(uri, uri=True, timeout=60, isolation_level=None, check_same_thread=False)
            try:
                self._check_format()
            except Exception:
                self.database.close()
                raise

    @property
    def is_blank(self) -> bool:
        return not self.database.execute("SELECT 1 FROM sqlite_schema").fetchone()

    @contextmanager
    def transaction(self, *, write: bool = False) -> Iterator[None]:
        """See one state of the library, and change it wholly or not at all."""
        with self._explained(), self.database:
            self.database.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            yield

    def create(self, engine: str, engine_folder: str) -> None:
        for statement in (*_SCHEMA.split(";"), *findings.SCHEMA):
            self.database.execute(statement)
        self.database.execute("INSERT INTO settings VALUES (?, ?)", (engine, engine_folder))
        self.database.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
        self.database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")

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

    def spoil(self, recordings: Iterable[int]) -> list[str]:
        """Make these recordings' files, and any whose recording is lost, look new. Return all that are waiting so."""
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
        query = f"INSERT INTO recordings ({columns}) VALUES ({', '.join('?' * len(values))}) RETURNING id"
        return int(self.database.execute(query, values).fetchall()[0][0])

    def link(self, name: str, recording: int, stamp: Stamp, drive: Drive) -> None:
        values = (os.fsencode(name), recording, *stamp, os.fsencode(drive.folder), drive.identity)
        self.database.execute("INSERT OR REPLACE INTO files VALUES (?, ?, ?, ?, ?, ?, ?)", values)

    def unlink(self, names: Iterable[str]) -> None:
        self.database.executemany("DELETE FROM files WHERE name = ?", [(os.fsencode(name),) for name in names])

    def delete_orphans(self) -> list[int]:
        """Delete the recordings that no file holds, and return their numbers."""
        query = "DELETE FROM recordings WHERE id NOT IN (SELECT recording FROM files) RETURNING id"
        return [recording for (recording,) in self.database.execute(query).fetchall()]

    def distinct_pairs(self) -> set[frozenset[bytes]]:
        """Return the users' verdicts: pairs of sample hashes that are not duplicates."""
        return set(map(frozenset, self.database.execute("SELECT one, other FROM distinct_pairs")))

    def mark_distinct(self, samples_hashes: frozenset[bytes], *, distinct: bool = True) -> None:
        insert = "INSERT OR IGNORE INTO distinct_pairs VALUES (?, ?)"
        delete = "DELETE FROM distinct_pairs WHERE one = ? AND other = ?"
        self.database.execute(insert if distinct else delete, (min(samples_hashes), max(samples_hashes)))

    def overwrite(self, other: Catalogue) -> None:
        """Make `other` a copy of this catalogue in one step, even while it is being read."""
        with other._explained():
            self.database.backup(other.database)

    def _check_format(self) -> None:
        if self.is_blank:
            self.database.execute("PRAGMA auto_vacuum = FULL")
            self.database.execute("PRAGMA journal_mode = WAL")
        elif self.database.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
            raise LibraryError(f"{self.directory / FILE_NAME} is not an acd library")
        elif (version := self.database.execute("PRAGMA user_version").fetchone()[0]) > FORMAT_VERSION:
            raise LibraryError(
                f"the library in {self.directory} has format {version}, and this acd reads up to {FORMAT_VERSION}: "
                "install a newer acd"
            )
        # With a write-ahead log this cannot corrupt the file, and it spares a disk flush for each recording.
        self.database.execute("PRAGMA synchronous = NORMAL")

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
            if holder.is_fixed or all_moved():
                with holder.transaction():
                    holder.settings()
                    # A writer may have slipped in.
                    if holder.is_fixed or all_moved():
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
