"""Keeps an acd library, called the index, in step with the beets library, and searches it.

Each run compares the index with the files themselves, so it does not depend on having seen beets' events.
"""

from __future__ import annotations

import os
import stat
from collections import Counter, defaultdict
from itertools import combinations, product
from pathlib import Path
from typing import TYPE_CHECKING

import acd_core
from acd_core.decoding.sources import File, Identities

from .track_file import TrackFile

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Sequence

    from beets.library import Item

    from acd_core import Duplicate, Entry, Tally

    from .losses import LossForecast
    from .settings import Tiebreak


class Tracks:
    """The tracks of a beets library, sorted by the file that each leads to. Missing files are reported to `tally`."""

    def __init__(self, items: Iterable[Item], index: acd_core.Library, tally: Tally, losses: LossForecast) -> None:
        self.items = list(items)
        self._index = index
        self._tally = tally
        self._losses = losses
        self._album_sizes = Counter(item.album_id for item in self.items if item.album_id)
        self._real_paths = [os.path.realpath(os.fsdecode(item.path)) for item in self.items]
        # The files that exist, by their real path and by the id of each of their items.
        self.files = {file.path: file for file in self._find_files()}
        self.file_of = {item.id: file for file in self.files.values() for item in file.items}
        # `duplicates` fills these two. The entries are those of the index, by path.
        self.entries: dict[str, Entry] = {}
        # The files that the user has marked distinct from another member of the same group.
        self.marked_distinct: set[TrackFile] = set()

    def duplicates(self, threshold: float, tiebreak: Tiebreak) -> list[Duplicate]:
        """Bring the index up to date, and return the core's records of the copies among the tracks."""
        records = self._index.duplicates(
            list(self.files),
            threshold=threshold,
            prefer=lambda entry: tiebreak(self.files[entry.path].item),
            seniority=lambda entry: self._seniority(self.files[entry.path].item),
            missing_labels=self._missing_labels(whole_album=False),
            tally=self._tally,
        )
        self.entries = {entry.path: entry for entry in self._index.entries()}
        for path in self.files.keys() & self.entries.keys():
            self.files[path].stamp = self.entries[path].stamp
        # Old names are forgotten only after the search, so that a moved file can first take over its analysis.
        if old_paths := self.entries.keys() - set(self._real_paths):
            self._index.remove(old_paths)
        self.marked_distinct = self._find_marked_distinct(records)
        return records

    def compare(self, pairs: Iterable[tuple[TrackFile, TrackFile]], threshold: float) -> list[Duplicate]:
        """Judge each (copy, keeper) pair of tracks from two albums that are being compared as wholes."""
        entries = [(self.entries[copy.path], self.entries[keeper.path]) for copy, keeper in pairs]
        missing_labels = self._missing_labels(whole_album=True)
        return self._index.compare(entries, threshold=threshold, missing_labels=missing_labels, tally=self._tally)

    def mark_distinct(self, some: Iterable[Item], others: Iterable[Item], *, distinct: bool) -> None:
        """Remember that none of `some` is a duplicate of any of `others`, or take that back."""
        first, second = (
            {self.file_of[item.id].path for item in side if item.id in self.file_of} for side in (some, others)
        )
        self._index.add(first | second, tally=self._tally)
        unreadable = self._tally.failures.keys()
        pairs = [(one, other) for one, other in product(first - unreadable, second - unreadable) if one != other]
        if not pairs:
            raise acd_core.UsageError("a verdict needs two different files that can be read")
        for one, other in pairs:
            self._index.mark_distinct(one, other, distinct=distinct)

    def _find_files(self) -> list[TrackFile]:
        identities = Identities()
        links_by_file = defaultdict(list)
        for item, path in zip(self.items, self._real_paths, strict=True):
            try:
                status = os.stat(path)
            except OSError as error:
                self._tally.fail(path, error)
                continue
            if stat.S_ISREG(status.st_mode):
                links_by_file[identities.of(Path(path), status)].append((item, path, status))
            else:
                self._tally.fail(path, "it is not a regular file")
        files = []
        for links in links_by_file.values():
            # Even a list of one would have its key worked out, which costs a system call.
            if len(links) > 1:
                links.sort(key=lambda link: self._seniority(link[0]))
            _, path, status = links[0]
            files.append(TrackFile(path, [item for item, _, _ in links], File.at(Path(path), status).stamp))
        return files

    def _find_marked_distinct(self, records: Sequence[Duplicate]) -> set[TrackFile]:
        verdicts = self._index.verdicts()
        if not verdicts:
            return set()
        paths_by_group = defaultdict(set)
        for record in records:
            if record.group:
                paths_by_group[record.group].add(record.query)
        marked: set[TrackFile] = set()
        for paths in paths_by_group.values():
            for pair in combinations(paths, 2):
                if frozenset(self.entries[path].samples_hash for path in pair) in verdicts:
                    marked.update(self.files[path] for path in pair)
        return marked

    def _missing_labels(self, *, whole_album: bool) -> Callable[[Entry, Entry], list[str]]:
        def missing(copy: Entry, keeper: Entry) -> list[str]:
            copy_item, kept_item = self.files[copy.path].item, self.files[keeper.path].item
            return self._losses.missing_labels(copy_item, kept_item, whole_album=whole_album)

        return missing

    def _seniority(self, item: Item) -> tuple[bool, int, float, float, int]:
        """Return a key that is least for the one to keep among equal copies.

        A real file beats a link, and then the fullest album wins. The album's id comes before the time of the import,
        so that all of the tracks that are kept come from the same album.
        """
        album_size = self._album_sizes[item.album_id or 0]
        return os.path.islink(item.path), -album_size, item.album_id or 0, item.added, item.id or 0
