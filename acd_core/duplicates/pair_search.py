"""Finds which of a set of recordings match each other, and caches that, so the next run searches only what is new."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from acd_core.comparing.profile import Profile
from acd_core.duplicates.pair_cache import Pair, PairCache
from acd_core.engine import Alignment, AnyOf, by_recording
from acd_core.errors import DecodeError
from acd_core.records import Effort, Kind, Match
from acd_core.storage.components import connected_components
from acd_core.storage.entry import Entry
from acd_core.storage.reader import MatchesByRecording, Reader
from acd_core.storage.reencodes import is_whole_at_same_speed
from acd_core.tally import Tally
from acd_core.workers.parallel import Jobs, parallel_map

# A file of this length or more is first matched by what the library stores of it, which is quick. A shorter file has
# few chances to be found that way, so it is searched for by decoding it again. The length is set by hand: a longer one
# decodes more files, and a shorter one risks missing the copies of short files.
MIN_STORED_QUERY_S = 30.0
# A pair that scores this much is a candidate. It is cached even if it stays under the threshold, so that a run at
# another threshold need not search again. The score is set by hand: a lower one compares more unrelated pairs, and any
# threshold under it gets no help from the cached searches.
_MIN_CANDIDATE_SCORE = 0.05
# These are rough guesses at the fixed cost of a task, and at how many times faster than real time a file is searched.
# They only affect the use of workers.
_TASK_OVERHEAD_S = 0.03
_SEARCH_SPEED = 2000
_HIGH_EFFORT_SEARCH_SPEED = 20


def longest_first(entries: Mapping[int, Entry]) -> list[int]:
    """Order recordings by their length to the nearest second, and those of one length by their number."""
    return sorted(entries, key=lambda recording: (-round(entries[recording].duration_s), recording))


def estimated_cost_s(queries: Iterable[Entry], speed: float) -> float:
    """Estimate the time that one task for each query takes, at `speed` times real time."""
    return sum(_TASK_OVERHEAD_S + query.duration_s / speed for query in queries)


class _Task(NamedTuple):
    query: int
    # None stands for all the recordings that come before the query in the order of the search.
    references: list[int] | None = None
    # Only a mix has these: itself and its whole-file copies. All other recordings are then searched, by its audio.
    mix_copies: frozenset[int] = frozenset()


class PairSearch:
    """The records of the pairs that have been compared. `entries` maps each recording's number to its entry."""

    def __init__(
        self, reader: Reader, entries: Mapping[int, Entry], *, threshold: float, jobs: Jobs, tally: Tally
    ) -> None:
        self._reader = reader
        self._entries = entries
        self._threshold = threshold
        self._jobs = jobs
        self._tally = tally
        with reader.catalogue.transaction():
            self._verdicts = reader.catalogue.verdicts()
            self._earlier_candidates = self._cache.candidate_pairs()
            self._records = self._cache.records(threshold)
        # The records that `matches` returns, each with its pair. Many stages go through them all, so they are listed
        # once, and again after more are saved.
        self._counted: list[tuple[Pair, Match]] | None = None

    def search(self) -> None:
        """Search each recording against the others, unless an earlier run did."""
        searched = self._already_searched()
        new = [recording for recording in longest_first(self._entries) if recording not in searched]
        # Each new recording is matched only against those before it, so that no pair is tried twice.
        positions = {recording: position for position, recording in enumerate([*searched, *new])}
        results: dict[int, MatchesByRecording] = {}
        try:
            # The results are collected one by one, so that an interrupted search keeps what it has done.
            tasks = [_Task(recording) for recording in new]
            for recording, matches in self._run(tasks, positions, "Searching"):
                results[recording] = matches
        finally:
            if results:
                with self._reader.catalogue.transaction(write=True):
                    self._cache.forget_pairs_of(results)
                    self._cache.mark_searched_together([*searched, *results])
                    self._records = {pair: matches for pair, matches in self._records.items() if pair[0] not in results}
                    self._save(results)
        # An earlier run may have judged its candidates at another threshold.
        self.compare(
            (query, reference)
            for query, reference in self._earlier_candidates
            if query in searched and reference in self._entries and query != reference
        )

    def search_mixes(self, mixes: Iterable[Sequence[int]]) -> None:
        """Search for each mix by its audio, unless an earlier run did. A mix is the first of a list of its copies."""
        tasks = [_Task(copies[0], mix_copies=frozenset(copies)) for copies in mixes]
        unsearched = [task for task in tasks if (task.query, task.query) not in self._records]
        positions = {recording: position for position, recording in enumerate(self._entries)}
        for mix, found in self._run(unsearched, positions, "Searching mixes"):
            new = {reference: matches for reference, matches in found.items() if not self.matches(mix, reference)}
            # The pair of a mix with itself shows that it has been searched.
            with self._reader.catalogue.transaction(write=True):
                self._save({mix: new | {mix: []}})

    def compare(self, pairs: Iterable[Pair]) -> None:
        """Match each (query, reference) pair whose records are not known yet."""
        references_of = defaultdict(list)
        for query, reference in dict.fromkeys(pairs):
            if (query, reference) not in self._records:
                references_of[query].append(reference)
        tasks = [_Task(query, references) for query, references in references_of.items()]
        results = {}
        for query, matches in self._run(tasks, {}, "Comparing"):
            # A pair that does not match is stored with no records, so that it is not compared again.
            unmatched: MatchesByRecording = {reference: [] for reference in references_of[query]}
            results[query] = unmatched | matches
        if results:
            with self._reader.catalogue.transaction(write=True):
                self._save(results)

    def matches(self, query: int, reference: int) -> list[Match]:
        """Return a compared pair's records. There are none if it is marked distinct, or a side is not in this run."""
        if query not in self._entries or reference not in self._entries:
            return []
        if self.are_distinct(self._entries[query], self._entries[reference]):
            return []
        return self._records.get((query, reference), [])

    def are_distinct(self, one: Entry, other: Entry) -> bool:
        """Say whether the user has marked two files as not being duplicates."""
        return self._verdicts.are_distinct(one.samples_hash, other.samples_hash)

    def pairs_where(self, condition: Callable[[Match], bool]) -> list[Pair]:
        """List, in order, the pairs that have a record which meets `condition`."""
        if self._counted is None:
            self._counted = [(pair, match) for pair in sorted(self._records) for match in self.matches(*pair)]
        return list(dict.fromkeys(pair for pair, match in self._counted if condition(match)))

    def unedited_labels(self) -> dict[int, int]:
        """Label each recording with the first of those that a chain of unedited whole-file matches joins it to."""
        pairs = self.pairs_where(lambda match: match.whole_file and not match.kind.is_edited)
        return {member: members[0] for members in connected_components(self._entries, pairs) for member in members}

    def matched_pairs(self) -> list[Pair]:
        """List the pairs that have records, even if they are marked distinct."""
        return [pair for pair, matches in self._records.items() if matches]

    @property
    def _cache(self) -> PairCache:
        return PairCache(self._reader.catalogue.database, self._reader.code_version, self._reader.effort)

    def _already_searched(self) -> set[int]:
        """Return the largest set of this run's recordings that are known to have been searched against each other."""
        if self._threshold < _MIN_CANDIDATE_SCORE:
            return set()
        with self._reader.catalogue.transaction():
            all_labels = self._cache.search_labels()
        labels = {recording: label for recording, label in all_labels.items() if recording in self._entries}
        if not labels:
            return set()
        commonest_label, _ = Counter(labels.values()).most_common(1)[0]
        # A search returns only the best few matches of a passage. If one of those is not in this run, a match that is
        # in it may have been ranked just too low, so the query must be searched again.
        # So must the queries that matched it, or it could find only those, and be cut off from the rest of its group.
        queries_of = defaultdict(list)
        for query, reference in self._earlier_candidates:
            queries_of[reference].append(query)
        outdated = set()
        waiting = [reference for reference in queries_of if reference not in self._entries]
        while waiting:
            queries = queries_of.pop(waiting.pop(), [])
            outdated.update(queries)
            waiting += queries
        return {recording for recording, label in labels.items() if label == commonest_label} - outdated

    def _save(self, results: Mapping[int, MatchesByRecording]) -> None:
        records = {(query, reference): matches for query in results for reference, matches in results[query].items()}
        self._records |= records
        self._counted = None
        self._cache.store(records, self._threshold)

    def _run(
        self, tasks: Sequence[_Task], positions: Mapping[int, int], stage: str
    ) -> Iterator[tuple[int, MatchesByRecording]]:
        """Yield each task's query with its result. A query that cannot be read goes to the tally instead."""
        if not tasks:
            return
        speed = _HIGH_EFFORT_SEARCH_SPEED if self._reader.effort == Effort.HIGH else _SEARCH_SPEED
        cost_s = estimated_cost_s((self._entries[task.query] for task in tasks), speed)
        with self._reader.for_workers(self._jobs) as reader:
            searcher = _Searcher(reader, self._entries, positions, self._threshold)
            results = parallel_map(_Searcher.run, tasks, searcher, jobs=self._jobs, cost_s=cost_s)
            for task, result in self._tally.track(zip(tasks, results, strict=True), stage, len(tasks)):
                if isinstance(result, Exception):
                    self._tally.fail(self._entries[task.query].path, result)
                else:
                    yield task.query, result


