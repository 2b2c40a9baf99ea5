"""Finds the whole-file copies in which loud sound masks a part of the recording, as talk does over a song's intro.

The search sees through such sound in the query, but not in the reference. So the pair is whole in only one direction,
and that direction also shows which of the two files is the edit.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from acd_core.comparing.judge import WHOLE_FILE_MISSING_S
from acd_core.comparing.kinds import is_at_same_speed
from acd_core.duplicates.pair_cache import Pair
from acd_core.duplicates.pair_search import PairSearch
from acd_core.records import Match
from acd_core.storage.entry import Entry

# A pair is tried the other way round only if this share of the query is covered already. It is set by hand: with less,
# episodes of one length would be tried for their shared jingle.
_MIN_COVERAGE = 0.5


def pairs_to_reverse(search: PairSearch, entries: Mapping[int, Entry]) -> Iterator[Pair]:
    """Yield the reverse of each (query, reference) pair that lines up from end to end, but is only partly covered."""
    for query, reference in search.pairs_where(lambda match: not match.whole_file):
        matches = search.matches(query, reference)
        if any(_lines_up(match, entries[query], entries[reference]) for match in matches):
            yield reference, query


def masked_recordings(search: PairSearch) -> set[int]:
    """Return the recordings that are a whole copy of another at the same speed, but only when they are the query."""
    whole_pairs = search.pairs_where(lambda match: match.whole_file and is_at_same_speed(match))
    return {
        query
        for query, reference in whole_pairs
        if any(not match.whole_file for match in search.matches(reference, query))
    }


def _lines_up(match: Match, query: Entry, reference: Entry) -> bool:
    """Say whether the match, if it were extended both ways, would reach the ends of the two files together."""
    start_gap_s = match.query_start * match.tempo - match.reference_start
    end_gap_s = (query.duration_s - match.query_end) * match.tempo - (reference.duration_s - match.reference_end)
    return match.query_coverage >= _MIN_COVERAGE and max(abs(start_gap_s), abs(end_gap_s)) < WHOLE_FILE_MISSING_S
