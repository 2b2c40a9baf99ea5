"""Finds the audio that a collection already holds twice, and decides which of it to leave out."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

from acd_core.dataset.journal import Journal
from acd_core.errors import AcdError
from acd_core.library import Library
from acd_core.records import Effort
from acd_core.storage.reader import Reader
from acd_core.tally import T, Tally

# Leaving out a clip in vain costs little, and a leak spoils a test.
LINK_SCORE = 0.5
_BATCH = 16


@dataclass(frozen=True)
class Links:
    pairs: list[tuple[str, str]]
    # Each file with the same samples as an earlier one, which was searched in its place.
    twins: dict[str, str]


def find_links(families: Sequence[Sequence[str]], what: str, journal: Journal) -> Links:
    """Find the files within each family that share audio."""
    if not (families := [family for family in families if len(family) > 1]):
        return Links([], {})
    with Library(journal.folder / f"{what}-library", jobs=journal.jobs) as library:
        if failures := library.add(
            (path for family in families for path in family), tally=_Progress(journal.tally, what)
        ).failures:
            raise AcdError(f"cannot read {next(iter(failures))} a second time")
        entries = {entry.path: (entry.recording, entry.samples_hash) for entry in library.entries()}
    links, twins, path_of, searches = [], {}, [], []
    for family in families:
        first_with: dict[bytes, str] = {}
        own: dict[int, str] = {}
        for path in family:
            # A second link to a file has no entry of its own.
            if not (entry := entries.get(path)):
                continue
            recording, samples_hash = entry
            if (first := first_with.setdefault(samples_hash, path)) != path:
                twins[path] = first
            else:
                own[recording] = path
        recordings = list(own)
        path_of.append(own)
        searches += [(len(path_of) - 1, recordings[start : start + _BATCH]) for start in range(0, len(own), _BATCH)]
    searcher = _Searcher(Reader(library.directory, (), Effort.NORMAL, frozen=True), list(map(frozenset, path_of)))
    for (number, _), found in zip(
        searches, journal.run(f"Searching {what}", _Searcher.search, searches, searcher), strict=True
    ):
        links += [(path_of[number][one], path_of[number][other]) for one, other in found]
    return Links(links, twins)


def leave_out(links: Links, order: Iterable[str], fixed: Collection[str] = ()) -> dict[str, str]:
    """Return the files to drop, each with one that it repeats.

    Files are kept in `order` while they share nothing with one kept already. The `fixed` ones are always kept.
    """
    neighbours = defaultdict(set)
    for one, other in links.pairs:
        neighbours[one].add(other)
        neighbours[other].add(one)
    kept, dropped = set(fixed), {}
    for path in order:
        if path in links.twins:
            dropped[path] = links.twins[path]
        elif shared := neighbours.get(path, set()) & kept:
            dropped[path] = min(shared)
        else:
            kept.add(path)
    return dropped


@dataclass(frozen=True)
class _Searcher:
    reader: Reader
    families: Sequence[frozenset[int]]

    def search(self, task: tuple[int, Sequence[int]]) -> list[tuple[int, int]]:
        family, engine = self.families[task[0]], self.reader.engine
        with self.reader.catalogue.transaction():
            return [
                (recording, alignment.recording)
                for recording in task[1]
                for alignment in engine.match_stored(recording, _Others(family, recording)) or ()
                if alignment.score >= LINK_SCORE
            ]


@dataclass(frozen=True)
class _Others(Collection[int]):
    """A family without one of its members, and without the copy that would make the search quadratic."""

    family: frozenset[int]
    own: int

    def __contains__(self, recording: object) -> bool:
        return recording != self.own and recording in self.family

    def __iter__(self) -> Iterator[int]:
        return iter(sorted(self.family - {self.own}))

    def __len__(self) -> int:
        return len(self.family) - 1


class _Progress(Tally):
    """Shows progress, but leaves the count of the user's files alone."""

    def __init__(self, shown: Tally, what: str) -> None:
        super().__init__()
        self._shown, self._what = shown, what

    def track(self, steps: Iterable[T], stage: str, total: int) -> Iterator[T]:
        return self._shown.track(steps, f"{stage} {self._what}", total)
