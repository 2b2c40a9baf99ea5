"""The user's verdicts that two recordings are not duplicates.

A verdict names two hashes of decoded samples. Such a hash can change, because a lossy file decodes a little differently
on another processor or with another release of FFmpeg. So the library also keeps *links*. Each link joins a hash of
samples to a hash of the coded audio, or of the file, that they were decoded from. Hashes that are connected through
links stand for the same audio.
"""

from __future__ import annotations

import sqlite3
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from itertools import product

from acd_core.storage.components import connected_components

# A link is a hash of samples, and a hash of what they were decoded from.
type Link = tuple[bytes, bytes]

LINKS_TABLE = "audio_links"
LINKS_SCHEMA = f"""CREATE TABLE {LINKS_TABLE} (
    samples_hash BLOB NOT NULL, source_hash BLOB NOT NULL, PRIMARY KEY (samples_hash, source_hash)
)"""
# Before version 3.32, SQLite allows at most 999 parameters in one statement.
_HASHES_PER_QUERY = 900


class Verdict(frozenset[bytes]):
    """Two hashes of samples, equal to the plain set of them. The `links` let another library recognise the audio."""

    links: frozenset[Link] = frozenset()

    @classmethod
    def of(cls, samples_hashes: Iterable[bytes], links: Iterable[Link]) -> Verdict:
        verdict = cls(samples_hashes)
        verdict.links = frozenset(links)
        return verdict


def links_of(samples_hash: bytes, *source_hashes: bytes | None) -> set[Link]:
    """Link a hash of samples to each of `source_hashes` that is not None."""
    return {(samples_hash, source_hash) for source_hash in source_hashes if source_hash}


class Verdicts:
    """A library's verdicts at one moment, read into memory so that looking one up needs no SQL."""

    def __init__(self, database: sqlite3.Connection, *, has_links: bool = True) -> None:
        """Read the verdicts. A library of format 1 has no table of links, so pass `has_links=False` for one."""
        self._pairs: list[tuple[bytes, bytes]] = database.execute("SELECT one, other FROM distinct_pairs").fetchall()
        self._stored_links: set[Link] = set(database.execute(f"SELECT * FROM {LINKS_TABLE}") if has_links else ())
        self.links = set(self._stored_links)
        # The hashes of samples that the library's recordings have now.
        self._current_hashes: set[bytes] = set()
        # A recording that has a known hash gives more links, whose hashes may in turn lead to more recordings.
        looked_up: set[bytes] = set()
        while new_hashes := {each for pair in (*self._pairs, *self.links) for each in pair} - looked_up:
            looked_up |= new_hashes
            for samples_hash, *source_hashes in _recordings_with(database, list(new_hashes)):
                self._current_hashes.add(samples_hash)
                self.links |= links_of(samples_hash, *source_hashes)
        self._equivalents = _equivalents(self.links)
        self._distinct = {self._key(pair) for pair in self._pairs}

    def are_distinct(self, one: bytes, other: bytes) -> bool:
        """Say whether a verdict covers the audio with these two hashes of samples."""
        return bool(self._distinct) and self._key((one, other)) in self._distinct

    def pairs(self) -> set[frozenset[bytes]]:
        """Return each verdict by the hashes that the library's files have now, or else by those it was given with."""
        links_by_samples = defaultdict(list)
        for link in self.links:
            links_by_samples[link[0]].append(link)
        found: set[frozenset[bytes]] = set()
        for pair in self._pairs:
            links = [link for side in pair for each in self._same_as(side) for link in links_by_samples[each]]
            sides = [(self._same_as(side) & self._current_hashes) or {side} for side in pair]
            found.update(Verdict.of(hashes, links) for hashes in product(*sides))
        return found

    def unstored_links(self) -> set[Link]:
        """Return the links that are known only from recordings' rows, and would be lost if those were deleted."""
        return self.links - self._stored_links

    def rows_for(self, verdicts: Iterable[Collection[bytes]]) -> list[tuple[bytes, bytes]]:
        """Return the stored pairs that say the same as any of `verdicts`."""
        keys = set(map(self._key, verdicts))
        return [pair for pair in self._pairs if self._key(pair) in keys]

    def _same_as(self, samples_hash: bytes) -> frozenset[bytes]:
        return self._equivalents.get(samples_hash) or frozenset([samples_hash])

    def _key(self, pair: Iterable[bytes]) -> frozenset[frozenset[bytes]]:
        """Return a value that is equal for all pairs of hashes that stand for the same two pieces of audio."""
        return frozenset(map(self._same_as, pair))


def store_links(database: sqlite3.Connection, links: Iterable[Link]) -> None:
    database.executemany(f"INSERT OR IGNORE INTO {LINKS_TABLE} VALUES (?, ?)", links)


def keep_links(database: sqlite3.Connection) -> None:
    """Store the verdicts' links that are known only from recordings' rows, so that they outlive those rows."""
    store_links(database, Verdicts(database).unstored_links())


def mark(database: sqlite3.Connection, verdicts: Collection[frozenset[bytes]], *, distinct: bool = True) -> None:
    """Add verdicts or, without `distinct`, take them back even if they were stored under other hashes."""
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
    """Yield the hashes of the samples, coded audio and file of each recording that has any of `hashes`."""
    columns = ("samples_hash", "coded_hash", "content_hash")
    for start in range(0, len(hashes), _HASHES_PER_QUERY):
        batch = hashes[start : start + _HASHES_PER_QUERY]
        parameters = ", ".join(f"?{number + 1}" for number in range(len(batch)))
        # With one SELECT for each column, SQLite reads only its indexes, and not every recording's profile.
        ids = " UNION ".join(f"SELECT id FROM recordings WHERE {column} IN ({parameters})" for column in columns)
        yield from database.execute(f"SELECT {', '.join(columns)} FROM recordings WHERE id IN ({ids})", batch)


def _equivalents(links: Collection[Link]) -> dict[bytes, frozenset[bytes]]:
    """Map each linked hash to all the hashes that stand for the same audio, itself included."""
    hashes = {each for link in links for each in link}
    components = map(frozenset, connected_components(hashes, links))
    return {each: component for component in components for each in component}
