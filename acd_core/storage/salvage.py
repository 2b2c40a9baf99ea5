"""Rebuilds a damaged SQLite file from the rows that can still be read."""

from __future__ import annotations

import shutil
import sqlite3
import tempfile
import time
from collections import deque
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from acd_core.errors import LibraryError
from acd_core.storage import cached_records, connection
from acd_core.storage.catalogue import FILE_NAME, Catalogue, is_damage

# Past a page that is lost, so many row numbers are tried one by one.
_MAX_LOST_ROWS = 100_000


def is_sound(directory: Path) -> bool:
    try:
        catalogue = Catalogue(directory)
        with closing(catalogue.database), catalogue.transaction():
            if catalogue.database.execute("PRAGMA integrity_check(1)").fetchone() != ("ok",):
                return False
            # That passes text which is no longer UTF-8.
            for (table,) in catalogue.database.execute("SELECT name FROM sqlite_master WHERE type = 'table'"):
                deque(catalogue.database.execute(f'SELECT * FROM "{table}"'), maxlen=0)
            return True
    except LibraryError as error:
        if is_damage(error.__cause__):
            return False
        raise


def salvage(directory: Path) -> Path:
    """Return where the damaged file is kept. If too little of it is left, change nothing."""
    path, kept = directory / FILE_NAME, directory / f"damaged-{time.strftime('%Y%m%d-%H%M%S')}.sqlite"
    try:
        shutil.copyfile(path, kept)
        with (
            tempfile.TemporaryDirectory(dir=directory) as scratch,
            closing(sqlite3.connect(Path(scratch, FILE_NAME))) as new,
            closing(connection.connect(directory)) as old,
        ):
            old.prepare_to_write()
            # Otherwise SQLite reads nothing of a file that is shorter than it says.
            old.execute("PRAGMA writable_schema = ON")
            _copy(old, new)
            if not new.execute("SELECT 1 FROM settings").fetchone():
                raise sqlite3.DatabaseError("its settings are lost")
            new.backup(old)
    except LibraryError:
        kept.unlink()
        raise
    except (sqlite3.Error, UnicodeError, OSError) as error:
        kept.unlink(missing_ok=True)
        is_full = isinstance(error, OSError) or getattr(error, "sqlite_errorcode", 0) == sqlite3.SQLITE_FULL
        advice = "it needs room for three copies" if is_full else "restore a backup, or index into a new folder"
        raise LibraryError(f"cannot repair {path} ({error}): {advice}") from error
    return kept


def _copy(old: sqlite3.Connection, new: sqlite3.Connection) -> None:
    for pragma in ("page_size", "auto_vacuum", "application_id", "user_version"):
        new.execute(f"PRAGMA {pragma} = {old.execute(f'PRAGMA {pragma}').fetchone()[0]}")
    objects = old.execute("SELECT type, name, sql FROM sqlite_master WHERE sql IS NOT NULL ORDER BY rowid").fetchall()
    with new:
        for _, name, statement in objects:
            if not name.startswith("sqlite_"):
                new.execute(statement)
        # The counters first, so that rows can only raise them.
        for table in sorted((name for kind, name, _ in objects if kind == "table"), key="sqlite_sequence".__ne__):
            for row in _rows(old, table):
                with suppress(sqlite3.IntegrityError):
                    new.execute(f'INSERT INTO "{table}" VALUES ({", ".join("?" * len(row))})', row)
        # With some of this, `dupes` would take the rest for searches that found nothing.
        cached_records.forget_all(new)


def _rows(database: sqlite3.Connection, table: str) -> Iterator[list[Any]]:
    query, first, n_failures = f'SELECT rowid, * FROM "{table}" WHERE rowid >= ? ORDER BY rowid LIMIT 1', 0, 0
    while n_failures < _MAX_LOST_ROWS:
        try:
            if (found := database.execute(query, (first,)).fetchone()) is None:
                return
        except sqlite3.DatabaseError:
            first, n_failures = first + 1, n_failures + 1
        else:
            first, n_failures = max(first, found[0]) + 1, 0
            yield found[1:]
