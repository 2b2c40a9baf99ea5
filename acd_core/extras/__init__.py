"""What a file holds beside its audio: other streams, chapters, a cover and tags. Deleting a copy could lose them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from acd_core.extras.tag_names import RawTag, Tag, named_tags

# These phrases are shown to the user, as the reason that a copy must stay.
VIDEO = "video"
AUDIO_TRACK = "another audio track"
COVER = "a cover"
CHAPTERS = "chapters"
CUE_SHEET = "a cue sheet"
# Containers round a chapter's start to a millisecond or a CD frame, and some add the encoder's delay to it.
CHAPTER_TOLERANCE_S = 0.1
# This is set by hand, to hold a song's lyrics. Some programs keep whole pictures and waveforms in tags of text.
_MAX_TEXT_CHARACTERS = 10_000


class Chapter(NamedTuple):
    start_s: float
    title: str = ""


@dataclass(frozen=True)
class Extras:
    """Everything but the audio that acd compares, in a form that is the same for every file format."""

    # A noun phrase for each other kind of stream, such as "video".
    streams: tuple[str, ...] = ()
    chapters: tuple[Chapter, ...] = ()
    # The text of an embedded cue sheet.
    cue_sheet: str = ""
    has_cover: bool = False
    tags: tuple[Tag, ...] = ()
    # The text of a cue sheet that lies beside the file and is named after it. A decoder leaves this empty.
    cue_file: str = ""

    @classmethod
    def of(
        cls,
        raw_tags: Iterable[RawTag],
        *,
        streams: Iterable[str] = (),
        chapters: Iterable[Chapter] = (),
        has_cover: bool = False,
    ) -> Extras:
        """Describe a file from its tags as it spells them.

        Some formats keep a cover, chapters or a cue sheet among their tags. Those are moved to their own fields.
        """
        tags: dict[str, Tag] = {}
        for tag in named_tags(raw_tags):
            tags[tag.name] = _joined(tags.get(tag.name, tag), tag)
        cover = tags.pop("cover", None)
        cue_sheet = tags.pop("cuesheet", None)
        chapter_tags = [tags.pop(name) for name in sorted(tags) if re.fullmatch(r"chapter\d+(name)?", name)]
        return cls(
            streams=tuple(dict.fromkeys(streams)),
            chapters=tuple(sorted(chapters or _chapters_in(chapter_tags))),
            cue_sheet=" ".join((cue_sheet.text or "").split()) if cue_sheet else "",
            has_cover=has_cover or cover is not None,
            tags=tuple(sorted(tags.values())),
        )

    def missing_from(self, keeper: Extras) -> list[str]:
        """Return a noun phrase for each thing that would be lost if this file were deleted and `keeper` kept.

        The contents of other streams are not compared, so those always count as lost. A cover or a tag is lost only if
        the keeper has none. A different value in the keeper is no loss.
        """
        missing = list(self.streams)
        if not all(_has_chapter(keeper, chapter) for chapter in self.chapters):
            missing.append(CHAPTERS)
        lacks_cue_file = self.cue_file and not (keeper.cue_file or keeper.cue_sheet)
        if lacks_cue_file or (self.cue_sheet and self.cue_sheet != keeper.cue_sheet):
            missing.append(CUE_SHEET)
        if self.has_cover and not keeper.has_cover:
            missing.append(COVER)
        kept_names = {tag.name for tag in keeper.tags}
        return missing + [tag_phrase(tag.name) for tag in self.tags if tag.name not in kept_names]

    @property
    def names_its_parts(self) -> bool:
        """Whether its chapters or a cue sheet give titles to parts of the audio."""
        return "TITLE" in (self.cue_sheet + self.cue_file).upper() or any(chapter.title for chapter in self.chapters)

    def texts(self) -> dict[str, str]:
        """Return the tags that are text, by name. One that is too long to be meant for people is left out."""
        return {tag.name: tag.text for tag in self.tags if tag.text and len(tag.text) <= _MAX_TEXT_CHARACTERS}

    def has_tag(self, name: str) -> bool:
        return any(tag.name == name for tag in self.tags)

    @property
    def track_number(self) -> int | None:
        return next(
            (int(tag.text) for tag in self.tags if tag.name == "track" and tag.text and _is_number(tag.text)), None
        )

    def without_labels(self) -> Extras:
        """Return a copy without the tags and the cover, for a program such as beets that judges those itself."""
        return replace(self, has_cover=False, tags=())


def tag_phrase(name: str) -> str:
    """Return the phrase by which `Extras.missing_from` names a tag."""
    return f"the tag {name}"


def _is_number(text: str) -> bool:
    return bool(re.fullmatch(r"\s*[0-9]{1,9}\s*", text))


def _joined(first: Tag, second: Tag) -> Tag:
    """Merge two values of one tag without repeating either. A value may be read both by FFmpeg and from the bytes."""
    if first.text is None or second.text is None:
        return second._replace(text=None)
    if first.text in second.text:
        return second
    if second.text in first.text:
        return second._replace(text=first.text)
    return second._replace(text=f"{first.text};{second.text}")


def _has_chapter(keeper: Extras, chapter: Chapter) -> bool:
    return any(
        abs(kept.start_s - chapter.start_s) <= CHAPTER_TOLERANCE_S and chapter.title in ("", kept.title)
        for kept in keeper.chapters
    )


def _chapters_in(tags: Iterable[Tag]) -> Iterator[Chapter]:
    """Read Vorbis comments such as CHAPTER001=00:01:30.000 and CHAPTER001NAME=Finale."""
    texts = {tag.name: tag.text or "" for tag in tags}
    for name, text in texts.items():
        if time := re.fullmatch(r"(\d+):(\d+):(\d+(?:\.\d+)?)", text):
            hours, minutes, seconds = time.groups()
            yield Chapter(int(hours) * 3600 + int(minutes) * 60 + float(seconds), texts.get(f"{name}name", ""))
