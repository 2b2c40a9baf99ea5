"""Finds the whole-file copies that the search passed over, where many files hold the same passage.

The search stops at a few holders of each passage. Those may all be edits, or longer files such as mixes, while the copy
that matters is not among them. So within each set of linked files, every file is also tried against the one whose
loudness rises and falls most like its own from start to end.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import numpy as np

from acd_core.audio import Floats
from acd_core.comparing.decibels import to_db
from acd_core.comparing.profile import N_LOW_BANDS, Profile
from acd_core.duplicates.pair_cache import Pair
from acd_core.duplicates.pair_search import PairSearch, longest_first
from acd_core.storage.catalogue import Catalogue
from acd_core.storage.components import connected_components
from acd_core.storage.entry import Entry

# These values were set by hand.
# An outline gives the level in this many equal parts of a recording.
_N_PARTS = 48
# Levels are raised by this share of the mean power, so that noise in a pause does not count.
_FLOOR_SHARE = 0.01
# Two files are tried if their outlines correlate this well. A lower limit tries more pairs in vain.
_MIN_CORRELATION = 0.85


def likely_copies(search: PairSearch, entries: Mapping[int, Entry], catalogue: Catalogue) -> Iterator[Pair]:
    """Yield (query, reference) pairs that may be whole-file copies, and that no chain of unedited copies joins yet."""
    label_of = search.unedited_labels()
    for linked in connected_components(entries, search.matched_pairs()):
        if len(linked) <= 2 or len({label_of[member] for member in linked}) == 1:
            continue
        with catalogue.transaction():
            outline_of = {member: _outline(profile) for member in linked if (profile := catalogue.profile(member))}
        members = longest_first({member: entries[member] for member in outline_of})
        outlines = np.array([outline_of[member] for member in members])
        for place, query in enumerate(members):
            correlations = outlines[:place] @ outlines[place]
            alike = np.flatnonzero(correlations > _MIN_CORRELATION)
            ranked = (members[number] for number in alike[np.argsort(-correlations[alike])])
            reference = next((each for each in ranked if not search.are_distinct(entries[query], entries[each])), None)
            if reference is not None and label_of[query] != label_of[reference]:
                yield query, reference


def _outline(profile: Profile) -> Floats:
    """Return a unit vector that does not change with a recording's level or speed, or with silence at its ends."""
    totals = np.cumsum(profile.band_power[profile.sounding_frames, :N_LOW_BANDS].sum(axis=1), dtype=float)
    edges = np.linspace(0, len(totals), _N_PARTS + 1)
    parts = np.diff(np.interp(edges, np.arange(len(totals) + 1), np.append(0, totals)))
    levels_db = to_db(parts + _FLOOR_SHARE * parts.mean())
    outline: Floats = levels_db - levels_db.mean()
    return outline / np.float32(np.linalg.norm(outline) + 1e-9)
