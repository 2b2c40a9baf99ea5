"""Gives a keeper what its copy has and it lacks. Nothing that the keeper has is overwritten."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from beets import ui, util
from beets.library import Album, Item

from . import fields
from .settings import IDENTITY_FIELDS

if TYPE_CHECKING:
    from .groups import Member

# True only of the file that they were measured on.
_FILE_FIELDS = (Item._media_fields - Item._media_tag_fields) | {"added", "mtime", "encoder"}
_GAIN_PREFIXES = ("rg_", "r128_")
# These say which release a track is from, and where it stands on it.
_RELEASE_FIELDS = {*Album.item_keys, "track", "tracktotal", "disc", "disctitle", "media", "mb_releasetrackid"}
_RELEASE_FIELDS -= {"genres", "style"}


def merge(member: Member, keeper: Item | Album) -> None:
    keeper.load()
    copy = member.model
    # One track of an album cannot take another release's data without falling out with the rest.
    on_its_own = isinstance(keeper, Album) or not keeper.album_id
    with_release = on_its_own and keeper.album.casefold() in ("", copy.album.casefold())
    for file, kept in member.pairs:
        kept.item.load()
        if _fill(kept.item, file.item, with_release=with_release) & Item._media_tag_fields:
            kept.write()
        kept.item.store()
    if isinstance(keeper, Album):
        _fill(keeper, copy, with_release=with_release)
        keeper.store(inherit=False)
        for item in member.extras:
            _adopt(keeper, item)


def hand_over(old: Album, keeper: Item | Album) -> None:
    """Give the cover and other fields of an album that is going to the keeper's album."""
    if album := keeper.get_fresh_from_db() if isinstance(keeper, Album) else keeper.get_album():
        _fill(album, old, with_release=False)
        art = old.artpath
        # A cover that beets does not know of may be there already, and `set_art` would replace it.
        if art and os.path.exists(art) and not album.artpath and not os.path.lexists(album.art_destination(art)):
            album.set_art(art)
        album.store(inherit=False)


def _fill(keeper: Item | Album, copy: Item | Album, *, with_release: bool) -> set[str]:
    """Return the names of the fields that were filled."""
    names = {*copy._fields, *copy._values_flex} - IDENTITY_FIELDS - _FILE_FIELDS - {*fields.NAMES}
    names = {name for name in names if copy[name] and _is_gap(keeper, name) and not name.startswith(_GAIN_PREFIXES)}
    names -= set() if with_release else _RELEASE_FIELDS
    keeper.update({name: copy[name] for name in names})
    return names


def _is_gap(model: Item | Album, name: str) -> bool:
    value = model.get(name)
    # A flag that is off, or a number of the user's own that is 0, is a value.
    return value in (None, "", []) or (value == 0 and name in model._fields and not isinstance(value, bool))


def _adopt(album: Album, item: Item) -> None:
    """Put a copy of the track on `album`, and of its file beside the album's."""
    adopted = item.get_fresh_from_db()
    fields.assign(adopted, {})
    adopted.update({name: album[name] for name in _RELEASE_FIELDS & {*Album.item_keys}} | {"album_id": album.id})
    adopted.path = util.unique_path(os.path.join(album.item_dir(), os.path.basename(adopted.destination())))
    util.copy(item.path, adopted.path)
    if ui.should_write():
        adopted.try_write()
    album.db.add(adopted)
