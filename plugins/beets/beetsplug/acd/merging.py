"""Gives a keeper the labels and tracks that only its copy has. Nothing that the keeper has is overwritten."""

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
from .missing_labels import RELEASE_FIELDS, find_missing_labels, is_writable

if TYPE_CHECKING:
    from collections.abc import Iterator

    from .members import Member
    from .track_file import TrackFile


def merge(member: Member, keeper: Item | Album, emptied_album: Album | None) -> list[Item]:
    """Merge a member, and the album that its removal would empty. Return the tracks that the keeper has gained."""
    whole_album = isinstance(keeper, Album)
    for file, kept in member.pairs:
        _give_track(kept, find_missing_labels(file.item, kept.item, whole_album=whole_album).carried)
    if emptied_album:
        kept = member.kept_file
        carried = find_missing_labels(emptied_album, kept.item, whole_album=whole_album).carried
        if album := kept.item.get_album():
            _give_album(album.get_fresh_from_db(), carried)
        else:
            _give_track(kept, carried)
    if not isinstance(keeper, Album):
        return []
    return [_add_to_album(keeper.get_fresh_from_db(), item) for item in member.extra_tracks]


def _give_track(kept: TrackFile, carried: Labels) -> None:
    """Store the labels in the database, and in the file too if that may be written."""
    item = kept.item
    album = item.get_album()
    mtime = item.mtime
    # If the file has changed since beets read it, the old time stays, so that `beet update` will still read it.
    was_up_to_date = mtime >= item.current_mtime()
    if not is_writable(item):
        item.update({tag.name: tag.text for tag in carried.tags})
        if album:
            _give_album(album, Labels(images=carried.images))
    elif carried.fixed.keys() & Item._media_tag_fields or carried.tags or carried.images:
        with _rewriting(kept) as path:
            _write(path, carried)
        if was_up_to_date:
            mtime = item.current_mtime()
    item.update(carried.fixed | carried.flexible)
    # beets zeroes `mtime` when a field is set, and `beet update` would then replace the fields with the file's.
    item.mtime = mtime
    item.store()
    # An album of one track takes over the release's data, so that the two do not disagree.
    if album and len(album.items()) == 1:
        shared = {name: value for name, value in carried.fixed.items() if name in album.item_keys and not album[name]}
        _give_album(album, Labels(shared))


def _give_album(album: Album, carried: Labels) -> None:
    """Store the fields on the album alone, and save the picture as its cover unless a file of that name exists."""
    album.update(carried.fixed | carried.flexible)
    if carried.images:
        (image,) = carried.images
        path = album.art_destination(f"cover.{mediafile.image_extension(image.data) or 'jpg'}".encode())
        if not os.path.lexists(path):
            replace_file(Path(os.fsdecode(path)), image.data)
            album.artpath = path
            plugins.send("art_set", album=album)
    album.store(inherit=False)


def _write(path: Path, carried: Labels) -> None:
    """Write only `carried` to the file. `Item.write` would also blank each tag that the database lacks."""
    try:
        file = mediafile.MediaFile(path, id3v23=config["id3v23"].get(bool))
        file.update({name: value for name, value in carried.fixed.items() if name in Item._media_tag_fields})
        for tag in carried.tags:
            # mediafile has no field for this tag, so one is made, which knows where each format keeps a custom tag.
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
def _rewriting(kept: TrackFile) -> Iterator[Path]:
    """Yield a draft copy of the keeper's file to write tags to, and then put the draft in the file's place.

    Larger tags shift all of the audio, and a kill in the middle of that would ruin the keeper.
    """
    path = Path(kept.path)
    status = path.stat()
    check_unchanged(kept.stamped())
    if status.st_nlink > 1 or not os.access(path.parent, os.W_OK):
        # The file is written in place, since replacing it would break its hard links or is not allowed.
        yield path
    else:
        # No search for audio looks at a name that starts with "._". The next run reuses a draft that a kill has left.
        draft = path.with_name(f"._acd-draft-{kept.item.id}{path.suffix}")
        try:
            shutil.copy2(path, draft)
            # Only root may give a file away, and Windows has no `chown`.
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


def _add_to_album(album: Album, item: Item) -> Item:
    """Add a copy of the track to `album`, with a copy of its file in the album's folder, and return the new track."""
    added = item.get_fresh_from_db()
    fields.assign(added, {})
    release = {name: album[name] for name in RELEASE_FIELDS & {*Album.item_keys}}
    added.update(release | {"album_id": album.id})
    added.path = util.unique_path(os.path.join(album.item_dir(), os.path.basename(added.destination())))
    util.copy(item.path, added.path)
    if ui.should_write():
        _write(added.filepath, Labels(release))
    added.mtime = added.current_mtime()
    album.db.add(added)
    return added
