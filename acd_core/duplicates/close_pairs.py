"""Decodes the pairs that the search has found, compares them closely, and caches the results for the next run."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import compress

from acd_core.comparing.kinds import Line, lines_to_compare, refined
from acd_core.comparing.observations import Observations
from acd_core.decoding.sources import File, Joined, Source
from acd_core.duplicates.pair_cache import CloseComparisonCache, Pair, Scope
from acd_core.duplicates.pair_search import PairSearch, estimated_cost_s
from acd_core.records import Comparison
from acd_core.storage.entry import Entry
from acd_core.storage.reader import Reader
from acd_core.tally import Tally
from acd_core.workers.parallel import Jobs, parallel_map

# One close comparison is known by its pair of recordings, and by where the two line up.
_AlignedPair = tuple[Pair, Line]
# A pair, and what was compared of it.
type Scoped = tuple[Pair, Scope]
# The arguments of `Reader.compare_closely`.
_Task = tuple[Source, Source | Joined, Line]

# A rough guess at how many times faster than real time a pair is compared. It only affects the use of workers.
_COMPARISON_SPEED = 300


class ClosePairs:
    """The close comparisons of one run.

    `entries` maps each recording's number to its entry. `source_of` returns an entry's audio, or None if that audio
    can no longer be read.
    """

    def __init__(
        self,
        reader: Reader,
        search: PairSearch,
        entries: Mapping[int, Entry],
        source_of: Callable[[Entry], Source | None],
        *,
        jobs: Jobs,
        tally: Tally,
    ) -> None:
        self._reader = reader
        self._search = search
        self._entries = entries
        self._source_of = source_of
        self._jobs = jobs
        self._tally = tally
        # None stands for a pair that could not be compared in this run.
        self._observed: dict[_AlignedPair, Observations | None] = {}
        # The results of the comparisons that covered both files from end to end.
        self._observed_whole: dict[Pair, Observations] = {}
        # The recordings that some comparison has shown not to be the original: see `Observations.flawed`.
        self.flawed: set[int] = set()
        with reader.catalogue.transaction():
            self._boundary = reader.engine.boundary()
            # A library of format 1 has no such cache until it is first written to.
            self._has_cache = reader.catalogue.has_table(CloseComparisonCache.TABLE)

    def compare(self, pairs: Iterable[Pair]) -> None:
        """Compare each (query, reference) pair closely, unless this run or an earlier one has done so."""
        unique_pairs = list(dict.fromkeys(pairs))
        self._search.compare(unique_pairs)
        wanted = [(pair, line) for pair in unique_pairs for line in lines_to_compare(self._search.matches(*pair))]
        with self._reader.catalogue.transaction():
            for pair, line in wanted:
                if (pair, line) not in self._observed and (observations := self._look_up(pair, line)):
                    self._remember(pair, line, observations)
        self._run([aligned for aligned in wanted if aligned not in self._observed])

    def compare_as(self, wanted: Mapping[Scoped, tuple[Sequence[int], Line]]) -> dict[Scoped, Observations]:
        """Compare each key's query along a line, with some recordings joined end to end. Cache it under that key.

        The comparisons that cannot be made, because a file has changed or is a clip, are left out of the result.
        """
        observed = {}
        tasks: dict[Scoped, _Task] = {}
        for (pair, scope), (parts, line) in wanted.items():
            with self._reader.catalogue.transaction():
                cached = self._load(pair, scope)
            query, *sources = (self._source_of(self._entries[each]) for each in (pair[0], *parts))
            files = [source for source in sources if isinstance(source, File)]
            if cached:
                observed[pair, scope] = cached
            elif query and len(files) == len(parts):
                tasks[pair, scope] = query, Joined(files), line
        new = dict(self._results(tasks, (pair[0] for pair, _ in tasks)))
        self._store([(*key, observations) for key, observations in new.items()])
        return observed | new

    def whole(self, query: int, reference: int) -> Observations | None:
        """Return what `compare` observed in a pair, or None unless the two are whole-file copies at one speed."""
        observations = self._observed_whole.get((query, reference))
        return observations if observations and self._search.matches(query, reference)[0].whole_file else None

    def records(self, query: int, reference: int) -> list[Comparison]:
        """Return a compared pair's records with their differences. The names of the files are not filled in."""
        return refined(
            self._search.matches(query, reference),
            lambda line: self._observed.get(((query, reference), line)),
            self._boundary,
            (self._entries[query].duration_s, self._entries[reference].duration_s),
        )

    @property
    def _cache(self) -> CloseComparisonCache:
        return CloseComparisonCache(self._reader.catalogue.database, self._reader.code_version)

    def _look_up(self, pair: Pair, line: Line) -> Observations | None:
        """Find a result without decoding, from the same pair the other way round or from the cache."""
        query, reference = pair
        opposite = self._observed_whole.get((reference, query)) if line.span_s is None else None
        # Differences are worded from the query's side, so only a result without any can be turned round.
        if opposite and not opposite.differences:
            return opposite.swapped()
        return self._load(pair, line.span_s)

    def _load(self, pair: Pair, scope: Scope) -> Observations | None:
        return self._cache.load(pair, scope) if self._has_cache else None

    def _remember(self, pair: Pair, line: Line, observations: Observations) -> None:
        self._observed[pair, line] = observations
        if line.span_s is None:
            self._observed_whole[pair] = observations
            self.flawed.update(compress(pair, observations.flawed))

    def _run(self, wanted: list[_AlignedPair]) -> None:
        self._observed |= dict.fromkeys(wanted)
        tasks: dict[_AlignedPair, _Task] = {}
        for pair, line in wanted:
            query, reference = (self._source_of(self._entries[recording]) for recording in pair)
            if query and reference:
                tasks[pair, line] = query, reference, line
        done = []
        try:
            for (pair, line), observations in self._results(tasks, (pair[0] for pair, _ in tasks)):
                self._remember(pair, line, observations)
                done.append((pair, line.span_s, observations))
        finally:
            # An interrupted run keeps what it has done.
            self._store(done)

    def _results[Key](self, tasks: Mapping[Key, _Task], queries: Iterable[int]) -> Iterator[tuple[Key, Observations]]:
        """Yield each task's key with its result. A task that fails goes to the tally instead."""
        if not tasks:
            return
        cost_s = estimated_cost_s((self._entries[query] for query in queries), _COMPARISON_SPEED)
        with self._reader.for_workers(self._jobs) as reader:
            results = parallel_map(_compare, list(tasks.values()), reader, jobs=self._jobs, cost_s=cost_s)
            for key, result in self._tally.track(zip(tasks, results, strict=True), "Listening", len(tasks)):
                if isinstance(result, Exception):
                    query, _, _ = tasks[key]
                    self._tally.fail(query.name, result)
                else:
                    yield key, result

    def _store(self, results: Sequence[tuple[Pair, Scope, Observations]]) -> None:
        if results and not self._reader.catalogue.database.write_refusal:
            with self._reader.catalogue.transaction(write=True):
                for result in results:
                    self._cache.store(*result)


def _compare(reader: Reader, task: _Task) -> Observations | Exception:
    return reader.compare_closely(*task)
