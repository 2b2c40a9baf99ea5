"""The catalogue: a library's SQLite file, which says which files hold which recordings.

A *recording* is one piece of audio, analysed once and known by its number. Several files may hold the same one.
"""

from __future__ import annotations

import json
import logging
import os
import sqlite3
import time
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from functools import lru_cache
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import platformdirs

from acd_core.comparing.profile import Profile
from acd_core.decoding.sources import File, PathLike, Source
from acd_core.errors import LibraryError, UsageError
from acd_core.storage import connection, schema, verdicts
from acd_core.storage.connection import FILE_NAME, as_library_errors
from acd_core.storage.drives import Drive
from acd_core.storage.entry import Entry
from acd_core.storage.recording import PROFILE_COLUMNS, Hashes, Recording, profile_from_row
from acd_core.storage.verdicts import Link, Verdicts, links_of
from acd_core.support.files import Stamp

# From `duration_s` on, the columns are in the order of the fields of Entry.
_SELECT_ENTRIES = """
SELECT name, mount_point, file_system, size_bytes, modified_ns, changed_ns, duration_s, codec, lossless, damaged,
    bitrate_kbps, sample_rate_hz, n_channels, bit_depth, bandwidth_hz, sounding_s, id, samples_hash, track
FROM {files} JOIN recordings ON id = recording
"""
_OLDER_FILES = "(SELECT *, '' AS track, NULL AS tags FROM files)"
# `freezing` tries again at this interval, and tells the user why it waits after about a second. Both are set by hand.
_FREEZE_RETRY_S = 0.05
_FREEZE_ATTEMPTS_BEFORE_WARNING = 20


class Settings(NamedTuple):
    engine: str
    # The name of the folder for the engine's own files. Each upgrade chooses a new one.
    engine_folder: str


class Renumbered(LibraryError):
    """An upgrade has given the recordings new numbers, so the old numbers now stand for other files."""


