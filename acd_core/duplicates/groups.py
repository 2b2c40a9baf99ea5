"""Sorts a collection into groups of whole-file copies, and passages that files merely share.

A file joins a group only by matching its reference directly, so nothing is ever chained in.
"""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from math import nan
from typing import Any

from acd_core.comparing.judge import judge, whole
from acd_core.decoding.sources import Clip, Source
from acd_core.duplicates.best_copies import components, find_keepers
from acd_core.duplicates.close_pairs import ClosePairs
from acd_core.duplicates.keeper_policy import KeeperPolicy
from acd_core.duplicates.pair_cache import Pair
from acd_core.duplicates.pair_search import PairSearch, longest_first
from acd_core.duplicates.removable import Arbiter
from acd_core.engine import Boundary
from acd_core.records import Comparison, Duplicate, Match
from acd_core.storage.catalogue import Entry
from acd_core.storage.reader import Reader
from acd_core.tally import Tally
from acd_core.workers.parallel import Jobs

# This keeps the cost linear where many files have the same samples and tags of their own.
_MAX_STAYING_TRIED = 8


class DuplicateFinder:
    """One run over a library's entries. `clips` holds, by name, the audio of those that are not files."""

    def __init__(
        self,
        reader: Reader,
        policy: KeeperPolicy,
        clips: Mapping[str, Clip],
        *,
        threshold: float,
        jobs: Jobs,
        tally: Tally,
    ) -> None:
        self._reader, self._policy, self._clips = reader, policy, clips
        self._arbiter = Arbiter(policy, self._source, reader.plugins)
        # The entry that stands for each recording. The surveys see it fill.
        self._entries: dict[int, Entry] = {}
        self._search = PairSearch(reader, self._entries, threshold=threshold, jobs=jobs, tally=tally)
        self._close = ClosePairs(reader, self._search, self._entries, self._source, jobs=jobs, tally=tally)

    def duplicates(self, entries: Iterable[Entry]) -> list[Duplicate]:
        """Return each group's members against their references, group by group, and then the shared passages."""
        # Files with the same samples are searched as one, through the best of them.
        by_samples = defaultdict(list)
        for entry in entries:
            by_samples[entry.samples_hash].append(entry)
        twins = {same[0].recording: same for same in map(self._arbiter.best_first, by_samples.values())}
        self._entries.update({recording: same[0] for recording, same in twins.items()})
        self._search.search()
        keepers = find_keepers(self._search, self._close, self._entries, self._policy, self._arbiter)
        groups = _groups(self._search, keepers, lambda some: self._original([[each, *keepers[each]] for each in some]))
        members = {
            head: [*keepers[head], *(each for one in others for each in (one, *keepers[one]))]
            for head, others in groups.items()
        }
        passages = sorted(_passages(self._search, members, self._entries), key=lambda pair: self._entries[pair[0]].path)
        self._close.compare([*((each, head) for head, others in groups.items() for each in others), *passages])

        found = (self._group(head, groups[head], keepers, twins) for head in self._by_path(groups))
        return [
            *(replace(record, group=number) for number, group in enumerate(filter(None, found), 1) for record in group),
            *(record for query, holder in passages for record in self._records(twins[query][0], twins[holder][0])),
        ]

    def compare(self, pairs: Sequence[tuple[Entry, Entry]]) -> list[Duplicate]:
        self._entries.update({entry.recording: entry for pair in pairs for entry in pair})
        self._close.compare((a.recording, b.recording) for a, b in pairs if a.samples_hash != b.samples_hash)
        return [record for pair in pairs for record in self._records(*pair)]

    def _group(
        self, head: int, others: list[int], keepers: Mapping[int, list[int]], twins: Mapping[int, list[Entry]]
    ) -> list[Duplicate]:
        """Report each file against the best file that holds the same audio, and each of those against the head."""
        (first, *rest), records = twins[head], []
        records += self._twins(rest, first)
        waiting = [(member, head) for member in self._by_path([*keepers[head], *others])]
        waiting += [(member, other) for other in self._by_path(others) for member in self._by_path(keepers[other])]
        for member, keeper in waiting:
            (first, *rest), kept = twins[member], self._entries[keeper]
            own = self._records(first, kept)
            if own and own[0].removable and not keepers.get(member):
                records += own + self._twins(rest, kept, member)
            else:
                # No record may point at a file that another record lets go.
                reason = "other copies were compared with it"
                records += [replace(each, removable=False, reason=reason) if each.removable else each for each in own]
                records += self._twins(rest, first)
        return records

    def _twins(self, twins: Iterable[Entry], keeper: Entry, searched_as: int | None = None) -> list[Duplicate]:
        """Report files with the same samples. One that must stay, as for its tags, can be the next one's keeper."""
        records: list[Duplicate] = []
        staying: deque[Entry] = deque(maxlen=_MAX_STAYING_TRIED)
        for twin in twins:
            own = self._records(twin, keeper, searched_as)
            tries = chain([own], (self._records(twin, other) for other in staying))
            if (found := next((each for each in tries if each and each[0].removable), None)) is None:
                staying.append(twin)
            records += found or own
        return records

    def _records(self, query: Entry, reference: Entry, searched_as: int | None = None) -> list[Duplicate]:
        pair = searched_as or query.recording, reference.recording
        is_same = query.samples_hash == reference.samples_hash
        if not (records := self._same_samples(query, reference) if is_same else self._close.records(*pair)):
            return []
        ruling = self._arbiter.ruling(query, reference, records, None if is_same else self._close.whole(*pair))
        names: dict[str, Any] = {"query": query.path, "reference": reference.path}
        return [Duplicate(**vars(record) | names | vars(ruling)) for record in records]

    def _same_samples(self, query: Entry, reference: Entry) -> list[Comparison]:
        profile = self._reader.catalogue.profile(query.recording)
        if not profile or self._search.are_distinct(query, reference):
            return []
        # Silence gives no record.
        return [Comparison(**vars(match)) for match in judge(profile, profile, [whole(profile)], Boundary())]

    def _original(self, versions: Sequence[list[int]]) -> int:
        def detuning_cents(entry: Entry) -> float:
            profile = self._reader.catalogue.profile(entry.recording)
            return profile.detuning_cents if profile else nan

        entries = [[self._entries[each] for each in version] for version in versions]
        return self._policy.original(entries, self._close.flawed, detuning_cents)[0].recording

    def _source(self, entry: Entry) -> Source | None:
        """Return the audio that an entry was made from, if it is still at hand."""
        return self._clips.get(entry.path) or entry.unchanged_file()

    def _by_path(self, recordings: Iterable[int]) -> list[int]:
        return sorted(recordings, key=lambda recording: self._entries[recording].path)


