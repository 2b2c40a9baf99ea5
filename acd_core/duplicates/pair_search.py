"""Finds which of a set of recordings are related, and remembers it, so that the next run searches only what is new."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from acd_core.comparing.profile import Profile
from acd_core.decoding.sources import File
from acd_core.duplicates.pair_cache import Pair, PairCache
from acd_core.engine import Alignment
from acd_core.errors import DecodeError
from acd_core.records import Effort, Match
from acd_core.storage.catalogue import Entry
from acd_core.storage.reader import Reader, Relations
from acd_core.tally import Tally
from acd_core.workers.parallel import Jobs, parallel_map

# A recording, and those to match it against. None stands for all that are placed before it.
Task = tuple[int, list[int] | None]

# A shorter file has few chances to be found, so it is decoded again rather than matched from what is stored.
SHORT_S = 30.0
# A pair that scores this much is looked at closely, and remembered for runs at other thresholds.
SUSPECT_SCORE = 0.05


def longest_first(entries: Mapping[int, Entry]) -> list[int]:
    return sorted(entries, key=lambda recording: (-round(entries[recording].duration_s), recording))


class PairSearch:
    """The records of each (query, reference) pair that has been compared, among `entries` by their recording."""

    def __init__(
        self, reader: Reader, entries: Mapping[int, Entry], *, threshold: float, jobs: Jobs, tally: Tally
    ) -> None:
        self._reader, self._entries, self._threshold, self._jobs, self._tally = reader, entries, threshold, jobs, tally
        with reader.catalogue.transaction():
            self._verdicts = reader.catalogue.verdicts()
            self._suspects = self._cache.suspects()
            self._found = self._cache.records(threshold)

    @property
    def _cache(self) -> PairCache:
        return PairCache(self._reader.catalogue.database, self._reader.code_version, self._reader.effort)

    def search(self) -> None:
        """Search each recording against the others, unless an earlier run did."""
        searched = self._searched()
        new = [recording for recording in longest_first(self._entries) if recording not in searched]
        places = {recording: place for place, recording in enumerate([*searched, *new])}
        results: dict[int, Relations] = {}
        try:
            # One by one, so that an interrupted search keeps what it has done.
            for recording, relations in self._run([(recording, None) for recording in new], places, "Searching"):
                results[recording] = relations
        finally:
            if results:
                with self._reader.catalogue.transaction(write=True):
                    self._cache.restart(results, circle=[*searched, *results])
                    self._found = {pair: matches for pair, matches in self._found.items() if pair[0] not in results}
                    self._keep(results)
        self.compare(pair for pair in self._suspects if pair[0] in searched and pair[1] in self._entries)

    def compare(self, pairs: Iterable[Pair]) -> None:
        wanted = defaultdict(list)
        for query, reference in dict.fromkeys(pairs):
            if (query, reference) not in self._found:
                wanted[query].append(reference)
        if results := dict(self._run(list(wanted.items()), {}, "Comparing")):
            with self._reader.catalogue.transaction(write=True):
                self._keep({query: {each: [] for each in wanted[query]} | results[query] for query in results})

    def matches(self, query: int, reference: int) -> list[Match]:
        """Return a compared pair's records, or none if a user has said that it is no copy."""
        if query not in self._entries or reference not in self._entries:
            return []
        if self.are_distinct(self._entries[query], self._entries[reference]):
            return []
        return self._found.get((query, reference), [])

    def are_distinct(self, one: Entry, other: Entry) -> bool:
        return self._verdicts.are_distinct(one.samples_hash, other.samples_hash)

    def where(self, holds: Callable[[Match], bool]) -> list[Pair]:
        return [pair for pair in sorted(self._found) if any(map(holds, self.matches(*pair)))]

    def _searched(self) -> set[int]:
        """Return the most recordings that are known to have been searched against each other."""
        if self._threshold < SUSPECT_SCORE:
            return set()
        with self._reader.catalogue.transaction():
            circles = {each: circle for each, circle in self._cache.circles().items() if each in self._entries}
        largest = {circle for circle, _ in Counter(circles.values()).most_common(1)}
        # A search stops at a few copies of each passage, so those that have left may have been hiding others.
        bereft = {query for query, reference in self._suspects if reference not in self._entries}
        return {each for each, circle in circles.items() if circle in largest} - bereft

    def _keep(self, results: Mapping[int, Relations]) -> None:
        found = {(query, each): matches for query in results for each, matches in results[query].items()}
        self._found |= found
        self._cache.store(found, self._threshold)

    def _run(self, tasks: Sequence[Task], places: Mapping[int, int], stage: str) -> Iterator[tuple[int, Relations]]:
        if not tasks:
            return
        speed = 20 if self._reader.effort == Effort.HIGH else 2000
        cost_s = sum(0.03 + self._entries[recording].duration_s / speed for recording, _ in tasks)
        with self._reader.shared(self._jobs) as reader:
            searcher = _Searcher(reader, self._entries, places, self._threshold)
            results = parallel_map(_Searcher.relate, tasks, searcher, jobs=self._jobs, cost_s=cost_s)
            for (query, _), relations in self._tally.track(zip(tasks, results, strict=True), stage, len(tasks)):
                if isinstance(relations, Exception):
                    self._tally.fail(self._entries[query].path, relations)
                else:
                    yield query, relations


@dataclass(frozen=True)
class _Searcher:
    """Compares recordings with each other, in any process."""

    reader: Reader
    entries: Mapping[int, Entry]
    places: Mapping[int, int]
    threshold: float

    def relate(self, task: Task) -> Relations | Exception:
        """Return the records for each suspect, which are none if it stays under the threshold."""
        recording, listed = task
        entry, reader = self.entries[recording], self.reader
        among: Collection[int] = _Before(self.places, self.places[recording]) if listed is None else listed
        in_memory = entry.modified_ns is None
        if not among:
            return {}
        with reader.catalogue.transaction():
            profile = reader.catalogue.profile(recording)
            quick = in_memory or (entry.duration_s >= SHORT_S and reader.effort != Effort.HIGH)
            found = reader.engine.match_stored(recording, among) if quick else None
            if found is not None and profile:
                # What is stored is enough to rule files out and to see a plain copy. The audio settles the rest.
                relations = self._judge(profile, found)
                among = list(relations)
                if in_memory or all(map(_is_plain, relations.values())):
                    return relations
            if in_memory:
                return DecodeError("it was added from memory, and this library's engine needs the audio again")
            try:
                aligned = reader.align(File.at(Path(entry.path)), among, min(SUSPECT_SCORE, self.threshold))
            except (DecodeError, OSError) as error:
                return error
            return self._judge(*aligned) if aligned else {}

    def _judge(self, profile: Profile, found: Sequence[Alignment]) -> Relations:
        suspects: Relations = {each.recording: [] for each in found if each.score >= min(SUSPECT_SCORE, self.threshold)}
        return suspects | self.reader.judge(profile, found, self.threshold)


def _is_plain(matches: Sequence[Match]) -> bool:
    return len(matches) == 1 and matches[0].whole_file and matches[0].tempo == 1 and matches[0].semitones == 0


@dataclass(frozen=True)
class _Before(Collection[int]):
    """The first `count` keys of `places`, without the copy that would make a survey quadratic."""

    places: Mapping[int, int]
    count: int

    def __contains__(self, recording: object) -> bool:
        return self.places.get(recording, self.count) < self.count  # type: ignore[call-overload,no-any-return]

    def __iter__(self) -> Iterator[int]:
        return islice(self.places, self.count)

    def __len__(self) -> int:
        return self.count
