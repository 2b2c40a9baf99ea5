"""The tables of a library's SQLite file, and the steps that bring an older format up to date."""

from __future__ import annotations

import sqlite3
from pathlib import Path

from acd_core.errors import LibraryError
from acd_core.storage import verdicts
from acd_core.storage.connection import FILE_NAME, start_log

# SQLite keeps this number in the file's header, where it tells a library from any other database.
APPLICATION_ID = int.from_bytes(b"acd\0")

_FORMAT_1_SCHEMA = """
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
# These three tables hold what `dupes` remembers between runs. `acd_core.duplicates.pair_cache` explains their columns.
_PAIR_CACHE_SCHEMA = (
    "CREATE TABLE searched (recording INTEGER PRIMARY KEY, circle BLOB NOT NULL, rules TEXT NOT NULL)",
    """CREATE TABLE compared (
        query INTEGER NOT NULL, reference INTEGER NOT NULL, rules TEXT NOT NULL, threshold REAL NOT NULL,
        records TEXT NOT NULL, PRIMARY KEY (query, reference)
    )""",
    """CREATE TRIGGER forget_findings AFTER DELETE ON recordings BEGIN
        DELETE FROM searched WHERE recording = old.id;
        DELETE FROM compared WHERE query = old.id;
    END""",
)
_CLOSE_CACHE_SCHEMA = (
    """CREATE TABLE compared_closely (
        query INTEGER NOT NULL, reference INTEGER NOT NULL, span TEXT NOT NULL, rules TEXT NOT NULL,
        observations TEXT NOT NULL, PRIMARY KEY (query, reference, span)
    )""",
    "CREATE INDEX compared_closely_by_reference ON compared_closely (reference)",
    """CREATE TRIGGER forget_close_findings AFTER DELETE ON recordings BEGIN
        DELETE FROM compared_closely WHERE query = old.id OR reference = old.id;
    END""",
)
_DURATION_INDEX = "CREATE INDEX recordings_by_duration ON recordings (duration_s)"
# `track` is the audio track that the user chose. `tags` is a JSON object, or null where an older format held the file.
_FILE_DETAILS_SCHEMA = (
    "ALTER TABLE files ADD COLUMN track TEXT NOT NULL DEFAULT ''",
    "ALTER TABLE files ADD COLUMN tags TEXT",
)
FILE_DETAILS_FORMAT = 3
# Format 1 stored these codecs as lossy. Unchanged files are never read again, so the migration corrects them.
_MISTAKEN_FOR_LOSSY = (
    *("tak", "shorten", "mp4als", "dst", "ralf", "s302m", "pcm_bluray", "pcm_dvd", "pcm_dvda", "pcm_lxf", "pcm_u8"),
    *(f"pcm_u{n_bits}{byte_order}" for n_bits in (16, 24, 32) for byte_order in ("le", "be")),
)
# The codec's name may be followed by "+video" or "+tracks".
_MARK_LOSSLESS = "UPDATE recordings SET lossless = 1 WHERE " + " OR ".join(
    f"codec = '{codec}' OR codec GLOB '{codec}+*'" for codec in _MISTAKEN_FOR_LOSSY
)
# The statements that make each format from the one before. A new library goes through all of them, and an older one
# through the rest as part of its next write. Until then it is read as it is, so newer tables may be absent.
_MIGRATIONS: dict[int, tuple[str, ...]] = {
    1: (*_FORMAT_1_SCHEMA.split(";"), *_PAIR_CACHE_SCHEMA),
    2: (_MARK_LOSSLESS, verdicts.LINKS_SCHEMA, _DURATION_INDEX, *_CLOSE_CACHE_SCHEMA),
    3: _FILE_DETAILS_SCHEMA,
}
FORMAT_VERSION = max(_MIGRATIONS)


def is_blank(database: sqlite3.Connection) -> bool:
    return not database.execute("SELECT 1 FROM sqlite_master").fetchone()


def format_version(database: sqlite3.Connection) -> int:
    """Return the number of the file's format, or 0 if it holds no library yet."""
    return int(database.execute("PRAGMA user_version").fetchone()[0])


def prepare(database: sqlite3.Connection, directory: Path) -> None:
    """Configure a new connection. Raise LibraryError unless the file is blank or a library that this acd can read."""
    if is_blank(database):
        database.execute("PRAGMA auto_vacuum = FULL")
        start_log(database)
    elif database.execute("PRAGMA application_id").fetchone()[0] != APPLICATION_ID:
        raise LibraryError(f"{directory / FILE_NAME} is not an acd library")
    elif (version := format_version(database)) > FORMAT_VERSION:
        raise LibraryError(
            f"the library in {directory} has format {version}, and this acd reads up to {FORMAT_VERSION}: "
            "install a newer acd"
        )
    # With a write-ahead log this setting cannot corrupt the file, and it spares a disk flush for each recording.
    database.execute("PRAGMA synchronous = NORMAL")


def migrate(database: sqlite3.Connection) -> None:
    """Bring a blank or older file to the current format, inside the caller's transaction."""
    for version in range(format_version(database) + 1, FORMAT_VERSION + 1):
        for statement in _MIGRATIONS[version]:
            database.execute(statement)
    database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
    verdicts.keep_links(database)
