"""Finds the best among the unedited copies of each recording, by comparing them closely.

Each of two copies can be better in some respect, as with a mono FLAC and a stereo MP3. So a recording can have several
keepers, and every other copy belongs to a keeper that it was compared with directly.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from acd_core.comparing.kinds import is_at_same_speed
from acd_core.comparing.observations import QUERY, REFERENCE
from acd_core.duplicates.close_pairs import ClosePairs
from acd_core.duplicates.keeper_policy import KeeperPolicy
from acd_core.duplicates.pair_search import PairSearch
from acd_core.duplicates.removable import RemovalRules
from acd_core.storage.components import connected_components
from acd_core.storage.entry import Entry

# Each round compares the copies that are still unranked with one of them. The limit keeps the cost linear even where
# no two copies can be ranked. It is set by hand, and a lower limit leaves more copies as keepers of their own.
_MAX_ROUNDS = 6


@dataclass
class _Unranked:
    """Recordings that may be the same audio, and the candidate for keeper that the others are compared with next."""

    members: list[int]
    candidate: int
    # No recording is the candidate twice, so that copies of equal quality cannot replace each other for ever.
    past_candidates: set[int] = field(default_factory=set)
    # Whether the candidate was preferred to copies of equal quality. That cannot happen twice running, since a series
    # of steps that each lose too little to notice could end at a copy that is plainly worse than the first.
    won_a_tie: bool = False

    @property
    def others(self) -> list[int]:
        return [member for member in self.members if member != self.candidate]


def find_keepers(
    search: PairSearch, close: ClosePairs, entries: Mapping[int, Entry], policy: KeeperPolicy, rules: RemovalRules
) -> dict[int, list[int]]:
    """Map each keeper to the recordings that are the same audio and no better. A file without copies is a keeper."""

    def likeliest_best(members: Iterable[int]) -> int:
        return policy.likeliest_best([entries[member] for member in members]).recording

    def to_rank(sets_of_copies: Iterable[list[int]]) -> list[_Unranked]:
        return [_Unranked(members, likeliest_best(members)) for members in sets_of_copies if len(members) > 1]

    def is_less_preferred(copy: int, candidate: int) -> bool:
        return bool(policy.prefer(entries[copy]) < policy.prefer(entries[candidate]))

    def is_no_worse(copy: int, candidate: int) -> bool:
        found = close.whole(copy, candidate)
        if not found or found.differences or found.doubt or found.shortfalls[QUERY]:
            return False
        return not (entries[copy].damaged or is_less_preferred(copy, candidate))

    def falls_short_of(candidate: int, copy: int) -> bool:
        found = close.whole(copy, candidate)
        return bool(found and found.shortfalls[REFERENCE])

    def with_better_candidate(unranked: _Unranked, untried: Iterable[int]) -> _Unranked | None:
        """Replace the candidate by a copy with better audio, or else by an equal one that should rather be kept."""
        candidate = unranked.candidate
        no_worse = [copy for copy in untried if is_no_worse(copy, candidate)]
        if better := [copy for copy in no_worse if falls_short_of(candidate, copy)]:
            return replace(unranked, candidate=likeliest_best(better), won_a_tie=False)
        preferred = [entries[copy] for copy in no_worse if rules.is_better(entries[copy], entries[candidate])]
        if preferred and not unranked.won_a_tie:
            return replace(unranked, candidate=rules.best_first(preferred)[0].recording, won_a_tie=True)
        return None

    def belongs_to(copy: int, candidate: int) -> bool:
        found = close.whole(copy, candidate)
        if not found or found.differences:
            return False
        return is_less_preferred(copy, candidate) or not (found.doubt or found.shortfalls[REFERENCE])

    keepers: dict[int, list[int]] = {recording: [] for recording in entries}
    same_speed_pairs = search.pairs_where(lambda match: match.whole_file and is_at_same_speed(match))
    pending = to_rank(connected_components(entries, same_speed_pairs))
    # Copies that do not belong to a candidate are compared with each other only if the search found no edit between
    # them.
    label_of = search.unedited_labels()
    for rounds_left in reversed(range(_MAX_ROUNDS)):
        close.compare((copy, unranked.candidate) for unranked in pending for copy in unranked.others)
        next_round = []
        for unranked in pending:
            candidate = unranked.candidate
            unranked.past_candidates.add(candidate)
            # In the last round the candidate stays, because a new one could not be compared with the others.
            untried = [copy for copy in unranked.others if copy not in unranked.past_candidates] if rounds_left else []
            if successor := with_better_candidate(unranked, untried):
                next_round.append(successor)
                continue
            left_by_label = defaultdict(list)
            for copy in unranked.others:
                if belongs_to(copy, candidate):
                    keepers[candidate].append(copy)
                    del keepers[copy]
                else:
                    left_by_label[label_of[copy]].append(copy)
            next_round += to_rank(left_by_label.values())
        pending = next_round
    return keepers
