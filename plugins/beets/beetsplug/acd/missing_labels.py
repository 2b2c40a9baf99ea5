"""Finds the labels that a copy has and its keeper lacks, and which of them merging (-M) can carry over."""

from __future__ import annotations

import os
from dataclasses import dataclass
from typing import TYPE_CHECKING

from beets import ui
from beets.library import Album, Item

from acd_core.extras import COVER, tag_phrase
from acd_core.extras.tag_names import tag_name

from . import labels
from .labels import Labels, tag_of

if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence

    from mediafile import Image

# These fields say which release a track is from, and where it stands on that release.
# A genre or a style describes the music itself, so those two are left out.
RELEASE_FIELDS = {*Album.item_keys, "track", "tracktotal", "disc", "disctitle", "media", "mb_releasetrackid"}
RELEASE_FIELDS -= {"genres", "style"}
_RELEASE_TAGS = {*map(tag_of, RELEASE_FIELDS), "album_sort", "discid", "musicbrainzdiscid", "cdtoc", "trackalt"}
# In these fields beets' importer and plugins note where they found the other labels. Losing them does no harm.
_SOURCE_FIELDS = {"data_source", "data_url", "art_source"}
# Every format of tags can hold pictures of these types.
_EMBEDDABLE_TYPES = ("image/jpeg", "image/png")


@dataclass(frozen=True)
class Loss:
    """Noun phrases, such as "the tag lyrics", for the labels that would be lost with a copy."""

    without_merge: list[str]
    after_merge: list[str]


@dataclass(frozen=True)
class MissingLabels:
    """What a keeper lacks of a track or an album."""

    # The labels that merging gives to the keeper.
    carried: Labels
    loss: Loss


def find_missing_labels(copy: Item | Album, keeper: Item, *, whole_album: bool) -> MissingLabels:
    """Compare the labels of a copy with its keeper's. Raise DecodeError or OSError if a file cannot be read.

    If `copy` is an album, its own fields and cover file are compared, and `keeper` is the keeper of one of its tracks.
    `whole_album` says that the whole of the copy's album is being merged, so that the release's data can go with it.
    """
    of_copy = labels.of_track(copy) if isinstance(copy, Item) else labels.of_album(copy)
    of_keeper = labels.of_track(keeper)
    album = keeper.get_album()
    of_album = labels.stored(album) if album else Labels()
    # An album's fields go to the keeper's album, even where one of its tracks has a value of its own.
    goes_to_album = album is not None and isinstance(copy, Album)
    has_cover_file = bool(album and labels.cover_file(album))
    lacks_cover = of_copy.has_cover and not (of_keeper.has_cover or has_cover_file)

    # A keeper on a release of its own does not need the labels that only place the copy on another release.
    if _is_another_release(of_copy, of_album, of_keeper):
        of_copy = _without_release(of_copy)
    # Release fields are not copied to one track of an album, because it would then disagree with the other tracks.
    has_siblings = album is not None and not whole_album and len(album.items()) > 1
    would_disagree = has_siblings and _release(of_copy) != _release(of_album, of_keeper)
    offered = _without_release(of_copy) if would_disagree else of_copy

    carried = _carried(offered, of_album if goes_to_album else of_keeper, keeper)
    if goes_to_album:
        carried.images = [] if has_cover_file else of_copy.images
    elif lacks_cover and _can_take(keeper, of_copy.images):
        carried.images = of_copy.images

    # beets cannot tell "not a compilation" from an empty field, so the keeper always has a value for that tag.
    kept_tags = {"compilation", *of_keeper.tag_names, *of_album.tag_names, *map(tag_name, of_keeper.flexible)}
    lost_tags = of_copy.tag_names - kept_tags
    lost_fields = of_copy.flexible.keys() - {*of_keeper.flexible, *of_album.flexible} - _SOURCE_FIELDS
    loss = Loss(
        without_merge=_phrases(lacks_cover, lost_tags, lost_fields),
        after_merge=_phrases(
            lacks_cover and not carried.images, lost_tags - carried.tag_names, lost_fields - carried.flexible.keys()
        ),
    )
    return MissingLabels(carried, loss)


def is_writable(item: Item) -> bool:
    """Say whether both beets' configuration and the file's permissions allow its tags to be written."""
    return ui.should_write() and os.access(item.path, os.W_OK)


def _can_take(keeper: Item, images: Sequence[Image]) -> bool:
    """Say whether the pictures can go into the keeper's file or, if that is not writable, into its album's folder."""
    if is_writable(keeper):
        return all(image.mime_type in _EMBEDDABLE_TYPES for image in images)
    return bool(keeper.album_id) and len(images) == 1


def _release(*sources: Labels, field: str = "album") -> str:
    """Return the first value that `sources` have for a field that identifies a release, in lower case, or ""."""
    return next((str(each.fixed[field]).casefold() for each in sources if field in each.fixed), "")


def _is_another_release(of_copy: Labels, *kept: Labels) -> bool:
    """Say whether the keeper's labels name a release that is not the copy's."""
    ids = {_release(of_copy, field="mb_albumid"), _release(*kept, field="mb_albumid")} - {""}
    return len(ids) > 1 or _release(*kept) not in ("", _release(of_copy))


def _without_release(held: Labels) -> Labels:
    return Labels(
        fixed={name: value for name, value in held.fixed.items() if name not in RELEASE_FIELDS},
        flexible={name: value for name, value in held.flexible.items() if tag_name(name) not in _RELEASE_TAGS},
        tags=[tag for tag in held.tags if tag.name not in _RELEASE_TAGS],
        has_cover=held.has_cover,
        images=held.images,
    )


def _carried(offered: Labels, receiver: Labels, keeper: Item) -> Labels:
    """Choose the offered fields and tags that `receiver` has no value for, so that nothing is overwritten."""
    refused = {"comp", *receiver.fixed}
    for prefix in ("", "original_"):
        # A month and a day mean nothing beside another year.
        year = f"{prefix}year"
        if receiver.fixed.get(year) not in (None, offered.fixed.get(year)):
            refused |= {f"{prefix}month", f"{prefix}day"}
    # Writing a field would overwrite a tag of the same name that beets could not read.
    unread = {tag.name for tag in receiver.tags}
    fixed = {name: value for name, value in offered.fixed.items() if name not in refused and tag_of(name) not in unread}
    flexible = {name: value for name, value in offered.flexible.items() if name not in receiver.flexible}
    taken = {*receiver.tag_names, *map(tag_name, receiver.flexible)}
    tags = [tag for tag in offered.tags if tag.name not in taken and labels.is_plain_text(tag)]
    # Where the file may not be written, a tag becomes a flexible field, unless beets has a use for its name.
    return Labels(fixed, flexible, [tag for tag in tags if is_writable(keeper) or tag.name not in Item.all_keys()])


def _phrases(lacks_cover: bool, tags: Iterable[str], fields: Iterable[str]) -> list[str]:
    cover = [COVER] if lacks_cover else []
    return [*cover, *map(tag_phrase, sorted(tags)), *(f"the field {name}" for name in sorted(fields))]
