"""Keeps an acd library in step with the beets one. Files are known by their content, so no event can be missed."""

from __future__ import annotations

import os
import stat
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cache
from itertools import combinations, product
from pathlib import Path
from typing import TYPE_CHECKING, Any

import acd_core
from acd_core.decoding import sources
from acd_core.duplicates.removal import RemovalError

from .losses import missing_labels
from .places import index_folder

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable

    from beets.library import Item, LibModel, Library

    from acd_core.support.files import Stamp


@dataclass(eq=False)
class File:
    """An audio file, and every item that leads to it: usually one, but links and repeated paths make more."""

    path: str
    items: list[Item]
    # That of its entry in the index, until acd itself writes to the file.
    stamp: Stamp

    @property
    def item(self) -> Item:
        return self.items[0]

    def stamped(self) -> list[sources.File]:
        """Return each of its names as beets has them, so that a link that now leads elsewhere counts as a change."""
        return [sources.File(item.filepath, self.stamp) for item in self.items]

    def restamp(self) -> None:
        self.stamp = sources.File.at(Path(self.path)).stamp

    def reload(self) -> None:
        """Read its items again. `Item.load` would not, since it knows nothing of other processes' changes."""
        self.items = [reloaded(item) for item in self.items]


def reloaded(item: Item) -> Item:
    fresh = item.db.get_item(item.id or 0)
    if fresh is None or (fresh.path, fresh.album_id) != (item.path, item.album_id):
        raise RemovalError("it or its keeper has left the library, or has another file or album now")
    return fresh


def open_index(lib: Library, effort: str) -> acd_core.Library:
    return acd_core.Library(index_folder(lib), effort=effort)


class Tracks:
    """The library's items by their files. Those that are missing go to `tally`."""

    def __init__(self, items: Iterable[Item], index: acd_core.Library, tally: acd_core.Tally, *, merge: bool) -> None:
        self.items, self._index, self._tally, self._merge = list(items), index, tally, merge
        self._album_sizes = Counter(item.album_id for item in self.items if item.album_id)
        self._paths: set[str] = set()
        found, identities = defaultdict(list), sources.Identities()
        for item in self.items:
            self._paths.add(path := os.path.realpath(os.fsdecode(item.path)))
            try:
                status = os.stat(path)
            except OSError as error:
                tally.fail(path, error)
                continue
            if stat.S_ISREG(status.st_mode):
                found[identities.of(Path(path), status)].append((path, status, item))
            else:
                tally.fail(path, "it is not a regular file")
        self.files: dict[str, File] = {}
        for links in found.values():
            if len(links) > 1:
                links.sort(key=lambda link: self._seniority(link[2]))
            path, status, _ = links[0]
            self.files[path] = File(path, [item for *_, item in links], sources.File.at(Path(path), status).stamp)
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
            missing_labels=self._missing_labels(whole_album=False),
            tally=self._tally,
        )
        # Only now, when a moved file has taken over the analysis that its old name held.
        self.entries = {entry.path: entry for entry in self._index.entries()}
        for path in self.files.keys() & self.entries.keys():
            self.files[path].stamp = self.entries[path].stamp
        if left := self.entries.keys() - self._paths:
            self._index.remove(left)
        members = defaultdict(set)
        for record in records if (verdicts := self._index.verdicts()) else ():
            members[record.group].add(record.query)
        for pair in (pair for group, paths in members.items() if group for pair in combinations(paths, 2)):
            if frozenset(self.entries[path].samples_hash for path in pair) in verdicts:
                self.contested.update(self.files[path] for path in pair)
        return records

    def compare(self, pairs: Iterable[tuple[File, File]], threshold: float) -> list[acd_core.Duplicate]:
        """Judge tracks that are paired within whole albums."""
        entries = [(self.entries[one.path], self.entries[other.path]) for one, other in pairs]
        labels = self._missing_labels(whole_album=True)
        return self._index.compare(entries, threshold=threshold, missing_labels=labels, tally=self._tally)

    def mark_distinct(self, some: Iterable[Item], others: Iterable[Item], *, distinct: bool) -> None:
        sides = [{self.file_of[item.id].path for item in side if item.id in self.file_of} for side in (some, others)]
        self._index.add(sides[0] | sides[1], tally=self._tally)
        pairs = [pair for pair in product(*(side - self._tally.failures.keys() for side in sides)) if len({*pair}) > 1]
        if not pairs:
            raise acd_core.UsageError("a verdict needs two different files that can be read")
        for one, other in pairs:
            self._index.mark_distinct(one, other, distinct=distinct)

    def _missing_labels(self, *, whole_album: bool) -> Callable[[acd_core.Entry, acd_core.Entry], list[str]]:
        @cache
        def missing(copy: acd_core.Entry, keeper: acd_core.Entry) -> list[str]:
            items = self.files[copy.path].item, self.files[keeper.path].item
            return missing_labels(*items, merge=self._merge, whole_album=whole_album)

        return missing

    def _seniority(self, item: Item) -> tuple[bool, int, float, float, int]:
        """Of equal copies keep a real file, on the fullest album, and every track from the same one."""
        album_size = self._album_sizes[item.album_id or 0]
        return os.path.islink(item.path), -album_size, item.album_id or 0, item.added, item.id or 0
