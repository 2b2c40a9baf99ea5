"""Deletes and moves files through acd's journal, and keeps beets' database in step with it."""

from __future__ import annotations

import os
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from beets import config, util
from beets.dbcore.query import PathQuery

from acd_core.duplicates.removal import Remover

from .places import journal_folder

if TYPE_CHECKING:
    from collections.abc import Collection, Sequence

    from beets.library import Album, Item, Library

    from acd_core.decoding.sources import File


def remover(lib: Library) -> Remover:
    return Remover(journal_folder(lib), partial(_record, lib))


def delete(lib: Library, copies: Sequence[File], keepers: Collection[File]) -> None:
    remover(lib).delete(copies, keepers)
    for folder in {copy.path.parent for copy in copies}:
        util.prune_dirs(os.fsencode(folder), lib.directory, clutter=config["clutter"].as_str_seq())


def move_track(item: Item, basedir: bytes) -> None:
    with remover(item.db).moving(item.filepath, _free(item.destination(basedir=basedir))):
        item.move(basedir=basedir, with_album=False)


def move_cover(album: Album, cover: File) -> None:
    """Move it to where the album's tracks now are."""
    with remover(album.db).moving(cover.path, _free(album.art_destination(os.fsencode(cover.path)))):
        album.move_art()
        album.store(inherit=False)


def _free(path: bytes) -> Path:
    """Return the name that beets will choose if this one is taken."""
    return Path(os.fsdecode(util.unique_path(path)))


def _record(lib: Library, path: Path, destination: Path | None) -> None:
    """Find tracks by their path, because beets may have given their ids to others since a run was killed."""
    old, new = os.fsencode(path), os.fsencode(destination) if destination else None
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
