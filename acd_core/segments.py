"""Keeps an engine's index files in step with its recordings: few of them, checksummed, and never edited.

An index file is only ever a copy of what SQLite holds. One that is missing or fails its checksum is not opened:
its recordings are searched from memory, as the latest are, until the next write builds it again.
"""

from __future__ import annotations

import hashlib
import os
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Iterable, Mapping, Set
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

import numpy as np
import xxhash

from acd_core.audio import Integers
from acd_core.engine import Damage, Storage
from acd_core.support.files import Stamp

Opened = TypeVar("Opened")
# How many items each recording has, in whatever unit the index counts.
Sizes = Mapping[int, int]

# A new segment takes in any that is not this many times larger, so that there are few to search.
MERGE_RATIO = 8
MAX_DEAD_SHARE = 0.25


@dataclass(frozen=True)
class Contents(Generic[Opened]):
    sizes: Sizes
    total_size: int
    # Between them they hold every recording, and perhaps some that have been removed.
    segments: list[Opened]

    def wanted(self, among: Container[int] | None) -> Container[int]:
        """Return the recordings of `among`, or all, that are still stored."""
        return self.sizes if among is None else _Both(among, self.sizes)


@dataclass(frozen=True)
class _Both(Container[int]):
    one: Container[int]
    other: Container[int]

    def __contains__(self, recording: object) -> bool:
        return recording in self.one and recording in self.other


def schema(table: str) -> str:
    columns = "name TEXT PRIMARY KEY, stamp TEXT NOT NULL, checksum BLOB NOT NULL, stretches BLOB NOT NULL"
    return f"CREATE TABLE {table} ({columns})"


class Segments(ABC, Generic[Opened]):
    """The files listed in `table`. What one holds is told as stretches: rows of (recording, first item, length).

    Recordings get a file once they have `min_size` items between them, and no file has much over `max_size`.
    """

    def __init__(self, storage: Storage, table: str, *, min_size: int, max_size: int) -> None:
        self._database, self._folder, self._table = storage.database, storage.folder, table
        self._version, self._min_size, self._max_size = storage.version, min_size, max_size
        self._opened: dict[str, tuple[Integers, Opened]] = {}
        self._stamps: dict[str, str] = {}
        self._contents: dict[tuple[int, int], Contents[Opened]] = {}

    @abstractmethod
    def sizes(self) -> Sizes:
        """Count the items of every stored recording."""

    @abstractmethod
    def build(self, sizes: Sizes, path: Path) -> Integers:
        """Write an index of these recordings, and return its stretches."""

    @abstractmethod
    def open(self, path: Path, stretches: Integers) -> Opened: ...

    @abstractmethod
    def in_memory(self, sizes: Sizes) -> Iterable[Opened]:
        """Make these recordings searchable without a file."""

    def contents(self) -> Contents[Opened]:
        """Return what there is to search. This costs next to nothing until the library changes."""
        # A file that is cut while it is mapped would crash the next search.
        if any(_stamp(self._folder / name) != stamp for name, stamp in self._stamps.items()):
            self._contents = {}
        if (version := self._version()) not in self._contents:
            sizes, held = self.sizes(), self._sound_segments()
            segments = [opened for _, opened in self._opened.values()]
            segments += self.in_memory(_left_out(sizes, held.values()))
            self._contents = {version: Contents(sizes, sum(sizes.values()), segments)}
        return self._contents[version]

    def check(self, recordings: Set[int], forget: Callable[[int], None]) -> Damage:
        """Read every file through, and drop those that have changed. Name the `recordings` that are not stored."""
        repairs, stored = [], self.sizes().keys()
        for stray in stored - recordings:
            forget(stray)
        for name, checksum in self._database.execute(f"SELECT name, checksum FROM {self._table}").fetchall():
            if not (path := self._folder / name).is_file() or _checksum(path) != checksum:
                self._database.execute(f"DELETE FROM {self._table} WHERE name = ?", (name,))
                repairs.append(f"The index file {name} was damaged or missing, and is built again")
        return Damage(recordings - stored, repairs)

    def settle(self) -> None:
        """Index the recordings that no sound segment holds."""
        sizes, kept, built = self.sizes(), {}, []
        for name, stretches in self._sound_segments().items():
            recordings, _, lengths = stretches.T
            if lengths @ np.isin(recordings, list(sizes)) > (1 - MAX_DEAD_SHARE) * lengths.sum():
                kept[name] = stretches
        if (n_loose := sum(_left_out(sizes, kept.values()).values())) >= self._min_size:
            for size, name in sorted((int(stretches[:, 2].sum()), name) for name, stretches in kept.items()):
                if size <= min(MERGE_RATIO * n_loose, self._max_size - n_loose):
                    n_loose += size
                    del kept[name]
            built = list(map(self._build, deal(_left_out(sizes, kept.values()), self._max_size)))
        for name, stamp in self._database.execute(f"SELECT name, stamp FROM {self._table}").fetchall():
            if name not in (*kept, *built):
                self._database.execute(f"DELETE FROM {self._table} WHERE name = ?", (name,))
            elif stamp != (now := _stamp(self._folder / name)) and self._is_sound(name):
                self._database.execute(f"UPDATE {self._table} SET stamp = ? WHERE name = ?", (now, name))
        for path in self._folder.glob("segment-*"):
            if path.name not in (*kept, *built):
                path.unlink()

    def _sound_segments(self) -> dict[str, Integers]:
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
            # A damaged file can crash the process that maps it.
            return (stretches, self.open(self._folder / name, stretches)) if self._is_sound(name) else None
        except OSError:
            return None

    def _is_sound(self, name: str) -> bool:
        """Read the file only if it has been touched: a large one takes far longer than a query."""
        query = f"SELECT stamp, checksum FROM {self._table} WHERE name = ?"
        stamp, checksum = self._database.execute(query, (name,)).fetchone()
        return bool(_stamp(self._folder / name) == stamp or _checksum(self._folder / name) == checksum)

    def _build(self, sizes: Sizes) -> str:
        # The file counts only once its row is committed, so a crash leaves at worst a stray.
        path = self._folder / f"segment-{uuid.uuid4().hex[:12]}"
        self._folder.mkdir(exist_ok=True)
        try:
            stretches = self.build(sizes, path)
            # After a power cut, its size and times could be right and its contents not.
            with path.open("rb") as file:
                os.fsync(file.fileno())
        except BaseException:
            path.unlink(missing_ok=True)
            raise
        row = (path.name, _stamp(path), _checksum(path), stretches.astype("<i4").tobytes())
        self._database.execute(f"INSERT INTO {self._table} VALUES (?, ?, ?, ?)", row)
        return path.name


def deal(sizes: Sizes, most: int) -> list[Sizes]:
    """Deal the recordings that have items into parts of about equal size, and at most about `most`."""
    total, n_before = sum(sizes.values()), 0
    parts: list[dict[int, int]] = [{} for _ in range(-(-total // most))]
    for recording, count in sizes.items():
        if count:
            parts[n_before * len(parts) // total][recording] = count
            n_before += count
    return list(filter(None, parts))


def _left_out(sizes: Sizes, held: Iterable[Integers]) -> Sizes:
    recordings = {recording for stretches in held for recording in stretches[:, 0].tolist()}
    return {recording: sizes[recording] for recording in sorted(sizes.keys() - recordings)}


def _stamp(path: Path) -> str:
    try:
        return " ".join(map(str, Stamp.of(path.stat())))
    except OSError:
        return ""


def _checksum(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).digest()
