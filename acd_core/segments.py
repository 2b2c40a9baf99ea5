"""Keeps an engine's index files in step with its recordings.

Each index file, or segment, covers some of the recordings. It has a checksum and is never edited: new recordings get a
new segment, and small segments are merged so that there are few to search.

A segment only ever repeats what SQLite holds. One that is missing or fails its checksum is not opened. Its recordings
are then searched in memory, like those that have no segment yet, until the next write builds the segment again.
"""

from __future__ import annotations

import hashlib
import math
import os
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Iterable, Mapping, Set
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import xxhash

from acd_core.audio import Integers
from acd_core.engine import Damage, Storage
from acd_core.support.files import Stamp

# How many items each recording has, in whatever unit the index counts.
type Sizes = Mapping[int, int]

# Both values were set by hand, and trade the time spent building against the time spent searching.
# A new segment absorbs every older one that is at most this many times its size. A larger ratio leaves fewer segments
# to search, but indexes the same recordings again more often.
MERGE_RATIO = 8
# A segment is given up, and its recordings are indexed again, once this share of its items is of removed recordings.
MAX_DEAD_SHARE = 0.25


@dataclass(frozen=True)
class Contents[Opened]:
    """What there is to search in a library at one moment."""

    sizes: Sizes
    total_size: int
    # Together the segments hold every recording, and perhaps some that have been removed.
    segments: list[Opened]

    def wanted(self, among: Container[int] | None) -> Container[int]:
        """Return the recordings of `among`, or all, that are still stored."""
        return self.sizes if among is None else _Intersection(among, self.sizes)


@dataclass(frozen=True)
class _Intersection(Container[int]):
    one: Container[int]
    other: Container[int]

    def __contains__(self, recording: object) -> bool:
        return recording in self.one and recording in self.other


def schema(table: str) -> str:
    """Return the SQL that creates the table in which `Segments` lists its files."""
    columns = "name TEXT PRIMARY KEY, stamp TEXT NOT NULL, checksum BLOB NOT NULL, stretches BLOB NOT NULL"
    return f"CREATE TABLE {table} ({columns})"


