"""Parses, checks and clears the match records that `dupes` caches in a library.

All of the records can be worked out again. `acd_core.duplicates.pair_cache` explains the tables.
"""

from __future__ import annotations

import json
import sqlite3

from acd_core.errors import LibraryError
from acd_core.records import Match


def parse_records(records: str) -> list[Match]:
    """Parse the JSON in the `records` column of the `compared` table. Raise LibraryError if it is damaged."""
    try:
        return list(map(Match.from_fields, json.loads(records)))
    except (ValueError, TypeError, KeyError) as error:
        raise LibraryError("the library is damaged: run `acd check`") from error


def are_readable(database: sqlite3.Connection, code_version: str) -> bool:
    """Say whether all the records of this code version can be parsed. Those of other versions are never read."""
    try:
        for (records,) in database.execute("SELECT records FROM compared WHERE rules LIKE ?", (f"{code_version} %",)):
            parse_records(records)
    except LibraryError:
        return False
    return True


def forget_all(database: sqlite3.Connection) -> None:
    """Clear the cached searches, so that the next `dupes` starts afresh."""
    database.execute("DELETE FROM searched")
    database.execute("DELETE FROM compared")