@dataclass(frozen=True)
class _Searcher:
    """Carries out the tasks of a PairSearch, in any process."""

    reader: Reader
    entries: Mapping[int, Entry]
    # Each recording's position in the order of the search.
    positions: Mapping[int, int]
    threshold: float

    def run(self, task: _Task) -> MatchesByRecording | Exception:
        """Return the records for each candidate reference. A candidate under the threshold has an empty list."""
        among: Collection[int] | None = task.references
        if task.mix_copies:
            among = _FirstKeys(self.positions, len(self.positions), left_out=task.mix_copies)
        elif among is None:
            among = _FirstKeys(self.positions, self.positions[task.query])
        if not among:
            return {}
        with self.reader.catalogue.transaction():
            if (profile := self.reader.catalogue.profile(task.query)) is None:
                return {}
            if task.mix_copies:
                return self._by_audio(task.query, profile, among)
            found = self._by_engine(task, profile, among)
            return found if isinstance(found, Exception) else found | self._by_profile(task, profile, among, found)

    def _by_engine(self, task: _Task, profile: Profile, among: Collection[int]) -> MatchesByRecording | Exception:
        entry = self.entries[task.query]
        stored = self.reader.engine.match_stored(task.query, among) if self._tries_stored(task) else None
        candidates = self._judge(profile, stored or [])
        if stored is not None:
            # What is stored is enough to recognise a plain copy, and to rule out the files that the task does not name.
            # Any other reference is settled by decoding the query again.
            among = sorted(candidates) if task.references is None else task.references
            are_plain = all(_is_plain_copy(candidates.get(reference, [])) for reference in among)
            unsettled = (each for each in stored if each.recording in among)
            if entry.is_clip or (are_plain and not self.reader.would_examine(unsettled)):
                return candidates
        unlikely = {reference: matches for reference, matches in candidates.items() if reference not in among}
        found = self._by_audio(task.query, profile, among)
        if isinstance(found, Exception):
            return found
        # The search by audio can pass over a brief passage of a long file. That must not undo a sure, unedited match.
        overlooked = {
            reference: candidates[reference]
            for reference, alignments in by_recording(
                each for each in stored or [] if each.score >= self.threshold
            ).items()
            if reference not in found
            and [match.kind for match in candidates.get(reference, [])] == [Kind.NEAR_EXACT]
            and not self.reader.would_examine(alignments)
        }
        return unlikely | overlooked | found

    def _by_audio(self, query: int, profile: Profile, among: Collection[int]) -> MatchesByRecording | Exception:
        entry = self.entries[query]
        if entry.is_clip:
            return DecodeError("it was added from memory, and this library's engine needs the audio again")
        try:
            file = entry.current_file()
            if entry.has_changed():
                return DecodeError("it has changed since it was indexed")
            return self._judge(profile, self.reader.align(file, among))
        except (DecodeError, OSError) as error:
            return error

    def _by_profile(
        self, task: _Task, profile: Profile, among: Collection[int], found: MatchesByRecording
    ) -> MatchesByRecording:
        """Return the re-encodes that the engine has not `found`. In a search of all files, one link is enough."""
        if task.references is not None:
            among = {reference for reference in among if not is_whole_at_same_speed(found.get(reference, []))}
        elif any(map(is_whole_at_same_speed, found.values())):
            return {}
        source = self.entries[task.query].unchanged_file()
        reencodes = self.reader.reencodes(profile, source, among, self.reader.unchanged_file)
        return {
            reference: [match] if match.score >= self.threshold else []
            for reference, match in islice(reencodes, 1 if task.references is None else None)
        }

    def _tries_stored(self, task: _Task) -> bool:
        """Say whether the query is first matched by what the library stores of it."""
        entry = self.entries[task.query]
        # A task names its references when they are likely to hold the query.
        is_worthwhile = entry.duration_s >= MIN_STORED_QUERY_S or task.references is not None
        return entry.is_clip or (is_worthwhile and self.reader.effort != Effort.HIGH)

    @property
    def _min_score(self) -> float:
        return min(_MIN_CANDIDATE_SCORE, self.threshold)

    def _judge(self, profile: Profile, alignments: Sequence[Alignment]) -> MatchesByRecording:
        candidates: MatchesByRecording = {each.recording: [] for each in alignments if each.score >= self._min_score}
        return candidates | self.reader.judge(profile, alignments, self.threshold)


def _is_plain_copy(matches: Sequence[Match]) -> bool:
    """Say whether one record at the original speed accounts for all of the query."""
    if len(matches) != 1 or matches[0].tempo != 1 or matches[0].semitones != 0:
        return False
    return matches[0].whole_file or (matches[0].kind == Kind.NEAR_EXACT and matches[0].query_coverage == 1)


@dataclass(frozen=True)
class _FirstKeys(AnyOf):
    """A view of the first `count` keys of `positions`, except for those that are `left_out`.

    Copying them for every task would make a search quadratic.
    """

    positions: Mapping[int, int]
    count: int
    left_out: frozenset[int] = frozenset()

    def __contains__(self, recording: object) -> bool:
        position: int = self.positions.get(recording, self.count)  # type: ignore[call-overload]
        return position < self.count and recording not in self.left_out

    def __iter__(self) -> Iterator[int]:
        return (recording for recording in islice(self.positions, self.count) if recording not in self.left_out)

    def __len__(self) -> int:
        return self.count - len(self.left_out)
