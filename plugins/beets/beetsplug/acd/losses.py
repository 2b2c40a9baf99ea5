"""Holds back each copy whose removal would lose a tag, a field or a cover."""

from __future__ import annotations

from collections import Counter
from functools import cache
from typing import TYPE_CHECKING

from beets.library import Album, Item

from acd_core import DecodeError
from acd_core.support.text import listed

from .members import album_of, items_of
from .missing_labels import Loss, find_missing_labels

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from .members import Member


def find_loss(copy: Item | Album, keeper: Item, whole_album: bool = False) -> Loss:
    """Name the tags, fields and cover that `copy` has and `keeper` lacks. `find_missing_labels` has the details."""
    try:
        return find_missing_labels(copy, keeper, whole_album=whole_album).loss
    except (DecodeError, OSError):
        return Loss(without_merge=["tags that cannot be read"], after_merge=["tags that cannot be read"])


def member_loss(
    member: Member, emptied_album: Album | None, find: Callable[[Item | Album, Item, bool], Loss] = find_loss
) -> Loss:
    """Name what would be lost with all of a member's tracks, and with the album that their removal would empty."""
    pairs: list[tuple[Item | Album, Item]] = [(file.item, kept.item) for file, kept in member.pairs]
    if emptied_album:
        pairs.append((emptied_album, member.kept_file.item))
    losses = [find(copy, keeper, isinstance(member.model, Album)) for copy, keeper in pairs]
    return Loss(
        without_merge=list(dict.fromkeys(phrase for loss in losses for phrase in loss.without_merge)),
        after_merge=list(dict.fromkeys(phrase for loss in losses for phrase in loss.after_merge)),
    )


class LossForecast:
    """Says what would be lost with each copy, before anything is changed. `merge` says whether -M was given.

    The search asks about single tracks, and `hold_back` asks again about whole members, so each pair's labels are read
    once and remembered. The check just before a removal uses `member_loss` instead, which reads them afresh.
    """

    def __init__(self, *, merge: bool) -> None:
        self._merge = merge
        self._find_loss = cache(find_loss)

    def missing_labels(self, copy: Item, keeper: Item, *, whole_album: bool) -> list[str]:
        """Answer the core's search, which leaves tags, fields and covers to beets."""
        return self._phrases(self._find_loss(copy, keeper, whole_album))

    def hold_back(self, members: Sequence[Member]) -> None:
        """Give an obstacle to each member whose removal would lose something, if the members before it went too.

        The others matter because an album's own fields and cover go with its last track.
        """
        n_leaving: Counter[int | None] = Counter()
        for member in members:
            album = album_of(member.model)
            n_tracks = len(items_of(member.model))
            emptied_album = album if album and n_leaving[album.id] + n_tracks == len(album.items()) else None
            if lost := self._phrases(member_loss(member, emptied_album, self._find_loss)):
                member.obstacle = f"its keeper lacks {listed(lost)}"
            elif album:
                n_leaving[album.id] += n_tracks

    def _phrases(self, loss: Loss) -> list[str]:
        lost = list(loss.after_merge if self._merge else loss.without_merge)
        if lost and not loss.after_merge:
            lost[-1] += ", which -M would carry over"
        return lost
