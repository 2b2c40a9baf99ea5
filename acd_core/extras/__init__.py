"""What a file holds beside the audio that is compared, and so what deleting it could lose."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from acd_core.extras.tag_names import RawTag, Tag, named_tags

VIDEO, AUDIO_TRACK, COVER = "video", "another audio track", "a cover"
# Containers round a chapter's start to a millisecond or a CD frame, and some add the encoder's delay to it.
CHAPTER_TOLERANCE_S = 0.1


class Chapter(NamedTuple):
    start_s: float
    title: str = ""


@dataclass(frozen=True)
class Extras:
    # A noun phrase for each other kind of stream, such as "video".
    streams: tuple[str, ...] = ()
    chapters: tuple[Chapter, ...] = ()
    # The text of an embedded cue sheet.
    cue_sheet: str = ""
    has_cover: bool = False
    tags: tuple[Tag, ...] = ()

    @classmethod
    def of(
        cls,
        raw_tags: Iterable[RawTag],
        *,
        streams: Iterable[str] = (),
        chapters: Iterable[Chapter] = (),
        has_cover: bool = False,
    ) -> Extras:
        """Sort a file's raw tags, among which some formats keep covers, chapters and cue sheets."""
        tags: dict[str, Tag] = {}
        for tag in named_tags(raw_tags):
            tags[tag.name] = _joined(tags.get(tag.name, tag), tag)
        cover, cue_sheet = tags.pop("cover", None), tags.pop("cuesheet", None)
        marks = [tags.pop(name) for name in sorted(tags) if re.fullmatch(r"chapter\d+(name)?", name)]
        return cls(
            tuple(dict.fromkeys(streams)),
            tuple(sorted(chapters or _chapters_in(marks))),
            " ".join((cue_sheet.text or "").split()) if cue_sheet else "",
            has_cover or cover is not None,
            tuple(sorted(tags.values())),
        )

    def missing_from(self, keeper: Extras) -> list[str]:
        """Return a noun phrase for each thing that deleting this file would lose.

        Other streams are not compared, so they are always missing. A cover or a tag is missing only if the keeper has
        none: another value is no loss.
        """
        kept_names = {tag.name for tag in keeper.tags}
        return [
            *self.streams,
            *["chapters"] * (not _has_chapters(keeper, self.chapters)),
            *["a cue sheet"] * (self.cue_sheet not in ("", keeper.cue_sheet)),
            *[COVER] * (self.has_cover and not keeper.has_cover),
            *(tag_phrase(tag.name) for tag in self.tags if tag.name not in kept_names),
        ]

    def without_labels(self) -> Extras:
        """Leave out the tags and the cover, for a host that judges those itself."""
        return replace(self, has_cover=False, tags=())


def tag_phrase(name: str) -> str:
    return f"the tag {name}"


def _joined(first: Tag, second: Tag) -> Tag:
    """A tag may have several values, and the same value may be read twice: by FFmpeg and from the file's bytes."""
    if first.text is None or second.text is None:
        return second._replace(text=None)
    if first.text in second.text:
        return second
    return second._replace(text=first.text if second.text in first.text else f"{first.text};{second.text}")


def _has_chapters(keeper: Extras, chapters: Iterable[Chapter]) -> bool:
    return all(
        any(
            abs(kept.start_s - chapter.start_s) <= CHAPTER_TOLERANCE_S and chapter.title in ("", kept.title)
            for kept in keeper.chapters
        )
        for chapter in chapters
    )


def _chapters_in(marks: Iterable[Tag]) -> Iterator[Chapter]:
    """Read Vorbis comments such as CHAPTER001=00:01:30.000 and CHAPTER001NAME=Finale."""
    texts = {mark.name: mark.text or "" for mark in marks}
    for name, text in texts.items():
        if time := re.fullmatch(r"(\d+):(\d+):(\d+(?:\.\d+)?)", text):
            yield Chapter(int(time[1]) * 3600 + int(time[2]) * 60 + float(time[3]), texts.get(f"{name}name", ""))