class Catalogue:
    """An open catalogue. Call its methods inside `transaction`.

    The `database` connection may be replaced between transactions, so do not keep it from one to the next.
    """

    def __init__(self, directory: Path, *, frozen: bool = False, expected_engine_folder: str | None = None) -> None:
        """Open the file. Pass `frozen` only while it holds every change and stays as it is, as under `freezing`."""
        self.directory = directory
        self._frozen = frozen
        # While this is set, a transaction raises Renumbered if an upgrade has given the engine another folder.
        self.expected_engine_folder = expected_engine_folder
        if frozen and not (directory / FILE_NAME).exists():
            raise LibraryError(f"a worker cannot see {directory}: --db must be on a disk that all of them share")
        self._read_only = not connection.may_write(directory)
        # Each of these holds at most one value, under the state of the library that it was read in.
        self._cached_entries: dict[object, list[Entry]] = {}
        self._cached_verdicts: dict[object, Verdicts] = {}
        with as_library_errors(directory):
            self.database = self._connect()

    @property
    def is_blank(self) -> bool:
        """Whether the file holds no library yet."""
        return schema.is_blank(self.database)

    @property
    def format_version(self) -> int:
        return schema.format_version(self.database)

    def has_table(self, name: str) -> bool:
        return bool(self.database.execute("SELECT 1 FROM sqlite_master WHERE name = ?", (name,)).fetchone())

    @contextmanager
    def transaction(self, *, write: bool = False) -> Iterator[None]:
        """Read one consistent state of the library and, with `write`, change it wholly or not at all.

        The first write to a library of an older format also migrates it.
        """
        with as_library_errors(self.directory), self._current_connection(write=write), self.database:
            self.database.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            if self.expected_engine_folder is not None and self.expected_engine_folder != self.settings().engine_folder:
                raise Renumbered(f"the library in {self.directory} was upgraded while it was in use")
            if write and 0 < self.format_version < schema.FORMAT_VERSION:
                schema.migrate(self.database)
            yield

    def with_fixed_numbers[Result](self, work: Callable[[], Result]) -> Result:
        """Run `work`, which keeps recordings' numbers across transactions, and rerun it if an upgrade changes them."""
        while True:
            with self.transaction():
                self.expected_engine_folder = self.settings().engine_folder
            try:
                result = work()
                # One more transaction detects an upgrade that came after the last one of `work`.
                with self.transaction():
                    return result
            except Renumbered:
                continue
            finally:
                self.expected_engine_folder = None

    def create(self, engine: str, engine_folder: str) -> None:
        """Make a blank file into an empty library."""
        schema.migrate(self.database)
        self.database.execute("INSERT INTO settings VALUES (?, ?)", (engine, engine_folder))
        self.database.execute(f"PRAGMA application_id = {schema.APPLICATION_ID}")

    def settings(self) -> Settings:
        return Settings(*self.database.execute("SELECT engine, engine_folder FROM settings").fetchone())

    def entries(self) -> list[Entry]:
        """List every file and clip, in order of name. They are read again only when the library has changed."""
        if (state := self._state()) not in self._cached_entries:
            rows = self._select_files(f"{_SELECT_ENTRIES} ORDER BY name")
            self._cached_entries = {state: list(map(_entry_from_row, rows))}
        return list(self._cached_entries[state])

    def entry(self, name: str) -> Entry | None:
        row = self._select_files(f"{_SELECT_ENTRIES} WHERE name = ?", os.fsencode(name)).fetchone()
        return _entry_from_row(row) if row else None

    def refreshed(self, earlier: Entry) -> Entry | None:
        """Return the entry with its current recording number, which an upgrade changes, or None if it was removed."""
        if current := self.entry(earlier.path):
            is_untouched_file = not earlier.is_clip and current.stamp == earlier.stamp
            if is_untouched_file or current.samples_hash == earlier.samples_hash:
                return current
        recordings = self.with_samples(earlier.samples_hash)
        return replace(earlier, recording=recordings[0]) if recordings else None

    def holds_as_it_is(self, file: File) -> bool:
        """Say whether a file was added with the stamp that it has now, and with the same choice of track."""
        query = "SELECT size_bytes, modified_ns, changed_ns, track FROM {files} WHERE name = ?"
        return bool(self._select_files(query, os.fsencode(file.name)).fetchone() == (*file.stamp, file.track))

    def tags(self, name: str) -> dict[str, str] | None:
        """Return the tags that a file had when it was added, or None if they were not stored or are damaged."""
        row = self._select_files("SELECT tags FROM {files} WHERE name = ?", os.fsencode(name)).fetchone()
        with suppress(TypeError, ValueError):
            return dict(json.loads(row[0]))
        return None

    def holds_any_under(self, path: str) -> bool:
        """Say whether the library has a file at an absolute path, or anywhere in a folder at that path."""
        folder = os.fsencode(os.path.join(path, ""))
        query = "SELECT 1 FROM files WHERE name = ? OR substr(name, 1, ?) = ?"
        return bool(self.database.execute(query, (os.fsencode(path), len(folder), folder)).fetchone())

    def names(self, recording: int) -> list[str]:
        """List the files that hold a recording, in order of name."""
        rows = self.database.execute("SELECT name FROM files WHERE recording = ? ORDER BY name", (recording,))
        return [os.fsdecode(name) for (name,) in rows]

    def drives(self, recording: int) -> dict[str, Drive]:
        """Map the name of each file that holds a recording to the file's drive."""
        query = "SELECT name, mount_point, file_system FROM files WHERE recording = ?"
        return {os.fsdecode(name): _drive(*drive) for name, *drive in self.database.execute(query, (recording,))}

    def recordings(self) -> list[int]:
        return [recording for (recording,) in self.database.execute("SELECT id FROM recordings")]

    def is_damaged(self, recording: int) -> bool:
        """Say whether some of a recording's audio could not be decoded."""
        return bool(self.database.execute("SELECT damaged FROM recordings WHERE id = ?", (recording,)).fetchone()[0])

    def mark_for_reanalysis(self, recordings: Iterable[int]) -> list[str]:
        """Make the next `add` analyse these recordings' files again, and any file whose recording has been lost.

        Return the names of all the files that are marked, including those that an earlier call marked.
        """
        verdicts.keep_links(self.database)
        rows = [(recording,) for recording in recordings]
        # No real file has these hashes or this change time, so neither the audio nor the file will be recognised.
        query = "UPDATE recordings SET content_hash = randomblob(16), header_hash = NULL WHERE id = ?"
        self.database.executemany(query, rows)
        self.database.executemany("UPDATE files SET changed_ns = -1 WHERE recording = ?", rows)
        self.database.execute("UPDATE files SET changed_ns = -1 WHERE recording NOT IN (SELECT id FROM recordings)")
        return [os.fsdecode(name) for (name,) in self.database.execute("SELECT name FROM files WHERE changed_ns = -1")]

    def find(self, hashes: Hashes) -> int | None:
        """Return the number of the recording with the same bytes or the same coded audio, if there is one."""
        query = "SELECT id FROM recordings WHERE content_hash = ? OR (header_hash = ? AND coded_hash = ?)"
        row = self.database.execute(query, hashes).fetchone()
        return row[0] if row else None

    def has_header(self, header_hash: bytes) -> bool:
        return bool(self.database.execute("SELECT 1 FROM recordings WHERE header_hash = ?", (header_hash,)).fetchone())

    def with_samples(self, samples_hash: bytes) -> list[int]:
        """List the recordings whose decoded samples have this hash."""
        rows = self.database.execute("SELECT id FROM recordings WHERE samples_hash = ?", (samples_hash,))
        return [recording for (recording,) in rows]

    def with_duration(self, shortest_s: float, longest_s: float) -> list[int]:
        """List the recordings whose lengths lie in a range."""
        query = "SELECT id FROM recordings WHERE duration_s BETWEEN ? AND ? ORDER BY id"
        return [recording for (recording,) in self.database.execute(query, (shortest_s, longest_s))]

    def profile(self, recording: int) -> Profile | None:
        """Return a recording's profile, or None if it has been removed. Raise LibraryError if it is damaged."""
        row = self.database.execute(f"SELECT {PROFILE_COLUMNS} FROM recordings WHERE id = ?", (recording,)).fetchone()
        try:
            return profile_from_row(row) if row else None
        except (zlib.error, TypeError) as error:
            raise LibraryError(f"the library in {self.directory} is damaged: run `acd check`") from error

    def insert(self, recording: Recording) -> int:
        """Store a new recording, and return its number."""
        columns = recording.columns()
        query = f"INSERT INTO recordings ({', '.join(columns)}) VALUES ({', '.join('?' * len(columns))})"
        return self.database.execute(query, list(columns.values())).lastrowid or 0

    def add_file(self, source: Source, recording: int, drive: Drive, tags: Mapping[str, str]) -> None:
        """Record that a file holds a recording, in place of whatever the file held before."""
        place = (os.fsencode(source.name), recording, *source.stamp, os.fsencode(drive.folder), drive.identity)
        details = (source.track if isinstance(source, File) else "", json.dumps(tags))
        self.database.execute("INSERT OR REPLACE INTO files VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", place + details)

    def forget_files(self, names: Iterable[str]) -> None:
        """Forget files. Their recordings stay until `delete_orphans`, so that a moved file can still claim its own."""
        self.database.executemany("DELETE FROM files WHERE name = ?", [(os.fsencode(name),) for name in names])

    def delete_orphans(self) -> list[int]:
        """Delete the recordings that no file holds, and return their numbers."""
        verdicts.keep_links(self.database)
        orphans = self.database.execute("SELECT id FROM recordings EXCEPT SELECT recording FROM files").fetchall()
        self.database.executemany("DELETE FROM recordings WHERE id = ?", orphans)
        return [recording for (recording,) in orphans]

    def verdicts(self) -> Verdicts:
        """Return the user's verdicts. They are read from the file again only when the library has changed."""
        if (state := self._state()) not in self._cached_verdicts:
            self._cached_verdicts = {state: Verdicts(self.database, has_links=self.has_table(verdicts.LINKS_TABLE))}
        return self._cached_verdicts[state]

    def links(self, entry: Entry) -> set[Link]:
        """Return the links from the hash of a file's samples to the hashes of what they were decoded from."""
        query = "SELECT coded_hash, content_hash FROM recordings WHERE id = ?"
        return links_of(entry.samples_hash, *self.database.execute(query, (entry.recording,)).fetchone())

    def overwrite(self, other: Catalogue) -> None:
        """Make `other` a copy of this catalogue in one step, even while it is being read. Use no transaction."""
        with as_library_errors(other.directory), other._current_connection(write=True):
            self.database.backup(other.database)
        other._cached_entries, other._cached_verdicts = {}, {}

    def _select_files(self, query: str, *parameters: object) -> sqlite3.Cursor:
        """Run a query on the table that it calls {files}, with the columns of the current format."""
        files = "files" if self.format_version >= schema.FILE_DETAILS_FORMAT else _OLDER_FILES
        return self.database.execute(query.format(files=files), parameters)

    def _state(self) -> object:
        # `data_version` changes when another connection writes, and `total_changes` when this one does.
        return self.database, self.database.execute("PRAGMA data_version").fetchone(), self.database.total_changes

    def _connect(self) -> connection.Connection:
        if self._frozen:
            database = connection.connect_frozen(self.directory)
        else:
            database = connection.connect(self.directory, read_only=self._read_only)
        try:
            schema.prepare(database, self.directory)
        except Exception:
            database.close()
            raise
        return database

    @contextmanager
    def _current_connection(self, *, write: bool) -> Iterator[None]:
        """Reopen an immutable connection if the file has changed, and hold off writers until the block ends.

        SQLite does the same by itself for any other connection. See `acd_core.storage.connection`.
        """
        with ExitStack() as guards:
            if self.database.stamps:
                guards.enter_context(connection.folder_lock(self.directory))
                # A write always reconnects, because the host that was using the library may have finished with it.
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


