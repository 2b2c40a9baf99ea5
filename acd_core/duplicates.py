"""Sorts a collection into groups of whole-file copies, and passages that files merely share.

A file joins a group only by matching the group's best copy directly, so nothing is ever chained in.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from acd_core.catalogue import Entry
from acd_core.errors import DecodeError
from acd_core.judge import judge, whole
from acd_core.parallel import spread
from acd_core.quality import best_copy
from acd_core.reader import Reader, Relations
from acd_core.records import Duplicate, Match
from acd_core.sources import File
from acd_core.tally import Tally

Pair = tuple[int, int]

# A shorter file has few chances to be found, so it is decoded again rather than matched from what is stored.
SHORT_S = 30.0
SUSPECT_SCORE = 0.05


def find_duplicates(
    reader: Reader, entries: Sequence[Entry], *, threshold: float, jobs: int | None, tally: Tally
) -> list[Duplicate]:
    """Return each group's members against its best copy, group by group, and then the shared passages."""
    # Files with the same samples are searched as one, through the best of them.
    by_samples = defaultdict(list)
    for entry in entries:
        by_samples[entry.samples_hash].append(entry)
    for same in by_samples.values():
        same.insert(0, same.pop(same.index(best_copy(same))))
    with reader.catalogue.transaction():
        distinct = reader.catalogue.distinct_pairs()
        selves = {same[0].recording: _against_itself(reader, same[0]) for same in by_samples.values()}
    twins = {same[0].recording: same for same in by_samples.values() if selves[same[0].recording]}
    survey = _Survey(reader, {recording: same[0] for recording, same in twins.items()}, threshold)
    links = _Links(survey, distinct, jobs, tally)

    records: list[Duplicate] = []

    def report(query: Entry, reference: Entry, matches: Iterable[Match], group: int | None) -> None:
        if frozenset((query.samples_hash, reference.samples_hash)) not in distinct:
            for match in matches:
                named = replace(match, query=query.path, reference=reference.path)
                records.append(Duplicate(**vars(named), group=group))

    groups = _groups(links, twins)
    n_groups = 0
    for keeper in sorted(groups, key=lambda keeper: twins[keeper][0].path):
        best, *same = twins[keeper]
        n_before = len(records)
        for entry in same:
            report(entry, best, selves[keeper], n_groups + 1)
        for member in groups[keeper]:
            for entry in twins[member]:
                report(entry, best, links.found[member, keeper], n_groups + 1)
        n_groups += len(records) > n_before
    for query, holder in sorted(_passages(links, groups), key=lambda pair: twins[pair[0]][0].path):
        report(twins[query][0], twins[holder][0], links.found[query, holder], None)
    return records


def _against_itself(reader: Reader, entry: Entry) -> list[Match]:
    """Return the record of an exact copy, or none for silence."""
    profile = reader.catalogue.profile(entry.recording)
    return judge(profile, profile, [whole(profile)]) if profile else []


class _Survey:
    """Compares recordings with each other, in any process."""

    def __init__(self, reader: Reader, entries: Mapping[int, Entry], threshold: float) -> None:
        self.reader, self.entries, self.threshold = reader, entries, threshold
        longest_first = sorted(entries, key=lambda recording: (-round(entries[recording].duration_s), recording))
        self.places = {recording: place for place, recording in enumerate(longest_first)}

    def relate(self, task: tuple[int, list[int] | None]) -> Relations | Exception:
        """Match one recording against the listed ones or, with None, against all that are placed before it."""
        recording, listed = task
        entry, reader = self.entries[recording], self.reader
        among: Collection[int] = _Before(self.places, self.places[recording]) if listed is None else listed
        in_memory = entry.modified_ns is None
        with reader.catalogue.transaction():
            stored = reader.engine.match_stored(recording, among) if entry.duration_s >= SHORT_S or in_memory else None
            if stored is not None and (profile := reader.catalogue.profile(recording)):
                relations = reader.judge(profile, stored, self.threshold)
                # What is stored is enough to rule files out and to see a plain copy. The audio settles the rest.
                among = {each.recording for each in stored if each.score >= min(SUSPECT_SCORE, self.threshold)}
                if in_memory or all(_is_plain(relations.get(suspect, [])) for suspect in among):
                    return relations
            try:
                return reader.relate(File.at(Path(entry.path)), self.threshold, among)
            except (DecodeError, OSError) as error:
                return error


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


