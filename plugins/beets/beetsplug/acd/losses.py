"""Says which tags, fields and covers would go with a copy, and which of them `-M` can give its keeper."""

from __future__ import annotations

import os
from collections import Counter
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from beets import ui
from beets.library import Album, Item

from acd_core import DecodeError
from acd_core.extras import COVER, tag_phrase
from acd_core.extras.tag_names import tag_name
from acd_core.support.text import listed

from . import labels, words
from .labels import Labels, tag_of

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Sequence

    from mediafile import Image

    from .groups import Member

# These say which release a track is from, and where it stands on it.
RELEASE_FIELDS = {*Album.item_keys, "track", "tracktotal", "disc", "disctitle", "media", "mb_releasetrackid"}
RELEASE_FIELDS -= {"genres", "style"}
_RELEASE_TAGS = {*map(tag_of, RELEASE_FIELDS), "album_sort", "discid", "musicbrainzdiscid", "cdtoc", "trackalt"}
# beets' importer and plugins note in these where they found the rest.
_SOURCE_FIELDS = {"data_source", "data_url", "art_source"}
# Every format of tags can hold these.
_EMBEDDABLE = ("image/jpeg", "image/png")


@dataclass(frozen=True)
class Gap:
    """What a keeper lacks of a track or an album."""

    # What `-M` gives the keeper.
    carried: Labels
    # Noun phrases for what would be lost without `-M`, and with it.
    lost: list[str]
    lost_after_merge: list[str]


def lost_with(copy: Item | Album, keeper: Item, *, merge: bool, whole_album: bool = False) -> list[str]:
    """Return a noun phrase for each tag, field or cover that `copy` has and `keeper` has none of.

    For an album they are its own fields and cover file, and `keeper` is the keeper of one of its tracks.
    With `merge`, leave out what `-M` carries over. It carries more when the two are paired within a `whole_album`.
    """
    try:
        found = gap(copy, keeper, whole_album=whole_album)
    except (DecodeError, OSError):
        return ["tags that cannot be read"]
    return found.lost_after_merge if merge else found.lost


def lost_with_member(member: Member, ending: Album | None, *, merge: bool) -> list[str]:
    """The same for each of a member's tracks, and for the album that would end with it."""
    whole_album = isinstance(member.model, Album)
    pairs: list[tuple[Item | Album, Item]] = [(file.item, kept.item) for file, kept in member.pairs]
    pairs += [(ending, pairs[0][1])] if ending else []
    lost = (each for pair in pairs for each in lost_with(*pair, merge=merge, whole_album=whole_album))
    return list(dict.fromkeys(lost))


def hold_back(members: Sequence[Member], *, merge: bool) -> None:
    """Give an obstacle to each of the members that would take something with it, if all the others went too."""
    n_leaving: Counter[int | None] = Counter()
    for member in members:
        album = words.album_of(member.model)
        n_tracks = len(words.items_of(member.model))
        ending = album if album and n_leaving[album.id] + n_tracks == len(album.items()) else None
        if lost := _with_advice(partial(lost_with_member, member, ending), merge):
            member.obstacle = f"its keeper lacks {listed(lost)}"
        elif album:
            n_leaving[album.id] += n_tracks


def missing_labels(copy: Item, keeper: Item, *, merge: bool, whole_album: bool) -> list[str]:
    """Answer the core, which leaves tags, fields and covers to beets."""
    return _with_advice(partial(lost_with, copy, keeper, whole_album=whole_album), merge)


def _with_advice(find_lost: Callable[..., list[str]], merge: bool) -> list[str]:
    lost = find_lost(merge=merge)
    if lost and not merge and not find_lost(merge=True):
        lost[-1] += ", which -M would carry over"
    return lost


