"""Picks out the mixes: long files, such as radio shows and DJ sets, that hold passages of several other files.

The search of a long file reads only what the library stores of it, which does not see through talk or a large change
of pitch. A mix is likely to hold more passages than that search has found, so it is worth a search by its audio.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping

from acd_core.duplicates.pair_search import MIN_STORED_QUERY_S, PairSearch, longest_first
from acd_core.storage.components import connected_components
from acd_core.storage.entry import Entry


def mixes(search: PairSearch, entries: Mapping[int, Entry]) -> Iterator[list[int]]:
    """Yield each mix in a list, which goes on with the mix's whole-file copies."""
    found = {
        recording
        for recording in _with_separate_passages(search)
        if entries[recording].duration_s >= MIN_STORED_QUERY_S and not entries[recording].is_clip
    }
    for copies in connected_components(entries, search.pairs_where(lambda match: match.whole_file)):
        if among_copies := longest_first({each: entries[each] for each in found.intersection(copies)}):
            yield list(dict.fromkeys([among_copies[0], *copies]))


def _with_separate_passages(search: PairSearch) -> set[int]:
    """Return the recordings in which all that is shared with one file comes before all that is shared with another.

    That leaves out the episodes of a series, which share both their opening and their ending with the same files.
    """
    starts_s, ends_s = defaultdict(list), defaultdict(list)
    for query, reference in search.pairs_where(lambda match: not match.whole_file):
        matches = search.matches(query, reference)
        starts_s[query].append(min(match.query_start for match in matches))
        ends_s[query].append(max(match.query_end for match in matches))
        starts_s[reference].append(min(match.reference_start for match in matches))
        ends_s[reference].append(max(match.reference_end for match in matches))
    return {recording for recording in starts_s if min(ends_s[recording]) < max(starts_s[recording])}
