"""Compares the pairs that a survey has found closely, and remembers the results for the next run."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from itertools import compress

from acd_core.comparing.kinds import Line, lines_to_compare, refined, whole_line
from acd_core.comparing.observations import Observations
from acd_core.decoding.sources import Source
from acd_core.duplicates.pair_cache import CloseComparisonCache, Pair
from acd_core.duplicates.pair_search import PairSearch
from acd_core.records import Comparison
from acd_core.storage.catalogue import Entry
from acd_core.storage.reader import Reader
from acd_core.tally import Tally
from acd_core.workers.parallel import Jobs, parallel_map

# How many seconds of a pair's audio are compared in a second, roughly.
_REAL_TIMES = 300


class ClosePairs:
    """`entries` are known by their recording. `source` gives an entry's audio, if it is at hand."""

    def __init__(
        self,
        reader: Reader,
        search: PairSearch,
        entries: Mapping[int, Entry],
        source: Callable[[Entry], Source | None],
        *,
        jobs: Jobs,
        tally: Tally,
    ) -> None:
        self._reader, self._search, self._entries, self._source = reader, search, entries, source
        self._jobs, self._tally = jobs, tally
        # None stands for a pair that could not be compared in this run.
        self._observed: dict[tuple[Pair, Line], Observations | None] = {}
        self._wholes: dict[Pair, Observations] = {}
        # The recordings that some comparison has found to be flawed.
        self.flawed: set[int] = set()
        with reader.catalogue.transaction():
            self._boundary = reader.engine.boundary()

    def compare(self, pairs: Iterable[Pair]) -> None:
        self._search.compare(pairs := list(dict.fromkeys(pairs)))
        wanted = [(pair, line) for pair in pairs for line in lines_to_compare(self._search.matches(*pair))]
        with self._reader.catalogue.transaction():
            for key in wanted:
                if key not in self._observed and (found := self._known(*key)):
                    self._note(*key, found)
        self._run([key for key in wanted if key not in self._observed])

    def whole(self, query: int, reference: int) -> Observations | None:
        """Return what was found in a pair of whole-file copies at one speed, if that is what these are."""
        matches = self._search.matches(query, reference)
        line = whole_line(matches)
        return self._observed.get(((query, reference), line)) if line and matches[0].whole_file else None

    def records(self, query: int, reference: int) -> list[Comparison]:
        """Return a compared pair's records, without names."""
        return refined(
            self._search.matches(query, reference),
            lambda line: self._observed.get(((query, reference), line)),
            self._boundary,
            (self._entries[query].duration_s, self._entries[reference].duration_s),
        )

    @property
    def _cache(self) -> CloseComparisonCache:
        return CloseComparisonCache(self._reader.catalogue.database, self._reader.code_version)

    def _known(self, pair: Pair, line: Line) -> Observations | None:
        # Differences speak of the query, but shortfalls read the same from either side.
        if line.span_s is None and (other := self._wholes.get((pair[1], pair[0]))) and not other.differences:
            return other.swapped()
        is_remembered = self._reader.catalogue.has_table(CloseComparisonCache.TABLE)
        return self._cache.load(pair, line.span_s) if is_remembered else None

    def _note(self, pair: Pair, line: Line, found: Observations) -> None:
        self._observed[pair, line] = found
        if line.span_s is None:
            self._wholes[pair] = found
            self.flawed.update(compress(pair, found.flawed))

    def _run(self, keys: list[tuple[Pair, Line]]) -> None:
        self._observed |= dict.fromkeys(keys)
        tasks = {}
        for pair, line in keys:
            query, reference = (self._source(self._entries[each]) for each in pair)
            if query and reference:
                tasks[pair, line] = query, reference, line
        if not tasks:
            return
        cost_s = sum(0.03 + self._entries[query].duration_s / _REAL_TIMES for (query, _), _ in tasks)
        done = {}
        try:
            with self._reader.shared(self._jobs) as reader:
                results = parallel_map(_compare, list(tasks.values()), reader, jobs=self._jobs, cost_s=cost_s)
                for key, found in self._tally.track(zip(tasks, results, strict=True), "Listening", len(tasks)):
                    if isinstance(found, Exception):
                        self._tally.fail(tasks[key][0].name, found)
                    else:
                        done[key] = found
        finally:
            # An interrupted run keeps what it has done.
            self._keep(done)

    def _keep(self, done: Mapping[tuple[Pair, Line], Observations]) -> None:
        for key, found in done.items():
            self._note(*key, found)
        if done and not self._reader.catalogue.database.write_refusal:
            with self._reader.catalogue.transaction(write=True):
                for (pair, line), found in done.items():
                    self._cache.store(pair, line.span_s, found)


def _compare(reader: Reader, task: tuple[Source, Source, Line]) -> Observations | Exception:
    return reader.compare_closely(*task)
