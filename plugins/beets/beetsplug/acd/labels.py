"""Reads the labels of a track or an album: its tags, fields and cover, from beets' database and from the file."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from beets.dbcore.query import PathQuery
from beets.library import Album, Item
from mediafile import Image, MediaFile, UnreadableFileError

from acd_core.decoding.sources import File
from acd_core.extras.tag_names import Tag, named_tags, tag_name
from acd_core.plugins import installed_plugins

from . import fields
from .settings import IDENTITY_FIELDS

if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping

# These fields, and the ReplayGain ones, describe one particular file, and would be wrong for any other.
_FILE_FIELDS = (Item._media_fields - Item._media_tag_fields) | {"added", "mtime", "encoder"}
_GAIN_PREFIXES = ("rg_", "r128_")
# Maps beets' name for a field to acd's name for its tag, where the two differ.
_TAGS_OF_FIELDS = {
    **dict.fromkeys(("year", "month", "day"), "date"),
    **dict.fromkeys(("original_year", "original_month", "original_day"), "original_date"),
    **{f"{name}s": name for name in ("arranger", "composer", "genre", "lyricist")},
    **dict.fromkeys(("albumtype", "albumtypes"), "release_type"),
    "albumdisambig": "album_comment",
    "albumstatus": "release_status",
    "catalognum": "catalog_number",
    "comp": "compilation",
    "country": "release_country",
    "disctitle": "disc_subtitle",
}
# Bytes that could not be decoded come out as the replacement character, or as lone surrogates.
_UNDECODED = re.compile("[\ufffd\ud800-\udfff]")
# Vorbis comments allow these characters in a key (ASCII from the space to "}", without "="), and APE tags this length.
_PORTABLE_KEY = re.compile(r"[ -<>-}]{2,255}")


def tag_of(name: str) -> str:
    """Return acd's name for the tag that one of beets' fields is written to."""
    return tag_name(_TAGS_OF_FIELDS.get(name) or re.sub(r"^mb_(.*id)s?$", r"musicbrainz_\1", name))


# The built-in fields that count as labels.
_LABEL_FIELDS = [
    name
    for name in Item._fields
    if name not in IDENTITY_FIELDS | _FILE_FIELDS and not name.startswith(_GAIN_PREFIXES) and tag_of(name)
]
# Where several fields share a tag, the one with the shortest name stands for it: `artist`, not `artists`. A date goes
# to `year`.
_FIELD_OF_TAG = {
    tag_of(name): name for name in sorted(_LABEL_FIELDS, key=len, reverse=True) if not name.endswith(("month", "day"))
}


@dataclass
class Labels:
    """Everything that describes a track or an album, apart from its audio."""

    # beets' built-in ("fixed") fields that are not empty.
    fixed: dict[str, Any] = field(default_factory=dict)
    # The flexible fields that users and plugins have set. Among these, 0 counts as a value.
    flexible: dict[str, Any] = field(default_factory=dict)
    # The file's tags that fill none of the built-in fields.
    tags: list[Tag] = field(default_factory=list)
    has_cover: bool = False
    # The cover's pictures, if they can be read.
    images: list[Image] = field(default_factory=list)

    @property
    def tag_names(self) -> set[str]:
        return {*map(tag_of, self.fixed), *(tag.name for tag in self.tags)}


def of_track(item: Item) -> Labels:
    """Read a track's own labels, without its album's. Raise DecodeError or OSError if its file cannot be read."""
    labels = stored(item)
    extras = File.at(item.filepath).audio(installed_plugins()).extras()
    # beets can hold a file in a format whose tags it cannot read.
    with suppress(UnreadableFileError):
        file = MediaFile(item.filepath)
        labels.fixed = _filled({name: getattr(file, name) for name in Item._media_tag_fields}) | labels.fixed
        labels.images = file.images or []
    labels.has_cover = extras.has_cover or bool(labels.images)
    held_names = labels.tag_names
    for tag in extras.tags:
        if tag.name not in held_names:
            if as_field := _as_field(tag):
                labels.fixed |= as_field
            else:
                labels.tags.append(tag)
    return labels


def of_album(album: Album) -> Labels:
    """Read the labels that would be deleted with an album. A cover that another album shares is left out."""
    labels = stored(album)
    if cover := owned_cover(album):
        labels.has_cover = True
        labels.images = [Image(cover.path.read_bytes())]
    return labels


def owned_cover(album: Album) -> File | None:
    """Return an album's cover file, unless another album uses it too.

    Any other track in the cover's folder counts as using the cover, whether or not beets knows of that.
    """
    if not album.artpath or not album.art_filepath or not os.path.exists(album.artpath):
        return None
    neighbours = album.db.items(PathQuery("path", os.path.dirname(album.artpath)))
    users = album.db.albums(PathQuery("artpath", album.artpath))
    is_shared = any(item.album_id != album.id for item in neighbours) or any(user.id != album.id for user in users)
    return None if is_shared else File.at(album.art_filepath)


def cover_file(album: Album) -> File | None:
    """Find an album's cover, also one that lies where beets would put it but that beets was not told of."""
    if album.art_filepath and album.art_filepath.is_file():
        return File.at(album.art_filepath)
    for name in (b"cover.jpg", b"cover.jpeg", b"cover.png"):
        path = Path(os.fsdecode(album.art_destination(name)))
        if path.is_file():
            return File.at(path)
    return None


def stored(model: Item | Album) -> Labels:
    """Return the labels in beets' database, without this plugin's fields or those that `--tag` set to mark a copy."""
    marks = {*fields.NAMES, fields.TAGGED, *fields.tagged(model)}
    fixed = _filled({name: model[name] for name in model._fields if name not in marks})
    flexible = {name: model[name] for name in model._values_flex if name not in marks}
    return Labels(fixed, {name: value for name, value in flexible.items() if value not in (None, "", [])})


def _filled(values: Mapping[str, Any]) -> dict[str, Any]:
    """Keep the built-in fields that are labels and have a value."""
    return {name: values[name] for name in _LABEL_FIELDS if _has_value(values.get(name))}


def _has_value(value: Any) -> bool:
    """Judge a field as the core judges a tag, so that the two agree on what is only a placeholder."""
    values: Iterable[Any] = value if isinstance(value, list) else [value]
    return any(named_tags(("any", str(each)) for each in values if each))


def _as_field(tag: Tag) -> dict[str, Any]:
    """Return the field for a tag that beets knows but did not read, such as a title in a WAV's INFO list, or {}."""
    name = _FIELD_OF_TAG.get(tag.name)
    if not name or not is_plain_text(tag):
        return {}
    text = tag.text or ""
    return _filled({name: Item._parse(name, text[:4] if name.endswith("year") else text)})


def is_plain_text(tag: Tag) -> bool:
    """Say whether the tag was read whole, and can be written to a file in any format."""
    is_whole = tag.text is not None and not _UNDECODED.search(tag.text)
    return is_whole and _PORTABLE_KEY.fullmatch(tag.key) is not None
