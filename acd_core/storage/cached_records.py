"""Checks and clears the match records that `dupes` caches in a library. All of them can be worked out again."""

from __future__ import annotations

import json
import sqlite3

from acd_core.errors import LibraryError
from acd_core.records import Match


def parse_records(records: str) -> list[Match]:
    try:
        return list(map(Match.from_fields, json.loads(records)))
    except (ValueError, TypeError, KeyError) as error:
        raise LibraryError("the library is damaged: run `acd check`") from error


def are_readable(database: sqlite3.Connection, code_version: str) -> bool:
    """Records that other code wrote are never read, so they are not checked."""
    try:
        for (records,) in database.execute("SELECT records FROM compared WHERE rules LIKE ?", (f"{code_version} %",)):
            parse_records(records)
    except LibraryError:
        return False
    return True


def forget_all(database: sqlite3.Connection) -> None:
    database.execute("DELETE FROM searched")
    database.execute("DELETE FROM compared")