def gap(copy: Item | Album, keeper: Item, *, whole_album: bool) -> Gap:
    """Compare a track with its keeper, or an album with the album of one of the keepers of its tracks."""
    held, kept = labels.of_track(copy) if isinstance(copy, Item) else labels.of_album(copy), labels.of_track(keeper)
    album = keeper.get_album()
    on_album = labels.stored(album) if album else Labels()
    # An album's fields go to the keeper's album, even where one of its tracks has a value of its own.
    receiver = on_album if album and isinstance(copy, Album) else kept
    has_cover_file = bool(album and labels.cover_file(album))
    lacks_cover = held.has_cover and not (kept.has_cover or has_cover_file)

    if is_elsewhere := _is_another_release(held, on_album, kept):
        held = _without_release(held)
    # One track of an album cannot take a release's data without falling out with the rest.
    is_one_of_many = album is not None and not whole_album and len(album.items()) > 1
    must_fit_in = not is_elsewhere and is_one_of_many and _release(held) != _release(on_album, kept)
    carried = _carried(_without_release(held) if must_fit_in else held, receiver, keeper)
    if isinstance(copy, Album) and album:
        carried.images = [] if has_cover_file else held.images
    elif lacks_cover and _can_take(keeper, held.images):
        carried.images = held.images

    # beets cannot tell "no compilation" from an empty field, so the keeper always has a value for that.
    kept_tags = {"compilation", *kept.tag_names, *on_album.tag_names, *map(tag_name, kept.own)}
    lost_tags = held.tag_names - kept_tags
    lost_own = held.own.keys() - {*kept.own, *on_album.own} - _SOURCE_FIELDS
    return Gap(
        carried,
        _phrases(lacks_cover, lost_tags, lost_own),
        _phrases(lacks_cover and not carried.images, lost_tags - carried.tag_names, lost_own - carried.own.keys()),
    )


def is_writable(item: Item) -> bool:
    return ui.should_write() and os.access(item.path, os.W_OK)


def _can_take(keeper: Item, images: Sequence[Image]) -> bool:
    """Pictures go into the keeper's file or, where that may not be written, one of them into its album's folder."""
    if is_writable(keeper):
        return all(image.mime_type in _EMBEDDABLE for image in images)
    return bool(keeper.album_id) and len(images) == 1


def _release(*sources: Labels, name: str = "album") -> str:
    return next((str(each.fixed[name]).casefold() for each in sources if name in each.fixed), "")


def _is_another_release(held: Labels, *kept: Labels) -> bool:
    """A keeper that names a release of its own needs nothing that only places the copy on another."""
    ids = {_release(held, name="mb_albumid"), _release(*kept, name="mb_albumid")} - {""}
    return len(ids) > 1 or _release(*kept) not in ("", _release(held))


def _without_release(held: Labels) -> Labels:
    return Labels(
        {name: value for name, value in held.fixed.items() if name not in RELEASE_FIELDS},
        {name: value for name, value in held.own.items() if tag_name(name) not in _RELEASE_TAGS},
        [tag for tag in held.tags if tag.name not in _RELEASE_TAGS],
        held.has_cover,
        held.images,
    )


def _carried(held: Labels, receiver: Labels, keeper: Item) -> Labels:
    """Choose the fields and tags that fill a gap. Nothing that the keeper has is overwritten."""
    fixed = {name: value for name, value in held.fixed.items() if name not in {"comp", *receiver.fixed}}
    for prefix in ("", "original_"):
        # A day and a month mean nothing in another year.
        if receiver.fixed.get(year := f"{prefix}year") not in (None, held.fixed.get(year)):
            fixed = {name: value for name, value in fixed.items() if name not in (f"{prefix}month", f"{prefix}day")}
    # A tag that beets could not read must not be written over.
    fixed = {name: value for name, value in fixed.items() if tag_of(name) not in {tag.name for tag in receiver.tags}}
    own = {name: value for name, value in held.own.items() if name not in receiver.own}
    taken = {*receiver.tag_names, *map(tag_name, receiver.own)}
    tags = [tag for tag in held.tags if tag.name not in taken and labels.is_plain_text(tag)]
    # Where the file may not be written, a tag becomes a flexible field, unless beets has a use for its name.
    return Labels(fixed, own, [tag for tag in tags if is_writable(keeper) or tag.name not in Item.all_keys()])


def _phrases(cover: bool, tags: Iterable[str], own: Iterable[str]) -> list[str]:
    return [*[COVER] * cover, *map(tag_phrase, sorted(tags)), *(f"the field {name}" for name in sorted(own))]