class Segments[Opened](ABC):
    """The segments that are listed in `table`. An engine subclasses this to say how one is built and opened.

    `Opened` is whatever the engine searches once it has opened a segment.

    A segment's contents are described by its stretches, an array with rows of (recording, first item, length).
    Recordings get a segment once they have `min_size` items together, and no segment has much more than `max_size`.
    """

    def __init__(self, storage: Storage, table: str, *, min_size: int, max_size: int) -> None:
        self._database = storage.database
        self._folder = storage.folder
        self._version = storage.version
        self._table = table
        self._min_size = min_size
        self._max_size = max_size
        # For each open file, by name: its stretches and opened form, and its size and times when it was opened.
        self._opened: dict[str, tuple[Integers, Opened]] = {}
        self._stamps: dict[str, str] = {}
        # The latest contents, under the version of the database that they were read from.
        self._contents: dict[tuple[int, int], Contents[Opened]] = {}

    @abstractmethod
    def sizes(self) -> Sizes:
        """Count the items of every stored recording."""

    @abstractmethod
    def build(self, sizes: Sizes, path: Path) -> Integers:
        """Write an index of these recordings, and return its stretches."""

    @abstractmethod
    def open(self, path: Path, stretches: Integers) -> Opened:
        """Open a file that `build` wrote."""

    @abstractmethod
    def in_memory(self, sizes: Sizes) -> Iterable[Opened]:
        """Make these recordings searchable without a file."""

    def contents(self) -> Contents[Opened]:
        """Return what there is to search. This costs next to nothing until the library changes."""
        # Searching a mapped file that has since been truncated would crash the process, so look for changed files.
        if any(_stamp(self._folder / name) != stamp for name, stamp in self._stamps.items()):
            self._contents = {}
        if (version := self._version()) not in self._contents:
            sizes = self.sizes()
            held = self._intact_segments()
            segments = [opened for _, opened in self._opened.values()]
            segments += self.in_memory(_left_out(sizes, held.values()))
            self._contents = {version: Contents(sizes, sum(sizes.values()), segments)}
        return self._contents[version]

    def check(self, recordings: Set[int], forget: Callable[[int], None]) -> Damage:
        """Verify every file's checksum, and drop the files that fail from the table.

        Call `forget` for each stored recording that is not in `recordings`, and report those that are not stored.
        """
        repairs = []
        stored = self.sizes().keys()
        for stray in stored - recordings:
            forget(stray)
        for name, checksum in self._database.execute(f"SELECT name, checksum FROM {self._table}").fetchall():
            if not (path := self._folder / name).is_file() or _checksum(path) != checksum:
                self._database.execute(f"DELETE FROM {self._table} WHERE name = ?", (name,))
                repairs.append(f"The index file {name} was damaged or missing, and is built again")
        return Damage(recordings - stored, repairs)

    def settle(self) -> None:
        """Index the recordings that no intact segment holds, and delete the files that are no longer needed."""
        sizes = self.sizes()
        kept = {name: held for name, held in self._intact_segments().items() if _is_mostly_stored(held, sizes)}
        built = []
        if (n_unindexed := sum(_left_out(sizes, kept.values()).values())) >= self._min_size:
            kept = self._too_large_to_merge(kept, n_unindexed)
            built = [self._build(part) for part in deal(_left_out(sizes, kept.values()), self._max_size)]
        self._keep_only({*kept, *built})

    def _too_large_to_merge(self, segments: Mapping[str, Integers], new_size: int) -> dict[str, Integers]:
        """Return the segments that are left when a new one of `new_size` absorbs the others, smallest first."""
        left = dict(segments)
        for size, name in sorted((int(stretches[:, 2].sum()), name) for name, stretches in segments.items()):
            if size <= min(MERGE_RATIO * new_size, self._max_size - new_size):
                new_size += size
                del left[name]
        return left

    def _keep_only(self, names: Set[str]) -> None:
        """Delete the rows and files of all other segments."""
        for name, stamp in self._database.execute(f"SELECT name, stamp FROM {self._table}").fetchall():
            if name not in names:
                self._database.execute(f"DELETE FROM {self._table} WHERE name = ?", (name,))
            elif stamp != (now := _stamp(self._folder / name)) and self._is_intact(name):
                # The file was copied or touched. Noting its new times saves reading it whenever it is opened.
                self._database.execute(f"UPDATE {self._table} SET stamp = ? WHERE name = ?", (now, name))
        for path in self._folder.glob("segment-*"):
            if path.name not in names:
                path.unlink()

    def _intact_segments(self) -> dict[str, Integers]:
        """Open every listed file that is intact, unless it is open already, and return the stretches of each."""
        names = [name for (name,) in self._database.execute(f"SELECT name FROM {self._table}")]
        stamps = {name: _stamp(self._folder / name) for name in names}
        untouched = {name: found for name, found in self._opened.items() if stamps.get(name) == self._stamps[name]}
        self._opened = {name: found for name in names if (found := untouched.get(name) or self._open(name))}
        self._stamps = {name: stamps[name] for name in self._opened}
        return {name: stretches for name, (stretches, _) in self._opened.items()}

    def _open(self, name: str) -> tuple[Integers, Opened] | None:
        (blob,) = self._database.execute(f"SELECT stretches FROM {self._table} WHERE name = ?", (name,)).fetchone()
        stretches = np.frombuffer(blob, "<i4").reshape(-1, 3).astype(np.int64)
        try:
            # A damaged file can crash the process that maps it, so it must be checked first.
            return (stretches, self.open(self._folder / name, stretches)) if self._is_intact(name) else None
        except OSError:
            return None

    def _is_intact(self, name: str) -> bool:
        """Say whether a file is as it was built.

        Reading a large file takes far longer than a query, so the file is read only if its size or times differ.
        """
        query = f"SELECT stamp, checksum FROM {self._table} WHERE name = ?"
        stamp, checksum = self._database.execute(query, (name,)).fetchone()
        return bool(_stamp(self._folder / name) == stamp or _checksum(self._folder / name) == checksum)

    def _build(self, sizes: Sizes) -> str:
        # The file is used only once its row is committed, so a crash leaves at worst a file that `settle` deletes.
        path = self._folder / f"segment-{uuid.uuid4().hex[:12]}"
        self._folder.mkdir(exist_ok=True)
        try:
            stretches = self.build(sizes, path)
            # Without this, a power cut could leave a file with the right size and times but the wrong contents.
            with path.open("rb") as file:
                os.fsync(file.fileno())
        except BaseException:
            path.unlink(missing_ok=True)
            raise
        row = (path.name, _stamp(path), _checksum(path), stretches.astype("<i4").tobytes())
        self._database.execute(f"INSERT INTO {self._table} VALUES (?, ?, ?, ?)", row)
        return path.name


def deal(sizes: Sizes, most: int) -> list[Sizes]:
    """Divide the recordings into parts of about equal size, and at most about `most`. Leave out empty recordings."""
    total = sum(sizes.values())
    parts: list[dict[int, int]] = [{} for _ in range(math.ceil(total / most))]
    n_before = 0
    for recording, count in sizes.items():
        if count:
            parts[n_before * len(parts) // total][recording] = count
            n_before += count
    return list(filter(None, parts))


def _is_mostly_stored(stretches: Integers, sizes: Sizes) -> bool:
    recordings, _, lengths = stretches.T
    return bool(lengths @ np.isin(recordings, list(sizes)) > (1 - MAX_DEAD_SHARE) * lengths.sum())


def _left_out(sizes: Sizes, held: Iterable[Integers]) -> Sizes:
    """Return the sizes of the recordings that appear in none of the `held` stretches."""
    recordings = {recording for stretches in held for recording in stretches[:, 0].tolist()}
    return {recording: sizes[recording] for recording in sorted(sizes.keys() - recordings)}


def _stamp(path: Path) -> str:
    """Return the file's size and times as text, which is empty if the file is missing."""
    try:
        return " ".join(map(str, Stamp.of(path.stat())))
    except OSError:
        return ""


def _checksum(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).digest()
