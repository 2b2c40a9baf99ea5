"""Deletes and moves files through acd's journal, and keeps beets' database in step with the disk."""

from __future__ import annotations

import os
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from beets import config, util
from beets.dbcore.query import PathQuery

from acd_core.duplicates.removal import Remover

from .folders import journal_folder

if TYPE_CHECKING:
    from collections.abc import Collection, Sequence

    from beets.library import Album, Item, Library

    from acd_core.decoding.sources import File


def remover(lib: Library) -> Remover:
    """Return a Remover that records in `lib` each file that it deletes or moves."""
    return Remover(journal_folder(lib), partial(_record, lib))


def delete(lib: Library, copies: Sequence[File], keepers: Collection[File]) -> None:
    """Delete the copies if their keepers are proven to outlive them, and then the folders that this has emptied."""
    remover(lib).delete(copies, keepers)
    for folder in {copy.path.parent for copy in copies}:
        util.prune_dirs(os.fsencode(folder), lib.directory, clutter=config["clutter"].as_str_seq())


def move_track(item: Item, basedir: bytes) -> None:
    """Move a track to where beets would put it under `basedir`."""
    with remover(item.db).moving(item.filepath, _unused_path(item.destination(basedir=basedir))):
        item.move(basedir=basedir, with_album=False)


def move_cover(album: Album, cover: File) -> None:
    """Move an album's cover to where its tracks now are."""
    with remover(album.db).moving(cover.path, _unused_path(album.art_destination(os.fsencode(cover.path)))):
        album.move_art()
        album.store(inherit=False)


def _unused_path(path: bytes) -> Path:
    """Return `path`, or the name that beets will choose instead if `path` is taken."""
    return Path(os.fsdecode(util.unique_path(path)))


def _record(lib: Library, path: Path, destination: Path | None) -> None:
    """Tell beets that the file at `path` has moved to `destination`, or with None, that it has been deleted.

    Tracks are found by their path, because beets may have given their ids to other tracks since a run was killed.
    """
    old = os.fsencode(path)
    new = os.fsencode(destination) if destination else None
    # A PathQuery also matches what lies under the path, and may ignore case.
    for item in lib.items(PathQuery("path", old)):
        if item.path == old and new:
            item.path = new
            item.store()
        elif item.path == old:
            item.remove()
    for album in lib.albums(PathQuery("artpath", old)):
        if album.artpath == old:
            album.artpath = new
            album.store(inherit=False)
