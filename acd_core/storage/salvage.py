"""Rebuilds a damaged SQLite file from the rows that can still be read."""

from __future__ import annotations

import shutil
import sqlite3
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from acd_core.errors import LibraryError
from acd_core.storage import cached_records, connection
from acd_core.storage.catalogue import Catalogue
from acd_core.storage.connection import FILE_NAME, is_damage

# After a lost page, row numbers are tried one by one until a row can be read. The rest of the table is given up after
# this many failures. It is set by hand: a lower limit loses rows beyond a wide gap, and a higher one takes longer.
_MAX_LOST_ROWS = 100_000


def is_sound(directory: Path) -> bool:
    """Say whether SQLite can read every page and row of the library's file."""
    try:
        catalogue = Catalogue(directory)
        with closing(catalogue.database), catalogue.transaction():
            if catalogue.database.execute("PRAGMA integrity_check(1)").fetchone() != ("ok",):
                return False
            # The integrity check accepts text that is no longer valid UTF-8, which only reading each row shows.
            for (table,) in catalogue.database.execute("SELECT name FROM sqlite_master WHERE type = 'table'"):
                for _ in catalogue.database.execute(f'SELECT * FROM "{table}"'):
                    pass
            return True
    except LibraryError as error:
        if is_damage(error.__cause__):
            return False
        raise


def salvage(directory: Path) -> Path:
    """Replace the library's file by its readable rows, and return the path of a copy of the damaged file.

    If too little can be read, raise LibraryError and change nothing.
    """
    path = directory / FILE_NAME
    kept = directory / f"damaged-{time.strftime('%Y%m%d-%H%M%S')}.sqlite"
    try:
        shutil.copyfile(path, kept)
        with (
            tempfile.TemporaryDirectory(dir=directory) as scratch,
            closing(sqlite3.connect(Path(scratch, FILE_NAME))) as new,
            closing(connection.connect(directory)) as old,
        ):
            old.prepare_to_write()
            # Without this setting, SQLite refuses to read a file that is shorter than its header says.
            old.execute("PRAGMA writable_schema = ON")
            _copy_readable_rows(old, new)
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


def _copy_readable_rows(old: sqlite3.Connection, new: sqlite3.Connection) -> None:
    for pragma in ("page_size", "auto_vacuum", "application_id", "user_version"):
        (value,) = old.execute(f"PRAGMA {pragma}").fetchone()
        new.execute(f"PRAGMA {pragma} = {value}")
    objects = old.execute("SELECT type, name, sql FROM sqlite_master WHERE sql IS NOT NULL ORDER BY rowid").fetchall()
    with new:
        for _, name, statement in objects:
            if not name.startswith("sqlite_"):
                new.execute(statement)
        # The AUTOINCREMENT counters are copied first, so that the other rows can only raise them.
        tables = [name for kind, name, _ in objects if kind == "table"]
        for table in sorted(tables, key=lambda name: name != "sqlite_sequence"):
            for row in _readable_rows(old, table):
                with suppress(sqlite3.IntegrityError):
                    new.execute(f'INSERT INTO "{table}" VALUES ({", ".join("?" * len(row))})', row)
        # If only part of its cache survived, `dupes` would take the lost rows for searches that found nothing.
        cached_records.forget_all(new)


def _readable_rows(database: sqlite3.Connection, table: str) -> Iterator[list[Any]]:
    query = f'SELECT rowid, * FROM "{table}" WHERE rowid >= ? ORDER BY rowid LIMIT 1'
    next_rowid = 0
    n_failures = 0
    while n_failures < _MAX_LOST_ROWS:
        try:
            row = database.execute(query, (next_rowid,)).fetchone()
        except sqlite3.DatabaseError:
            next_rowid += 1
            n_failures += 1
            continue
        if row is None:
            return
        rowid, *values = row
        # A damaged page can give a number that is too low, which must not send the search backwards.
        next_rowid = max(next_rowid, rowid) + 1
        n_failures = 0
        yield values
