"""Gives a keeper what its copy has and it lacks. Nothing that the keeper has is overwritten."""

from __future__ import annotations

import os
import shutil
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import mediafile
from beets import config, plugins, ui, util
from beets.library import Album, Item

from acd_core.duplicates.removal import check_unchanged
from acd_core.support.files import replace_file

from . import fields
from .labels import Labels
from .losses import RELEASE_FIELDS, gap, is_writable

if TYPE_CHECKING:
    from collections.abc import Iterator

    from .groups import Member
    from .tracks import File


def merge(member: Member, keeper: Item | Album, ending: Album | None) -> list[Item]:
    """Merge a member, and the album that would end with it. Return the tracks that the keeper has gained."""
    whole_album = isinstance(keeper, Album)
    for file, kept in member.pairs:
        _give_track(kept, gap(file.item, kept.item, whole_album=whole_album).carried)
    if ending:
        kept = member.pairs[0][1]
        carried = gap(ending, kept.item, whole_album=whole_album).carried
        if album := kept.item.get_album():
            _give_album(album.get_fresh_from_db(), carried)
        else:
            _give_track(kept, carried)
    return [_adopt(keeper.get_fresh_from_db(), item) for item in member.extras] if isinstance(keeper, Album) else []


def _give_track(kept: File, carried: Labels) -> None:
    item, album = kept.item, kept.item.get_album()
    in_step = item.mtime >= item.current_mtime()
    mtime = item.mtime
    if not is_writable(item):
        item.update({tag.name: tag.text for tag in carried.tags})
        if album:
            _give_album(album, Labels(images=carried.images))
    elif carried.fixed.keys() & Item._media_tag_fields or carried.tags or carried.images:
        with _rewriting(kept) as path:
            _write(path, carried)
        mtime = item.current_mtime() if in_step else mtime
    item.update(carried.fixed | carried.own)
    # beets zeroes this when a field is set, and `beet update` would then replace the fields with the file's.
    item.mtime = mtime
    item.store()
    if album and len(album.items()) == 1:
        shared = {name: value for name, value in carried.fixed.items() if name in album.item_keys and not album[name]}
        _give_album(album, Labels(shared))


def _give_album(album: Album, carried: Labels) -> None:
    album.update(carried.fixed | carried.own)
    if carried.images:
        (image,) = carried.images
        path = album.art_destination(f"cover.{mediafile.image_extension(image.data) or 'jpg'}".encode())
        if not os.path.lexists(path):
            replace_file(Path(os.fsdecode(path)), image.data)
            album.artpath = path
            plugins.send("art_set", album=album)
    album.store(inherit=False)


def _write(path: Path, carried: Labels) -> None:
    """Write only these. `Item.write` would also blank every tag that the file has and the database lacks."""
    try:
        file = mediafile.MediaFile(path, id3v23=config["id3v23"].get(bool))
        file.update({name: value for name, value in carried.fixed.items() if name in Item._media_tag_fields})
        for tag in carried.tags:
            mediafile.MediaField(
                mediafile.MP3DescStorageStyle(tag.key),
                mediafile.MP4StorageStyle(f"----:com.apple.iTunes:{tag.key}"),
                mediafile.StorageStyle(tag.key),
                mediafile.ASFStorageStyle(tag.key),
            ).__set__(file, tag.text)
        if carried.images:
            file.images = carried.images
        file.save()
    except (mediafile.UnreadableFileError, KeyError, ValueError) as error:
        raise OSError(f"the tags of its keeper cannot be written: {error}") from error


@contextmanager
def _rewriting(kept: File) -> Iterator[Path]:
    """Give a draft to write to. Larger tags shift all of the audio, and a kill in that would ruin the keeper."""
    path = Path(kept.path)
    status = path.stat()
    check_unchanged(kept.stamped())
    if status.st_nlink > 1 or not os.access(path.parent, os.W_OK):
        # Replacing it would part it from its other names, or is not allowed.
        yield path
    else:
        # No search for audio looks at a name that starts like this, and the next run reuses one that a kill left.
        draft = path.with_name(f"._acd-draft-{kept.item.id}{path.suffix}")
        try:
            shutil.copy2(path, draft)
            with suppress(OSError, AttributeError):
                os.chown(draft, status.st_uid, status.st_gid)
            yield draft
            with draft.open("r+b") as written:
                os.fsync(written.fileno())
            check_unchanged(kept.stamped())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    kept.restamp()


def _adopt(album: Album, item: Item) -> Item:
    """Put a copy of the track on `album`, and of its file beside the album's."""
    adopted = item.get_fresh_from_db()
    fields.assign(adopted, {})
    release = {name: album[name] for name in RELEASE_FIELDS & {*Album.item_keys}}
    adopted.update(release | {"album_id": album.id})
    adopted.path = util.unique_path(os.path.join(album.item_dir(), os.path.basename(adopted.destination())))
    util.copy(item.path, adopted.path)
    if ui.should_write():
        _write(adopted.filepath, Labels(release))
    adopted.mtime = adopted.current_mtime()
    album.db.add(adopted)
    return adopted
