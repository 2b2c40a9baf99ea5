"""Names tracks and albums, and says how they relate."""

from __future__ import annotations

import os
from collections import Counter
from statistics import fmean
from typing import TYPE_CHECKING

from beets.library import Album, Item

from acd_core import Kind, clock
from acd_core.cli.console import count
from acd_core.support.text import printable

if TYPE_CHECKING:
    from collections.abc import Sequence

    from acd_core import Duplicate, Match

_COPIES = {Kind.EXACT: "the same samples", Kind.NEAR_EXACT: "the same audio in another encoding"}


def items_of(model: Item | Album) -> list[Item]:
    return list(model.items()) if isinstance(model, Album) else [model]


def album_of(model: Item | Album) -> Album | None:
    return model if isinstance(model, Album) else model.get_album()


def name(model: Item | Album) -> str:
    if isinstance(model, Album):
        parts = [model.albumartist, model.album or model.filepath.name]
    else:
        parts = [model.artist, model.album, model.title or model.filepath.name]
    return printable(" - ".join(filter(None, parts)))


def place(model: Item | Album) -> str:
    return printable(os.fsdecode(model.path))


def quality(model: Item | Album) -> str:
    items = items_of(model)
    formats = "/".join(sorted({item.format for item in items}))
    facts = f"{formats}, {fmean(item.bitrate for item in items) / 1000:.0f} kbps, {clock(sum(i.length for i in items))}"
    return f"{count(len(items), 'track')}, {facts}" if isinstance(model, Album) else facts


def relation(matches: Sequence[Duplicate]) -> str:
    """Say what a track is to its reference, from all of the pair's records."""
    main = max(matches, key=lambda match: match.query_end - match.query_start)
    changes = main.changes()
    if main.whole_file:
        if main.kind not in _COPIES:
            return main.reason + f", recut in {len(matches)} parts" * (len(matches) > 1)
        return _COPIES[main.kind] + f" ({main.reason})" * (main.removable and main.kind == Kind.NEAR_EXACT)
    if len(matches) == 1 and main.query_coverage > 0.98:
        extent = f"an excerpt: {clock(main.reference_start)}-{clock(main.reference_end)} of the keeper"
    else:
        extent = f"another cut: {int(main.reference_coverage * 100)}% of the keeper, in {count(len(matches), 'part')}"
    own = [f"with {100 - int(main.query_coverage * 100)}% of its own"] * (main.query_coverage <= 0.98)
    return ", ".join([extent, *own, *changes])


def album_relation(matches: Sequence[Match], n_matched: int, n_extras: int, n_kept: int) -> str:
    kinds = Counter({match.query: match.kind for match in matches}.values())
    phrases = [f"{number} {kind}" for kind, number in kinds.items()]
    if n_linked := n_matched - kinds.total():
        phrases.append(f"{n_linked} the same file")
    extras = f", and {count(n_extras, 'track')} that the keeper lacks" if n_extras else ""
    return f"copies of {n_matched} of the keeper's {count(n_kept, 'track')} ({', '.join(phrases)}){extras}"
