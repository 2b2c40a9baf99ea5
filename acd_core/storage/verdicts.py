"""Users' verdicts that two recordings are not duplicates.

A verdict names two hashes of samples. Those do not last: a lossy file decodes a little differently on another
processor or with another release of FFmpeg. So the library also keeps *links*, each from a hash of samples to a hash
of the coded audio, or of the file, that they were decoded from. Hashes that links connect stand for the same audio.
"""

from __future__ import annotations

import sqlite3
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from itertools import product

# A hash of samples, and a hash of what they were decoded from.
Link = tuple[bytes, bytes]

TABLE = "audio_links"
SCHEMA = f"""CREATE TABLE {TABLE} (
    samples_hash BLOB NOT NULL, source_hash BLOB NOT NULL, PRIMARY KEY (samples_hash, source_hash)
)"""
# SQLite limits the number of values in one statement.
_HASHES_PER_QUERY = 900


class Verdict(frozenset[bytes]):
    """A pair of hashes of samples, equal to the plain set of them. It takes its links along to another library."""

    links: frozenset[Link] = frozenset()

    @classmethod
    def of(cls, samples_hashes: Iterable[bytes], links: Iterable[Link]) -> Verdict:
        verdict = cls(samples_hashes)
        verdict.links = frozenset(links)
        return verdict


def links_of(samples_hash: bytes, *source_hashes: bytes | None) -> set[Link]:
    return {(samples_hash, source_hash) for source_hash in source_hashes if source_hash}


class Verdicts:
    """A library's verdicts at one moment. Once it is made, a question costs no query."""

    def __init__(self, database: sqlite3.Connection, *, has_links: bool = True) -> None:
        """A library of format 1 has no table of links, and only its recordings give any."""
        self._pairs: list[tuple[bytes, bytes]] = database.execute("SELECT one, other FROM distinct_pairs").fetchall()
        self._stored: set[Link] = set(database.execute(f"SELECT * FROM {TABLE}") if has_links else ())
        self.links = set(self._stored)
        # The hashes of samples that the library's recordings have now.
        self._held: set[bytes] = set()
        asked: set[bytes] = set()
        while unasked := {each for pair in (*self._pairs, *self.links) for each in pair} - asked:
            asked |= unasked
            for samples_hash, *source_hashes in _recordings_with(database, list(unasked)):
                self._held.add(samples_hash)
                self.links |= links_of(samples_hash, *source_hashes)
        self._connected = _connected(self.links)
        self._distinct = {self._key(pair) for pair in self._pairs}

    def are_distinct(self, one: bytes, other: bytes) -> bool:
        return self._key((one, other)) in self._distinct

    def pairs(self) -> set[frozenset[bytes]]:
        """Return each verdict by the hashes that the library's files have now, or else by those it was given with."""
        by_samples = defaultdict(list)
        for link in self.links:
            by_samples[link[0]].append(link)
        found: set[frozenset[bytes]] = set()
        for pair in self._pairs:
            links = [link for side in pair for each in self._same_as(side) for link in by_samples[each]]
            sides = [self._same_as(side) & self._held or {side} for side in pair]
            found.update(Verdict.of(hashes, links) for hashes in product(*sides))
        return found

    def unstored_links(self) -> set[Link]:
        """Return the links that only recordings give, and that would be lost with them."""
        return self.links - self._stored

    def rows_for(self, verdicts: Iterable[Collection[bytes]]) -> list[tuple[bytes, bytes]]:
        """Return the stored pairs that say the same as any of `verdicts`."""
        keys = set(map(self._key, verdicts))
        return [pair for pair in self._pairs if self._key(pair) in keys]

    def _same_as(self, samples_hash: bytes) -> frozenset[bytes]:
        return self._connected.get(samples_hash) or frozenset([samples_hash])

    def _key(self, pair: Iterable[bytes]) -> frozenset[frozenset[bytes]]:
        return frozenset(map(self._same_as, pair))


def store_links(database: sqlite3.Connection, links: Iterable[Link]) -> None:
    database.executemany(f"INSERT OR IGNORE INTO {TABLE} VALUES (?, ?)", links)


def keep_links(database: sqlite3.Connection) -> None:
    """Store the links that recordings give, so that they outlive those recordings."""
    store_links(database, Verdicts(database).unstored_links())


def mark(database: sqlite3.Connection, verdicts: Collection[frozenset[bytes]], *, distinct: bool = True) -> None:
    """Add verdicts or take them back, under whichever hashes they were first given."""
    store_links(database, {link for each in verdicts if isinstance(each, Verdict) for link in each.links})
    known = Verdicts(database)
    if distinct:
        pairs = [(min(each), max(each)) for each in verdicts]
        new = [pair for pair in pairs if not known.are_distinct(*pair)]
        database.executemany("INSERT OR IGNORE INTO distinct_pairs VALUES (?, ?)", new)
        keep_links(database)
    else:
        database.executemany("DELETE FROM distinct_pairs WHERE one = ? AND other = ?", known.rows_for(verdicts))


def _recordings_with(database: sqlite3.Connection, hashes: list[bytes]) -> Iterator[tuple[bytes, bytes | None, bytes]]:
    columns = ("samples_hash", "coded_hash", "content_hash")
    for start in range(0, len(hashes), _HASHES_PER_QUERY):
        some = hashes[start : start + _HASHES_PER_QUERY]
        values = ", ".join(f"?{number + 1}" for number in range(len(some)))
        # Asked column by column, SQLite reads only its indexes, and not every recording's profile.
        ids = " UNION ".join(f"SELECT id FROM recordings WHERE {column} IN ({values})" for column in columns)
        yield from database.execute(f"SELECT {', '.join(columns)} FROM recordings WHERE id IN ({ids})", some)


def _connected(links: Iterable[Link]) -> dict[bytes, frozenset[bytes]]:
    """Map each hash to all that links connect it with, itself included."""
    connected: dict[bytes, frozenset[bytes]] = {}
    for link in links:
        joined = frozenset(link).union(*(connected.get(each, ()) for each in link))
        connected.update(dict.fromkeys(joined, joined))
    return connected
