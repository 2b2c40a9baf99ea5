"""Sorts a collection into groups of whole-file copies, and passages that files merely share.

A file joins a group only by matching the group's best copy directly, so nothing is ever chained in.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from math import nan

from acd_core.catalogue import Entry
from acd_core.engine import Boundary
from acd_core.findings import Pair
from acd_core.judge import judge, whole
from acd_core.keeper import Taste
from acd_core.parallel import Jobs
from acd_core.reader import Reader
from acd_core.records import Duplicate, Match
from acd_core.survey import Survey, longest_first
from acd_core.tally import Tally


def find_duplicates(
    reader: Reader, entries: Sequence[Entry], taste: Taste, *, threshold: float, jobs: Jobs, tally: Tally
) -> list[Duplicate]:
    """Return each group's members against its best copy, group by group, and then the shared passages."""
    # Files with the same samples are searched as one, through the best of them.
    by_samples = defaultdict(list)
    for entry in entries:
        by_samples[entry.samples_hash].append(entry)
    for same in by_samples.values():
        same.insert(0, same.pop(same.index(taste.best_copy(same))))
    twins = {same[0].recording: same for same in by_samples.values()}
    firsts = {recording: same[0] for recording, same in twins.items()}
    survey = Survey(reader, firsts, threshold=threshold, jobs=jobs, tally=tally)
    survey.search()

    def detuning_cents(entry: Entry) -> float:
        profile = reader.catalogue.profile(entry.recording)
        return profile.detuning_cents if profile else nan

    def keeper_of(versions: Sequence[list[Entry]]) -> int:
        original = taste.original(versions, detuning_cents)
        return by_samples[taste.best_copy(original).samples_hash][0].recording

    records: list[Duplicate] = []

    def report(query: Entry, reference: Entry, group: int | None) -> None:
        first = by_samples[query.samples_hash][0]
        for match in _matches(reader, survey, first, reference):
            named = replace(match, query=query.path, reference=reference.path)
            records.append(Duplicate(**vars(named), group=group))

    groups = _groups(survey, twins, keeper_of)
    n_groups = 0
    for keeper in sorted(groups, key=lambda keeper: firsts[keeper].path):
        n_before = len(records)
        for entry in [entry for member in (keeper, *groups[keeper]) for entry in twins[member]][1:]:
            report(entry, firsts[keeper], n_groups + 1)
        n_groups += len(records) > n_before
    for query, holder in sorted(_passages(survey, groups, firsts), key=lambda pair: firsts[pair[0]].path):
        report(firsts[query], firsts[holder], None)
    return records


def compare_pairs(
    reader: Reader, pairs: Sequence[tuple[Entry, Entry]], *, threshold: float, jobs: Jobs, tally: Tally
) -> list[Match]:
    entries = {entry.recording: entry for pair in pairs for entry in pair}
    survey = Survey(reader, entries, threshold=threshold, jobs=jobs, tally=tally)
    survey.compare((one.recording, other.recording) for one, other in pairs if one.samples_hash != other.samples_hash)
    return [
        replace(match, query=query.path, reference=reference.path)
        for query, reference in pairs
        for match in _matches(reader, survey, query, reference)
    ]


def _matches(reader: Reader, survey: Survey, query: Entry, reference: Entry) -> list[Match]:
    if query.samples_hash != reference.samples_hash:
        return survey.matches(query.recording, reference.recording)
    profile = reader.catalogue.profile(query.recording)
    # Silence gives no record.
    return (
        judge(profile, profile, [whole(profile)], Boundary())
        if profile and not survey.are_distinct(query, reference)
        else []
    )


def _components(members: Collection[int], pairs: Iterable[Pair]) -> list[list[int]]:
    component = {member: [member] for member in members}
    for one, other in pairs:
        if one in component and other in component and component[one] is not component[other]:
            smaller, larger = sorted((component[one], component[other]), key=len)
            larger += smaller
            component.update(dict.fromkeys(smaller, larger))
    return [joined for member, joined in component.items() if joined[0] == member]


def _groups(
    survey: Survey, twins: Mapping[int, Sequence[Entry]], keeper_of: Callable[[Sequence[list[Entry]]], int]
) -> dict[int, list[int]]:
    """Map each best copy, lone files too, to the recordings that are whole-file copies of it."""
    unedited = survey.where(lambda match: match.whole_file and not match.kind.is_edited)
    family_of = {member: family[0] for family in _components(twins, unedited) for member in family}

    def versions(joined: Collection[int]) -> list[list[Entry]]:
        by_family: defaultdict[int, list[Entry]] = defaultdict(list)
        for member in sorted(joined):
            by_family[family_of[member]] += twins[member]
        return list(by_family.values())

    groups: dict[int, list[int]] = {}
    left = set(twins)
    while left:
        components = _components(left, survey.where(lambda match: match.whole_file))
        hopefuls = {keeper_of(versions(joined)): joined for joined in components}
        pairs = [(member, keeper) for keeper, joined in hopefuls.items() for member in joined if member != keeper]
        survey.compare(pairs)
        groups.update({keeper: [] for keeper in hopefuls})
        for member, keeper in sorted(pairs, key=lambda pair: twins[pair[0]][0].path):
            if any(match.whole_file for match in survey.matches(member, keeper)):
                groups[keeper].append(member)
                left.remove(member)
        left -= hopefuls.keys()
    return groups


def _passages(survey: Survey, groups: Mapping[int, Sequence[int]], entries: Mapping[int, Entry]) -> Iterator[Pair]:
    """Yield a (query, holder) pair for each passage that a file shares. A group speaks through its best copy."""
    keeper_of = {member: keeper for keeper, members in groups.items() for member in (keeper, *members)}
    order = {recording: place for place, recording in enumerate(longest_first(entries))}
    places = {keeper: min(order[each] for each in (keeper, *members)) for keeper, members in groups.items()}
    holders = defaultdict(set)
    for pair in survey.where(lambda match: True):
        holder, query = sorted((keeper_of[side] for side in pair), key=places.__getitem__)
        if holder != query:
            holders[query].add(holder)
    survey.compare((query, holder) for query in holders for holder in holders[query])
    # A copy of a member may be too far from the group's best copy to match it, and must not go untold.
    astray = {}
    for pair in survey.where(lambda match: match.whole_file):
        holder, query = sorted((keeper_of[side] for side in pair), key=places.__getitem__)
        if holder != query and not survey.matches(query, holder):
            astray[query, holder] = pair
    yield from (pair for sides, pair in astray.items() if not survey.are_distinct(*(entries[each] for each in sides)))
    for query, candidates in holders.items():
        told: list[Match] = []
        widest_first = sorted(
            (-round(matches[0].query_coverage, 1), not groups[holder], places[holder], holder)
            for holder in candidates
            if (matches := survey.matches(query, holder))
        )
        for *_, holder in widest_first:
            if any(_is_new(match, told) for match in survey.matches(query, holder)):
                told += survey.matches(query, holder)
                yield query, holder


def _is_new(match: Match, told: Iterable[Match]) -> bool:
    shared_s = sum(
        max(0, min(match.query_end, old.query_end) - max(match.query_start, old.query_start)) for old in told
    )
    return shared_s < (match.query_end - match.query_start) / 2
