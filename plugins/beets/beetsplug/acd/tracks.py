"""Keeps an acd library in step with the beets one. Files are known by their content, so no event can be missed."""

from __future__ import annotations

import os
import stat
from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import combinations, product
from pathlib import Path
from typing import TYPE_CHECKING, Any

from beets import ui

import acd_core

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable

    from beets.library import Item, LibModel, Library


@dataclass(eq=False)
class File:
    """An audio file, and every item that leads to it: usually one, but links and repeated paths make more."""

    path: str
    status: os.stat_result
    items: list[Item]

    @property
    def item(self) -> Item:
        return self.items[0]

    def write(self) -> None:
        """Put the item's fields in the file, if beets is set to, or `beet update` would undo them."""
        if ui.should_write():
            if not self.item.try_write():
                raise OSError(f"the tags of {self.path} cannot be written")
            self.item.store()
            self.status = os.stat(self.path)

    def is_unchanged(self) -> bool:
        try:
            return all(_version(os.stat(item.path)) == _version(self.status) for item in self.items)
        except OSError:
            return False


def open_index(lib: Library, effort: str) -> acd_core.Library:
    database = Path(os.fsdecode(lib.path))
    return acd_core.Library(database.with_name(f"{database.name}.acd"), effort=effort)


class Tracks:
    """The library's items by their files. Those that are missing go to `tally`."""

    def __init__(self, items: Iterable[Item], index: acd_core.Library, tally: acd_core.Tally) -> None:
        self.items, self._index, self._tally = list(items), index, tally
        self._album_sizes = Counter(item.album_id for item in self.items if item.album_id)
        self._paths: set[str] = set()
        found = defaultdict(list)
        for item in self.items:
            self._paths.add(path := os.path.realpath(os.fsdecode(item.path)))
            try:
                status = os.stat(path)
            except OSError as error:
                tally.fail(path, error)
                continue
            if stat.S_ISREG(status.st_mode):
                found[(status.st_dev, status.st_ino) if status.st_ino else path].append((path, status, item))
            else:
                tally.fail(path, "it is not a regular file")
        self.files: dict[str, File] = {}
        for links in found.values():
            if len(links) > 1:
                links.sort(key=lambda link: self._seniority(link[2]))
            self.files[links[0][0]] = File(*links[0][:2], [item for *_, item in links])
        self.file_of = {item.id: file for file in self.files.values() for item in file.items}
        self.entries: dict[str, acd_core.Entry] = {}
        # Members of one group that the user has said are not copies of each other.
        self.contested: set[File] = set()

    def duplicates(self, threshold: float, tiebreak: Callable[[LibModel], Any]) -> list[acd_core.Duplicate]:
        records = self._index.duplicates(
            list(self.files),
            threshold=threshold,
            prefer=lambda entry: tiebreak(self.files[entry.path].item),
            seniority=lambda entry: self._seniority(self.files[entry.path].item),
            tally=self._tally,
        )
        # Only now, when a moved file has taken over the analysis that its old name held.
        self.entries = {entry.path: entry for entry in self._index.entries()}
        if left := self.entries.keys() - self._paths:
            self._index.remove(left)
        members = defaultdict(set)
        for record in records if (verdicts := self._index.verdicts()) else ():
            members[record.group].add(record.query)
        for pair in (pair for group, paths in members.items() if group for pair in combinations(paths, 2)):
            if frozenset(self.entries[path].samples_hash for path in pair) in verdicts:
                self.contested.update(self.files[path] for path in pair)
        return records

    def compare(self, pairs: Iterable[tuple[File, File]], threshold: float) -> list[acd_core.Match]:
        entries = [(self.entries[one.path], self.entries[other.path]) for one, other in pairs]
        return self._index.compare(entries, threshold=threshold, tally=self._tally)

    def mark_distinct(self, some: Iterable[Item], others: Iterable[Item], *, distinct: bool) -> None:
        sides = [{self.file_of[item.id].path for item in side if item.id in self.file_of} for side in (some, others)]
        self._index.add(sides[0] | sides[1], tally=self._tally)
        pairs = [pair for pair in product(*(side - self._tally.failures.keys() for side in sides)) if len({*pair}) > 1]
        if not pairs:
            raise acd_core.UsageError("a verdict needs two different files that can be read")
        for one, other in pairs:
            self._index.mark_distinct(one, other, distinct=distinct)

    def _seniority(self, item: Item) -> tuple[bool, int, float, float, int]:
        """Of equal copies keep a real file, on the fullest album, and every track from the same one."""
        album_size = self._album_sizes[item.album_id or 0]
        return os.path.islink(item.path), -album_size, item.album_id or 0, item.added, item.id or 0


def _version(status: os.stat_result) -> tuple[int, int, int]:
    return status.st_ino, status.st_size, status.st_mtime_ns
