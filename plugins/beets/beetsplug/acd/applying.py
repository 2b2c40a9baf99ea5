"""Carries out the actions on one member, after checking again that it is safe to."""

from __future__ import annotations

import os
from itertools import chain
from typing import TYPE_CHECKING

from beets import util
from beets.library import Album

from acd_core.decoding.sources import File
from acd_core.duplicates.removal import RemovalError, check_unchanged
from acd_core.support.text import listed

from . import fields, removing
from .labels import cover_file, owned_cover
from .losses import member_loss
from .members import album_of, items_of
from .merging import merge

if TYPE_CHECKING:
    from collections.abc import Sequence

    from beets.library import Item

    from .members import Member
    from .settings import Actions


def apply_actions(member: Member, keeper: Item | Album, actions: Actions) -> None:
    """Merge, tag, copy and take away a member, as far as `actions` asks. Raise RemovalError if that is now unsafe."""
    # The user may have taken hours to agree, and the library and the files may have changed in that time.
    model, keeper = _reloaded(member, keeper)
    check_unchanged([*_copy_files(member), *_keeper_files(member)])
    # An album's cover and fields go with its last track.
    album = album_of(model)
    emptied_album = album if album and (album is model or len(album.items()) == 1) else None
    gained = merge(member, keeper, emptied_album) if actions.merge else []
    if actions.take_away:
        # Reading the labels afresh also proves that the merge did all that the listing expected of it.
        _reloaded(member, keeper)
        if lost := member_loss(member, emptied_album).without_merge:
            raise RemovalError(f"its keeper lacks {listed(lost)}")
    if actions.tag:
        fields.tag(model, *actions.tag)
    if actions.copy_to:
        _back_up(model, emptied_album, os.fsencode(actions.copy_to))
    if actions.take_away:
        _take_away(member, model, emptied_album, gained, actions)


def _reloaded(member: Member, keeper: Item | Album) -> tuple[Item | Album, Item | Album]:
    """Return the member and its keeper as beets has them now, if they still have the files that were compared."""
    for file in {*chain(*member.pairs), *member.extra_files}:
        file.reload()
    if not isinstance(member.model, Album):
        file, kept = member.pairs[0]
        return file.item, kept.item
    compared_ids = {*(file.item.id for file, _ in member.pairs), *(item.id for item in member.extra_tracks)}
    if {item.id for item in member.model.items()} != compared_ids:
        raise RemovalError("it has gained tracks since it was compared")
    return member.model.get_fresh_from_db(), keeper


def _copy_files(member: Member) -> list[File]:
    """Return the member's own files, under each of their names."""
    # An album image is in one pair for each of its tracks.
    files = dict.fromkeys([*(file for file, _ in member.pairs), *member.extra_files])
    return [name for file in files for name in file.stamped()]


def _keeper_files(member: Member) -> list[File]:
    """Return the files that the member was compared with, under each of their names."""
    return [name for _, kept in member.pairs for name in kept.stamped()]


def _back_up(model: Item | Album, emptied_album: Album | None, basedir: bytes) -> None:
    """Copy the files to where beets would put them under `basedir`, with the cover of an album that is about to go."""
    for item in items_of(model):
        destination = item.destination(basedir=basedir)
        _copy(item.path, destination)
    cover = emptied_album.artpath if emptied_album else None
    if cover and os.path.exists(cover):
        _copy(cover, os.path.join(os.path.dirname(destination), os.path.basename(cover)))


def _copy(source: bytes, destination: bytes) -> None:
    util.mkdirall(destination)
    util.copy(source, util.unique_path(destination))


def _take_away(
    member: Member, model: Item | Album, emptied_album: Album | None, gained: Sequence[Item], actions: Actions
) -> None:
    """Delete, move or remove a member. `gained` holds the tracks that merging has just given to its keeper."""
    copies = _copy_files(member)
    keepers = [*_keeper_files(member), *(File.at(item.filepath) for item in gained)]
    own_cover = owned_cover(emptied_album) if emptied_album else None
    # A cover is deleted with its album's last track. It moves only with a whole album, not with a single track.
    leaving_cover = own_cover if actions.delete or (actions.move_to and isinstance(model, Album)) else None
    if leaving_cover:
        copies.append(leaving_cover)
        # Two mounts can show one cover as two files, just as they can a track, so the keeper's must be proven too.
        kept_album = member.kept_file.item.get_album()
        if kept_album and (kept_cover := cover_file(kept_album)):
            keepers.append(kept_cover)
    if actions.move_to or actions.delete:
        _check_writable(copies)
    if actions.delete:
        removing.delete(model.db, copies, keepers)
        return
    removing.remover(model.db).prove(copies, keepers)
    if actions.move_to:
        for item in items_of(model):
            removing.move_track(item, os.fsencode(actions.move_to))
        if emptied_album and leaving_cover:
            removing.move_cover(emptied_album, leaving_cover)
        elif emptied_album and not own_cover:
            # The cover is shared with an album that stays, and deleting the moved album later would delete it.
            emptied_album.artpath = None
            emptied_album.store(inherit=False)
    if actions.remove:
        model.remove()


def _check_writable(files: Sequence[File]) -> None:
    if not all(os.access(file.path.parent, os.W_OK) for file in files):
        raise RemovalError("its folder is read-only")