class _Links:
    """The records of each (query, reference) pair that has been compared."""

    def __init__(self, survey: _Survey, distinct: Collection[frozenset[bytes]], jobs: int | None, tally: Tally) -> None:
        self.places = survey.places
        self.found: dict[Pair, list[Match]] = {}
        self._survey, self._distinct, self._jobs, self._tally = survey, distinct, jobs, tally
        self._run([(recording, None) for recording in list(survey.places)[1:]], "Searching")

    def compare(self, pairs: Iterable[Pair]) -> None:
        wanted = defaultdict(list)
        for query, reference in pairs:
            if (query, reference) not in self.found:
                self.found[query, reference] = []
                wanted[query].append(reference)
        self._run(list(wanted.items()), "Comparing")

    def where(self, holds: Callable[[Match], bool]) -> list[Pair]:
        return [pair for pair, matches in self.found.items() if any(map(holds, matches))]

    def _run(self, tasks: Sequence[tuple[int, list[int] | None]], stage: str) -> None:
        entries = self._survey.entries
        cost_s = sum(0.03 + entries[recording].duration_s / 2000 for recording, _ in tasks)
        results = spread(_Survey.relate, tasks, self._survey, jobs=self._jobs, cost_s=cost_s)
        for (query, _), relations in self._tally.track(zip(tasks, results, strict=True), stage, len(tasks)):
            if isinstance(relations, Exception):
                self._tally.fail(entries[query].path, relations)
                continue
            for reference, matches in relations.items():
                if frozenset((entries[query].samples_hash, entries[reference].samples_hash)) not in self._distinct:
                    self.found[query, reference] = matches


def _components(members: Collection[int], pairs: Iterable[Pair]) -> list[list[int]]:
    component = {member: [member] for member in members}
    for one, other in pairs:
        if one in component and other in component and component[one] is not component[other]:
            smaller, larger = sorted((component[one], component[other]), key=len)
            larger += smaller
            component.update(dict.fromkeys(smaller, larger))
    return [joined for member, joined in component.items() if joined[0] == member]


def _likeness_to_original(version: Collection[Entry]) -> tuple[int, bool, int]:
    return len(version), any(entry.lossless for entry in version), -min(entry.modified_ns or 0 for entry in version)


def _groups(links: _Links, twins: Mapping[int, Sequence[Entry]]) -> dict[int, list[int]]:
    """Map each best copy, lone files too, to the recordings that are whole-file copies of it."""
    unedited = links.where(lambda match: match.whole_file and not match.kind.is_edited)
    family_of = {member: family for family in _components(twins, unedited) for member in family}

    def keeper_of(joined: Collection[int]) -> int:
        # Nothing in a pair says which side was edited, so the version with the most copies is taken as the original.
        versions: defaultdict[int, list[Entry]] = defaultdict(list)
        for member in sorted(joined):
            versions[family_of[member][0]] += twins[member]
        original = max(versions.values(), key=_likeness_to_original)
        return best_copy([twins[entry.recording][0] for entry in original if entry.recording in twins]).recording

    groups: dict[int, list[int]] = {}
    left = set(twins)
    while left:
        hopefuls = {keeper_of(joined): joined for joined in _components(left, links.where(lambda m: m.whole_file))}
        pairs = [(member, keeper) for keeper, joined in hopefuls.items() for member in joined if member != keeper]
        links.compare(pairs)
        groups.update({keeper: [] for keeper in hopefuls})
        for member, keeper in sorted(pairs, key=lambda pair: twins[pair[0]][0].path):
            if any(match.whole_file for match in links.found[member, keeper]):
                groups[keeper].append(member)
                left.remove(member)
        left -= hopefuls.keys()
    return groups


def _passages(links: _Links, groups: Mapping[int, Sequence[int]]) -> Iterator[Pair]:
    """Yield a (query, holder) pair for each passage that a file shares. A group speaks through its best copy."""
    keeper_of = {member: keeper for keeper, members in groups.items() for member in (keeper, *members)}
    places = {keeper: min(links.places[each] for each in (keeper, *members)) for keeper, members in groups.items()}
    holders = defaultdict(set)
    for pair in links.where(lambda match: True):
        holder, query = sorted((keeper_of[side] for side in pair), key=places.__getitem__)
        if holder != query:
            holders[query].add(holder)
    links.compare((query, holder) for query in holders for holder in holders[query])
    for query, candidates in holders.items():
        told: list[Match] = []
        widest_first = sorted(
            (-round(matches[0].query_coverage, 1), not groups[holder], places[holder], holder)
            for holder in candidates
            if (matches := links.found[query, holder])
        )
        for *_, holder in widest_first:
            if any(_is_new(match, told) for match in links.found[query, holder]):
                told += links.found[query, holder]
                yield query, holder


def _is_new(match: Match, told: Iterable[Match]) -> bool:
    shared_s = sum(
        max(0, min(match.query_end, old.query_end) - max(match.query_start, old.query_start)) for old in told
    )
    return shared_s < (match.query_end - match.query_start) / 2
