"""The tables of a library's SQLite file, and the steps that bring an older format up to date."""

from __future__ import annotations

import sqlite3

from acd_core.storage import verdicts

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
# What `dupes` remembers between runs. `acd_core.duplicates.pair_cache` explains the columns.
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
# Format 1 stored these codecs as lossy. Their files have not changed, so they would never be read again.
_MISTAKEN_FOR_LOSSY = (
    *("tak", "shorten", "mp4als", "dst", "ralf", "s302m", "pcm_bluray", "pcm_dvd", "pcm_dvda", "pcm_lxf", "pcm_u8"),
    *(f"pcm_u{n_bits}{byte_order}" for n_bits in (16, 24, 32) for byte_order in ("le", "be")),
)
# The codec's name may be followed by "+video" or "+tracks".
_MARK_LOSSLESS = "UPDATE recordings SET lossless = 1 WHERE " + " OR ".join(
    f"codec = '{codec}' OR codec GLOB '{codec}+*'" for codec in _MISTAKEN_FOR_LOSSY
)
# The statements that make each format from the one before. A new library goes through all of them, and an older one
# through the rest as part of its next write. Until then it is read as it is, so a later table may be absent.
_MIGRATIONS: dict[int, tuple[str, ...]] = {
    1: (*_FORMAT_1_SCHEMA.split(";"), *_PAIR_CACHE_SCHEMA),
    2: (
        _MARK_LOSSLESS,
        verdicts.SCHEMA,
        *_CLOSE_CACHE_SCHEMA,
    ),
}
FORMAT_VERSION = max(_MIGRATIONS)


def format_version(database: sqlite3.Connection) -> int:
    """Return 0 for a file that holds no library yet."""
    return int(database.execute("PRAGMA user_version").fetchone()[0])


def migrate(database: sqlite3.Connection) -> None:
    """Bring a blank or older file to the current format, inside the caller's transaction."""
    for version in range(format_version(database) + 1, FORMAT_VERSION + 1):
        for statement in _MIGRATIONS[version]:
            database.execute(statement)
    database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
    verdicts.keep_links(database)
