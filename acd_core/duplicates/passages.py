"""Chooses the pairs that report the passages which files of different groups share.

A jingle in forty files would make 780 pairs. So a group is represented by its head, and each passage of a file is
reported against only one of the groups that hold it.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import partial
from itertools import permutations

from acd_core.duplicates.images import Image
from acd_core.duplicates.pair_cache import Pair
from acd_core.duplicates.pair_search import PairSearch, longest_first
from acd_core.records import Match
from acd_core.storage.entry import Entry

# References are ranked by how much of the query they cover, rounded to this many decimals so that slight differences
# count as ties. It is set by hand.
_COVERAGE_DECIMALS = 1
# A match is reported only if less than this share of it is already covered by the query's other records. It is set by
# hand: a larger share reports one passage several times, and a smaller one hides passages that overlap.
_MAX_REPORTED_SHARE = 0.5
# A pair is turned round if that covers this many times as much of the reference. To be rid of repeats, it may cover a
# little less. Both factors are set by hand, to allow for the error in the ends of a loose match.
_MORE_COVERAGE_FACTOR, _ENOUGH_COVERAGE_FACTOR = 1.1, 0.8
# A second match of a passage is the music repeating itself if it has under this share of the first one's fidelity. A
# jingle that is played twice has about the same. It is set by hand.
_LOOSER_FIDELITY_SHARE = 0.9


def shared_passages(
    search: PairSearch,
    members_of: Mapping[int, Sequence[int]],
    mixes: Collection[int],
    images: Collection[Image],
    entries: Mapping[int, Entry],
) -> list[Pair]:
    """Return the (query, reference) pairs to report. `members_of` maps each group's head to its other recordings."""
    head_of = {member: head for head, members in members_of.items() for member in (head, *members)}
    rank_of = {recording: rank for rank, recording in enumerate(longest_first(entries))}
    group_rank = {head: min(rank_of[member] for member in (head, *members)) for head, members in members_of.items()}
    image_heads = {head_of[image.recording] for image in images}
    # An album image reports its own tracks, so those pairs are left out here.
    of_images = {frozenset((head_of[image.recording], head_of[track])) for image in images for track in image.tracks}

    def heads(pair: Pair) -> Pair:
        """Return the heads of a pair's groups. The group with the longer file comes second, as the reference."""
        reference, query = sorted((head_of[side] for side in pair), key=group_rank.__getitem__)
        return query, reference

    def preference(query: int, reference: int) -> tuple[float, bool, bool, int]:
        """Sort by how much of the query is covered, then tracks before images, those with copies, and the longest."""
        coverage = round(search.matches(query, reference)[0].query_coverage, _COVERAGE_DECIMALS)
        return -coverage, reference in image_heads, not members_of[reference], group_rank[reference]

    matched = set(map(heads, search.pairs_where(lambda match: True)))
    linked = sorted(pair for pair in matched if pair[0] != pair[1] and frozenset(pair) not in of_images)
    search.compare(linked)

    # A copy of a group's member may differ too much from the head to match it. It is reported against that member.
    unmatched_heads = {}
    for pair in search.pairs_where(lambda match: match.whole_file):
        query, reference = heads(pair)
        if query != reference and not search.matches(query, reference):
            unmatched_heads[query, reference] = pair
    whole_file_pairs = [
        pair
        for (query, reference), pair in unmatched_heads.items()
        if not search.are_distinct(entries[query], entries[reference])
    ]

    # The search sees through talk only in the query, so a passage under talk may match only the other way round.
    reverses = [pair[::-1] for pair in linked if not search.matches(*pair) and pair not in unmatched_heads]
    search.compare(reverses)

    pairs = []
    references_of = defaultdict(list)
    for query, reference in [*linked, *reverses]:
        if search.matches(query, reference):
            references_of[query].append(reference)
    for query, references in references_of.items():
        reported: list[Match] = []
        for reference in sorted(references, key=partial(preference, query)):
            matches = search.matches(query, reference)
            if any(_is_mostly_unreported(match, reported) for match in matches):
                reported += matches
                pairs.append((query, reference))
    return whole_file_pairs + _clearest_way_round(search, pairs, mixes)


def _clearest_way_round(search: PairSearch, pairs: Sequence[Pair], mixes: Collection[int]) -> list[Pair]:
    """Turn round the pairs whose records say more with the other file as the query.

    Each moment of a query gets one record, so a song as the query lists every chorus that fits what a show played.
    And the search sees through talk only in the query, so a mix as the query may show more of a passage.
    """
    repeating = {pair for pair in pairs if _has_repeat(search.matches(*pair))}
    doubted = [pair for pair in pairs if pair in repeating or pair[1] in mixes]
    search.compare(pair[::-1] for pair in doubted)

    def is_clearer_reversed(pair: Pair) -> bool:
        matches, reversed_matches = search.matches(*pair), search.matches(*pair[::-1])
        if not reversed_matches:
            return False
        factor = _ENOUGH_COVERAGE_FACTOR if pair in repeating else _MORE_COVERAGE_FACTOR
        return reversed_matches[0].query_coverage > factor * matches[0].reference_coverage

    turned = set(filter(is_clearer_reversed, doubted))
    return [pair[::-1] if pair in turned else pair for pair in pairs]


def _has_repeat(matches: Sequence[Match]) -> bool:
    """Say whether a stretch of the reference is matched twice, and more loosely the second time."""
    return any(
        looser.fidelity < _LOOSER_FIDELITY_SHARE * closer.fidelity
        and closer.reference_start < (looser.reference_start + looser.reference_end) / 2 < closer.reference_end
        for closer, looser in permutations(matches, 2)
    )


def _is_mostly_unreported(match: Match, reported: Iterable[Match]) -> bool:
    overlap_s = sum(
        max(0, min(match.query_end, other.query_end) - max(match.query_start, other.query_start)) for other in reported
    )
    return overlap_s < _MAX_REPORTED_SHARE * (match.query_end - match.query_start)
