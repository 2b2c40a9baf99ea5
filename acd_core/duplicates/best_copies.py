"""Finds the best among the unedited copies of each recording, by comparing them closely.

Quality is a partial order: of two copies neither may hold all that the other holds. So a recording can have several
keepers, and each other copy belongs to one that it was compared with directly.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field

from acd_core.comparing.kinds import is_at_same_speed
from acd_core.comparing.observations import QUERY, REFERENCE
from acd_core.duplicates.close_pairs import ClosePairs
from acd_core.duplicates.keeper_policy import KeeperPolicy
from acd_core.duplicates.pair_cache import Pair
from acd_core.duplicates.pair_search import PairSearch
from acd_core.duplicates.removable import Arbiter
from acd_core.storage.catalogue import Entry

# Each round compares every copy that is left with one of them. Copies that are left after this many stay, which keeps
# the cost linear even where no two can be ranked.
_MAX_ROUNDS = 6


@dataclass
class _Contest:
    """Copies that may be the same audio, and the one that they are compared with next."""

    members: list[int]
    champion: int
    # Those that have been the champion, so that a tie cannot go round in circles.
    tried: set[int] = field(default_factory=set)


def components(members: Collection[int], pairs: Iterable[Pair]) -> list[list[int]]:
    component = {member: [member] for member in members}
    for one, other in pairs:
        if one in component and other in component and component[one] is not component[other]:
            smaller, larger = sorted((component[one], component[other]), key=len)
            larger += smaller
            component.update(dict.fromkeys(smaller, larger))
    return [joined for member, joined in component.items() if joined[0] == member]


def find_keepers(
    search: PairSearch, close: ClosePairs, entries: Mapping[int, Entry], policy: KeeperPolicy, arbiter: Arbiter
) -> dict[int, list[int]]:
    """Map each keeper, lone files too, to the recordings that are the same audio and no better."""

    def likeliest(members: Iterable[int]) -> int:
        return policy.likeliest_best([entries[each] for each in members]).recording

    def contests_among(groups: Iterable[list[int]]) -> list[_Contest]:
        return [_Contest(members, likeliest(members)) for members in groups if len(members) > 1]

    def beats(one: int, champion: int) -> bool:
        found = close.whole(one, champion)
        if not found or found.differences or found.doubt or found.shortfalls[QUERY] or entries[one].damaged:
            return False
        if policy.prefer(entries[one]) < policy.prefer(entries[champion]):
            return False
        return bool(found.shortfalls[REFERENCE]) or arbiter.is_better(entries[one], entries[champion])

    def yields(one: int, champion: int) -> bool:
        if not (found := close.whole(one, champion)) or found.differences:
            return False
        is_overruled = policy.prefer(entries[one]) < policy.prefer(entries[champion])
        return is_overruled or not (found.doubt or found.shortfalls[REFERENCE])

    keepers: dict[int, list[int]] = {recording: [] for recording in entries}
    contests = contests_among(components(entries, search.where(lambda m: m.whole_file and is_at_same_speed(m))))
    # After the first round, only copies that the search takes for unedited are worth comparing with each other.
    unedited = components(entries, search.where(lambda match: match.whole_file and not match.kind.is_edited))
    first_alike = {each: members[0] for members in unedited for each in members}
    for rounds_left in reversed(range(_MAX_ROUNDS)):
        close.compare((each, c.champion) for c in contests for each in c.members if each != c.champion)
        contests, finished = [], contests
        for contest in finished:
            champion, others = contest.champion, [each for each in contest.members if each != contest.champion]
            contest.tried.add(champion)
            if rounds_left and (
                better := [each for each in others if each not in contest.tried and beats(each, champion)]
            ):
                contests.append(_Contest(contest.members, likeliest(better), contest.tried))
                continue
            left: dict[int, list[int]] = {}
            for each in others:
                if yields(each, champion):
                    keepers[champion].append(each)
                    del keepers[each]
                else:
                    left.setdefault(first_alike[each], []).append(each)
            contests += contests_among(left.values())
    return keepers
