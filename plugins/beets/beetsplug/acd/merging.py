"""Gives a keeper what its copy has and it lacks. Nothing that the keeper has is overwritten."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from beets.library import Album, Item
from beets.util import MoveOperation

from . import fields
from .settings import IDENTITY_FIELDS

if TYPE_CHECKING:
    from .groups import Member

# True only of the file that they were measured on.
_FILE_FIELDS = (Item._media_fields - Item._media_tag_fields) | {"added", "mtime", "encoder"}
_GAIN_PREFIXES = ("rg_", "r128_")
# These say where a track stands on its own release.
_RELEASE_FIELDS = {*Album.item_keys, "track", "tracktotal", "disc", "disctitle", "media", "mb_releasetrackid"}


def merge(member: Member, keeper: Item | Album) -> None:
    for file, kept in member.pairs:
        _fill(kept.item, file.item)
    if isinstance(keeper, Album) and isinstance(member.model, Album):
        _fill(keeper, member.model)
        for item in member.extras:
            _adopt(keeper, item)
        if not keeper.artpath and (art := member.model.artpath) and os.path.exists(art):
            keeper.set_art(art)
            keeper.store()


def _fill(keeper: Item | Album, copy: Item | Album) -> None:
    keeper.load()
    names = {*copy._fields, *copy._values_flex} - IDENTITY_FIELDS - _FILE_FIELDS - {*fields.NAMES}
    if isinstance(keeper, Item) and (keeper.album_id or keeper.album):
        names -= _RELEASE_FIELDS
    for name in names:
        # A flag that is off, or a number of the user's own that is 0, is a value and not a gap.
        value = keeper.get(name)
        is_gap = value in (None, "", []) or (value == 0 and name in keeper._fields and not isinstance(value, bool))
        if is_gap and copy[name] and not name.startswith(_GAIN_PREFIXES):
            keeper[name] = copy[name]
    keeper.store()


def _adopt(album: Album, item: Item) -> None:
    """Put a copy of the track and its file on `album`."""
    adopted = item.get_fresh_from_db()
    fields.assign(adopted, {})
    adopted.update({name: album[name] for name in Album.item_keys} | {"album_id": album.id})
    # The file first, so that a failure leaves no second item on the old one.
    adopted.move(MoveOperation.COPY, with_album=False, store=False)
    if adopted.path == item.path:
        raise OSError(f"{item.filepath} is already where the keeper's copy of it would go")
    album.db.add(adopted)