def locate(directory: PathLike | None, *, create: bool) -> Path:
    """Return a library's absolute folder, by default the user's data folder. Without `create`, it must hold one."""
    folder = (platformdirs.user_data_path("acd") if directory is None else Path(directory)).absolute()
    if os.fsencode(folder).decode(errors="replace") != str(folder):
        raise UsageError("the library's path is not UTF-8, and index files cannot be opened there")
    if create:
        folder.mkdir(parents=True, exist_ok=True)
    elif not (folder / FILE_NAME).exists():
        raise no_library_error(folder)
    return folder


def no_library_error(directory: Path) -> LibraryError:
    return LibraryError(f"there is no library in {directory}: `acd index` makes one")


@contextmanager
def freezing(directory: Path) -> Iterator[None]:
    """Move every change from SQLite's write-ahead log into the main file, and keep that file as it is in the block.

    Other hosts, which cannot share the log, may then read the file as frozen. Writers carry on meanwhile: an open
    read transaction makes SQLite keep their changes in the log.
    """
    snapshot_holder = Catalogue(directory)
    checkpointer = Catalogue(directory)

    def checkpoint_is_complete() -> bool:
        with as_library_errors(directory):
            is_busy, n_logged, n_moved = checkpointer.database.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchone()
        return not is_busy and n_logged == n_moved

    with closing(snapshot_holder.database), closing(checkpointer.database):
        for attempt in count():
            if checkpoint_is_complete():
                with snapshot_holder.transaction():
                    # SQLite takes the snapshot at the first read, and a writer may have committed just before that.
                    snapshot_holder.settings()
                    if checkpoint_is_complete():
                        yield
                        return
            if attempt == _FREEZE_ATTEMPTS_BEFORE_WARNING:
                logging.getLogger("acd").warning(f"waiting for another process to finish reading {directory}")
            time.sleep(_FREEZE_RETRY_S)


def _entry_from_row(row: tuple[Any, ...]) -> Entry:
    name, mount_point, file_system, size_bytes, modified_ns, changed_ns, duration_s, codec, lossless, damaged = row[:10]
    drive = _drive(mount_point, file_system)
    stamp = Stamp(size_bytes, modified_ns, changed_ns)
    return Entry(os.fsdecode(name), drive, stamp, duration_s, codec, bool(lossless), bool(damaged), *row[10:])


@lru_cache
def _drive(mount_point: bytes, file_system: str) -> Drive:
    return Drive(os.fsdecode(mount_point), file_system)