def _groups(
    search: PairSearch, keepers: Mapping[int, Sequence[int]], original: Callable[[Sequence[int]], int]
) -> dict[int, list[int]]:
    """Map the head of each group, lone files too, to the other keepers that are whole-file copies of it."""
    keeper_of = {member: keeper for keeper, members in keepers.items() for member in (keeper, *members)}
    groups: dict[int, list[int]] = {}
    left = set(keepers)
    while left:
        related = [(keeper_of[one], keeper_of[other]) for one, other in search.where(lambda match: match.whole_file)]
        hopefuls = {original(sorted(joined)): joined for joined in components(left, related)}
        pairs = [(member, head) for head, joined in hopefuls.items() for member in joined if member != head]
        search.compare(pairs)
        groups.update({head: [] for head in hopefuls})
        for member, head in pairs:
            if any(match.whole_file for match in search.matches(member, head)):
                groups[head].append(member)
                left.remove(member)
        left -= hopefuls.keys()
    return groups


def _passages(search: PairSearch, groups: Mapping[int, Sequence[int]], entries: Mapping[int, Entry]) -> Iterator[Pair]:
    """Yield a (query, holder) pair for each passage that a file shares. A group speaks through its head."""
    keeper_of = {member: keeper for keeper, members in groups.items() for member in (keeper, *members)}
    order = {recording: place for place, recording in enumerate(longest_first(entries))}
    places = {keeper: min(order[each] for each in (keeper, *members)) for keeper, members in groups.items()}
    holders = defaultdict(set)
    for pair in search.where(lambda match: True):
        holder, query = sorted((keeper_of[side] for side in pair), key=places.__getitem__)
        if holder != query:
            holders[query].add(holder)
    search.compare((query, holder) for query in holders for holder in holders[query])
    # A copy of a member may be too far from the group's head to match it, and must not go untold.
    astray = {}
    for pair in search.where(lambda match: match.whole_file):
        holder, query = sorted((keeper_of[side] for side in pair), key=places.__getitem__)
        if holder != query and not search.matches(query, holder):
            astray[query, holder] = pair
    yield from (pair for sides, pair in astray.items() if not search.are_distinct(*(entries[each] for each in sides)))
    for query, candidates in holders.items():
        told: list[Match] = []
        widest_first = sorted(
            (-round(matches[0].query_coverage, 1), not groups[holder], places[holder], holder)
            for holder in candidates
            if (matches := search.matches(query, holder))
        )
        for *_, holder in widest_first:
            if any(_is_new(match, told) for match in search.matches(query, holder)):
                told += search.matches(query, holder)
                yield query, holder


def _is_new(match: Match, told: Iterable[Match]) -> bool:
    shared_s = sum(
        max(0, min(match.query_end, old.query_end) - max(match.query_start, old.query_start)) for old in told
    )
    return shared_s < (match.query_end - match.query_start) / 2
