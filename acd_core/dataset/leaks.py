"""Finds audio that a collection holds twice, and decides which of the files to leave out.

Such audio would leak from one set of a dataset into another, where a true match would be counted as a false one.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

from acd_core.dataset.journal import Journal
from acd_core.errors import AcdError
from acd_core.library import Library
from acd_core.odds import EVEN_ODDS_SCORE
from acd_core.records import Effort
from acd_core.storage.reader import Reader
from acd_core.tally import Tally

# One task searches for this many recordings. The number affects only speed, and how much an interruption loses.
_RECORDINGS_PER_TASK = 16


@dataclass(frozen=True)
class Links:
    """The files that share audio."""

    pairs: list[tuple[str, str]]
    # Maps each file that has the same samples as an earlier file to that earlier file, which alone was searched.
    exact_duplicates: dict[str, str]


def find_links(groups: Sequence[Sequence[str]], label: str, journal: Journal) -> Links:
    """Find the files that share audio within each group of paths. `label` names the files in the progress display."""
    groups = [group for group in groups if len(group) > 1]
    if not groups:
        return Links([], {})
    with Library(journal.folder / f"{label}-library", jobs=journal.jobs) as library:
        paths = (path for group in groups for path in group)
        if failures := library.add(paths, tally=_Progress(journal.tally, label)).failures:
            raise AcdError(f"cannot read {next(iter(failures))} a second time")
        entries = {entry.path: (entry.recording, entry.samples_hash) for entry in library.entries()}

    exact_duplicates = {}
    paths_by_group: list[dict[int, str]] = []
    tasks = []
    for number, group in enumerate(groups):
        first_with_hash: dict[bytes, str] = {}
        path_of: dict[int, str] = {}
        for path in group:
            # A second hard link or symbolic link to a file has no entry of its own.
            if path not in entries:
                continue
            recording, samples_hash = entries[path]
            first = first_with_hash.setdefault(samples_hash, path)
            if first == path:
                path_of[recording] = path
            else:
                exact_duplicates[path] = first
        paths_by_group.append(path_of)
        recordings = list(path_of)
        for start in range(0, len(recordings), _RECORDINGS_PER_TASK):
            tasks.append((number, recordings[start : start + _RECORDINGS_PER_TASK]))

    reader = Reader(library.directory, (), Effort.NORMAL, frozen=True)
    searcher = _Searcher(reader, list(map(frozenset, paths_by_group)))
    results = journal.run(f"Searching {label}", _Searcher.search, tasks, searcher)
    pairs = []
    for (number, _), found in zip(tasks, results, strict=True):
        path_of = paths_by_group[number]
        pairs += [(path_of[one], path_of[other]) for one, other in found]
    return Links(pairs, exact_duplicates)


def leave_out(links: Links, order: Iterable[str], fixed: Collection[str] = ()) -> dict[str, str]:
    """Map each file to leave out to a file that it shares audio with.

    The `fixed` files are always kept. Each file in `order` is then kept unless it shares audio with a file that is
    already kept. Links are not transitive: if a medley holds two tunes, both tunes can stay once the medley is left
    out.
    """
    neighbours = defaultdict(set)
    for one, other in links.pairs:
        neighbours[one].add(other)
        neighbours[other].add(one)
    kept = set(fixed)
    dropped = {}
    for path in order:
        if path in links.exact_duplicates:
            dropped[path] = links.exact_duplicates[path]
        elif shared := neighbours.get(path, set()) & kept:
            dropped[path] = min(shared)
        else:
            kept.add(path)
    return dropped


@dataclass(frozen=True)
class _Searcher:
    reader: Reader
    groups: Sequence[frozenset[int]]

    def search(self, task: tuple[int, Sequence[int]]) -> list[tuple[int, int]]:
        """Search a group for some of its own recordings, and return the pairs of recordings that share audio."""
        number, recordings = task
        engine = self.reader.engine
        # The cut-off is even odds and not the stricter default threshold, because leaving out a clip needlessly costs
        # little, whereas a leak spoils a test.
        with self.reader.catalogue.transaction():
            return [
                (recording, alignment.recording)
                for recording in recordings
                for alignment in engine.match_stored(recording, _Others(self.groups[number], recording)) or ()
                if alignment.score >= EVEN_ODDS_SCORE
            ]


@dataclass(frozen=True)
class _Others(Collection[int]):
    """A view of a group without one of its recordings. Copying the group for every search would take quadratic time."""

    group: frozenset[int]
    excluded: int

    def __contains__(self, recording: object) -> bool:
        return recording != self.excluded and recording in self.group

    def __iter__(self) -> Iterator[int]:
        return iter(sorted(self.group - {self.excluded}))

    def __len__(self) -> int:
        return len(self.group) - 1


class _Progress(Tally):
    """Shows progress on another tally, without adding to that tally's count of the user's files."""

    def __init__(self, shown: Tally, label: str) -> None:
        super().__init__()
        self._shown = shown
        self._label = label

    def track[T](self, steps: Iterable[T], stage: str, total: int) -> Iterator[T]:
        return self._shown.track(steps, f"{stage} {self._label}", total)
