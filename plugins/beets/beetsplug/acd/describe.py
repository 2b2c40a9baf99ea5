"""Phrases for people, which name tracks and albums and say how they relate."""

from __future__ import annotations

import os
from collections import Counter
from statistics import fmean
from typing import TYPE_CHECKING

from beets.library import Album, Item

from acd_core import Kind, clock
from acd_core.cli.console import count
from acd_core.support.text import printable

from .members import items_of

if TYPE_CHECKING:
    from collections.abc import Sequence

    from acd_core import Duplicate, Match

_UNEDITED_PHRASES = {Kind.EXACT: "the same samples", Kind.NEAR_EXACT: "the same audio in another encoding"}
# A cut is said to have audio of its own unless more than this share of it is matched. The core allows a whole-file copy
# the same 2%, because the edges of a match are not exact.
_FULL_COVERAGE = 0.98


def name(model: Item | Album) -> str:
    """Return "Artist - Album - Title", or as much of it as is known."""
    if isinstance(model, Album):
        parts = [model.albumartist, model.album or model.filepath.name]
    else:
        parts = [model.artist, model.album, model.title or model.filepath.name]
    return printable(" - ".join(filter(None, parts)))


def path(model: Item | Album) -> str:
    return printable(os.fsdecode(model.path))


def quality(model: Item | Album) -> str:
    """Return the format, bitrate and length, as in "FLAC, 187 kbps, 1:35", after an album's number of tracks."""
    items = items_of(model)
    formats = "/".join(sorted({item.format for item in items}))
    bitrate_kbps = fmean(item.bitrate for item in items) / 1000
    length_s = sum(item.length for item in items)
    facts = f"{formats}, {bitrate_kbps:.0f} kbps, {clock(length_s)}"
    return f"{count(len(items), 'track')}, {facts}" if isinstance(model, Album) else facts


def relation(matches: Sequence[Duplicate]) -> str:
    """Say what a track is to its reference, from all of the pair's records."""
    longest = max(matches, key=lambda match: match.query_end - match.query_start)
    if not longest.whole_file:
        return _cut_relation(longest, n_parts=len(matches))
    if longest.kind.is_edited:
        return f"{longest.reason}, recut in {len(matches)} parts" if len(matches) > 1 else longest.reason
    phrase = _UNEDITED_PHRASES[longest.kind]
    return f"{phrase} ({longest.reason})" if longest.removable and longest.kind == Kind.NEAR_EXACT else phrase


def _cut_relation(longest: Match, *, n_parts: int) -> str:
    has_own_audio = longest.query_coverage <= _FULL_COVERAGE
    if n_parts == 1 and not has_own_audio:
        phrases = [f"an excerpt: {clock(longest.reference_start)}-{clock(longest.reference_end)} of the keeper"]
    else:
        phrases = [f"another cut: {int(longest.reference_coverage * 100)}% of the keeper, in {count(n_parts, 'part')}"]
    if has_own_audio:
        phrases.append(f"with {100 - int(longest.query_coverage * 100)}% of its own")
    return ", ".join([*phrases, *longest.changes()])


def album_relation(matches: Sequence[Match], n_matched: int, n_extras: int, n_kept: int) -> str:
    """Say what an album is to its keeper, which has `n_kept` tracks."""
    kinds = Counter({match.query: match.kind for match in matches}.values())
    phrases = [f"{number} {kind}" for kind, number in kinds.items()]
    if n_linked := n_matched - kinds.total():
        phrases.append(f"{n_linked} the same file")
    extras = f", and {count(n_extras, 'track')} that the keeper lacks" if n_extras else ""
    return f"copies of {n_matched} of the keeper's {count(n_kept, 'track')} ({', '.join(phrases)}){extras}"
