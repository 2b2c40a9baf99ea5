"""What a file holds beside the audio that is compared, and so what deleting it could lose.

A decoder gives the streams, chapters and tags that it sees. `hidden_tags` reads from the file's own bytes those that
FFmpeg passes over, and `named_tags` gives each tag the one name that it has in every format.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from io import BytesIO
from pathlib import Path
from typing import BinaryIO, Literal, NamedTuple

VIDEO, AUDIO_TRACK, COVER = "video", "another audio track", "a cover"
# Containers round a chapter's start to a millisecond or a CD frame, and some add the encoder's delay to it.
CHAPTER_TOLERANCE_S = 0.1

# A tag as a file spells it, and its text. None stands for a value that is not text.
RawTag = tuple[str, str | None]


class Chapter(NamedTuple):
    start_s: float
    title: str = ""


class Tag(NamedTuple):
    # The same in every format: see `tag_name`.
    name: str
    # As the file or its decoder spells it.
    key: str = ""
    # None if the value is not text.
    text: str | None = None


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


# Each line is a tag's name, then its other spellings in ID3, Vorbis comments, MP4, APE, ASF, RIFF and FFmpeg.
# Spellings that differ from the name only in case, punctuation or ASF's prefix need no entry.
_SPELLINGS = """
    acoustid_fingerprint
    acoustid_id
    album           talb tal albumtitle iprd
    album_artist    tpe2 tp2 albumartists band
    album_artist_credit albumartistscredit
    album_artist_sort tso2 ts2 sortalbumartist albumartistsortorder albumartistssort
    album_comment   musicbrainzalbumcomment
    album_sort      tsoa tsa sortalbum albumsortorder
    artist          tpe1 tp1 author artists iart
    artist_credit   artistscredit
    artist_sort     tsop tsp sortartist artistsortorder artistssort
    asin            musicbrainzasin
    barcode         upc ean upn eanupn
    bpm             tbpm tbp tmpo beatsperminute
    catalog_number  catalogno catalogid discogscatalog
    comment         comm comments description icmt
    compilation     tcmp tcp cpil iscompilation
    composer        tcom tcm imus
    composer_sort   tsoc tsc sortcomposer composersortorder
    copyright       tcop tcr icop
    cover           apic pic picture metadatablockpicture coverart coverartfront coverartback coverartother
    date            tdrc tdrl tyer tye tdat tda time year icrd releasedate
    disc            tpos tpa discnumber partofset
    disc_subtitle   tsst setsubtitle
    disc_total      totaldiscs discc
    dj_mixer        djmix
    genre           tcon tco ignr
    grouping        tit1 tt1 grp1 contentgroupdescription contentgroup
    isrc            tsrc trc
    key             tkey tke initialkey
    label           tpub tpb publisher organization
    language        tlan tla ilng
    license         wcop
    lyricist        text txt writer iwri
    lyrics          uslt ult unsyncedlyrics unsynchronisedlyrics
    media           tmed tmt imed
    mixer           mix
    mood            tmoo
    movement        mvin
    movement_name   mvnm
    musicbrainz_album_artist_id
    musicbrainz_album_id
    musicbrainz_artist_id
    musicbrainz_release_group_id
    musicbrainz_release_track_id
    musicbrainz_track_id
    musicbrainz_work_id
    original_album  toal originalalbumtitle
    original_artist tope
    original_date   tdor tory tor originalyear originalreleaseyear originalreleasetime
    performer       tpe3 tp3 conductor
    play_count      pcnt cnt fmpsplaycount
    rating          popm pop rate fmpsrating shareduserrating
    release_country musicbrainzalbumreleasecountry
    release_status  musicbrainzalbumstatus
    release_type    musicbrainzalbumtype
    remixer         tpe4 tp4 remixers modifiedby mixartist
    subtitle        tit3 tt3
    synced_lyrics   sylt slt lyricssynchronised
    title           tit2 tt2 inam
    title_sort      tsot tst sortname titlesortorder
    track           trck trk tracknumber partnumber iprt itrk
    track_total     totaltracks trackc totalparts
    url             wxxx wxx
    website         woar war weblink authorurl
"""
_NAMES = {
    spelling.replace("_", ""): spellings[0]
    for spellings in map(str.split, _SPELLINGS.strip().splitlines())
    for spelling in spellings
}
# These describe an encoding or a container, or can be measured again, so they say nothing about the recording.
_TECHNICAL = re.compile(
    r"""(encoder|encoding|encodedby|replaygain|r128|mp3gain|statistics|accuraterip|wmfsdk|deviceconformance).*
    | itun(norm|smpb|pgap|movi|escddb).* | gaplessplayback | rva2 | rvad | rgad
    | tsse? | tenc? | tden | tlen? | tfl?t | tsiz? | tdtg
    | isft | itch | software | tool(name|version) | writingapplication
    | majorbrand | minorversion | compatiblebrands | handlername | vendorid | creationtime | mediatype
    | duration(eng)? | bps(eng)? | numberof(frames|bytes)(eng)? | waveformatextensiblechannelmask | coverartmime
    | isvbr | vbrpeak | bufferaverage | peakvalue | averagelevel | mediaprimaryclassid | mediaclass.*id
    | aspectratio[xy] | codinghistory | filesize | audio(codecid|datarate|samplerate|samplesize)""",
    re.VERBOSE,
)
# FFmpeg gives only the first word of these lists of people. `hidden_tags` gives each of their roles instead.
_PEOPLE_FRAMES = ("TIPL", "IPLS", "IPL", "TMCL")
_NOTHING = re.compile(r"[\s\0/:.+-]*(0[\s\0/:.0-]*)?")


def tag_name(key: str) -> str:
    """Return the name that a tag has in every format, or "" if it is purely technical."""
    # FFmpeg adds a language and a description to the name of ID3's lyrics and comments.
    key = re.sub(r"^(lyrics|comment)-(?!itun).*|^(?:comment-(?=itun)|id3v2_priv\.)", r"\1", key.casefold())
    word = re.sub(r"[\W_]", "", re.sub(r"^(wm|beets)/", "", key)) or key
    return "" if _TECHNICAL.fullmatch(word) else _NAMES.get(word, word)


def named_tags(raw_tags: Iterable[RawTag]) -> Iterator[Tag]:
    """Yield the tags that say something. Taggers write empty and zero values for the fields that they do not know."""
    for key, text in raw_tags:
        name = "" if key.upper() in _PEOPLE_FRAMES else tag_name(key)
        if name in ("track", "disc") and text and "/" in text:
            number, _, total = text.partition("/")
            yield from named_tags([(key, number), (f"{name}total", total)])
        elif name and (text is None or name.startswith("chapter") or not _NOTHING.fullmatch(text)):
            yield Tag(name, key, text)


# Larger values are pictures and the like, of which only the presence matters.
_MAX_VALUE_BYTES = 1 << 20
# A damaged file could otherwise be read as millions of empty chunks.
_MAX_CHUNKS = 10_000
_ID3_ENCODINGS = ("latin-1", "utf-16", "utf-16-be", "utf-8")
# Chapters, which FFmpeg gives, and frames that only help a player to seek.
_ID3_PASSED_OVER = ("CHAP", "CTOC", "MLLT", "ASPI", "SEEK", "RBUF", "MCDI")
# The audio, its format, padding, and what FFmpeg gives as tags or chapters.
_PLAIN_CHUNKS = (
    *("fmt", "data", "fact", "ds64", "junk", "pad", "fllr", "peak", "levl", "list", "bext", "cue", "minf", "elm1"),
    *("comm", "ssnd", "fver", "chan", "wave", "name", "auth", "(c)", "anno"),
)
_MP4_ITEMS = {
    "tmpo": "bpm",
    "©url": "url",
    "©wrk": "work",
    "©mvn": "movement_name",
    "©mvi": "movement",
    "rate": "rating",
}


def hidden_tags(path: Path) -> list[RawTag]:
    """Read the tags that FFmpeg does not give: ratings, synced lyrics, DJ cue points, a second block of tags..."""
    with path.open("rb") as file:
        tags = list(_id3v2(file))
        start = file.tell()
        magic = file.read(8)
        file.seek(start)
        if magic[:4] == b"fLaC":
            tags += _flac(file)
        elif magic[:4] == b"OggS":
            tags += _ogg(file)
        elif magic[:4] in (b"RIFF", b"RF64", b"FORM"):
            tags += _chunks(file, "big" if magic[:4] == b"FORM" else "little")
        elif magic[4:] == b"ftyp":
            tags += _mp4(file, os.fstat(file.fileno()).st_size)
        return [*_trailing(file), *tags]


def _text(data: bytes, encoding: str = "utf-8") -> str:
    return data.decode(encoding, "replace").replace("\ufeff", "").strip("\0")


def _value(file: BinaryIO, size_bytes: int) -> bytes:
    """Read a value, or its start if it is large, and move to its end."""
    end = file.tell() + size_bytes
    data = file.read(min(size_bytes, _MAX_VALUE_BYTES))
    file.seek(end)
    return data


def _syncsafe(data: bytes) -> int:
    return sum((byte & 0x7F) << 7 * place for place, byte in enumerate(reversed(data)))


def _id3v2(file: BinaryIO) -> Iterator[RawTag]:
    """Read the ID3 tags that start here, if any, and move past them."""
    while len(header := file.read(10)) == 10 and header[:3] == b"ID3":
        version, flags, body = header[3], header[5], file.read(_syncsafe(header[6:]))
        if flags & 0x80 and version < 4:
            body = body.replace(b"\xff\0", b"\xff")
        if flags & 0x40:
            body = body[_syncsafe(body[:4]) if version > 3 else 4 + int.from_bytes(body[:4]) :]
        frames, width = BytesIO(body), 4 if version > 2 else 3
        while re.fullmatch(rb"[A-Z0-9 ]{3,4}", frame := frames.read(width)):
            size, frame_flags = frames.read(width), int.from_bytes(frames.read(2 * (version > 2)))
            # Some taggers write the plain sizes of version 3 into a tag of version 4.
            data = _value(frames, _syncsafe(size) if version > 3 and max(size or b"\0") < 128 else int.from_bytes(size))
            if version > 3:
                data = (data.replace(b"\xff\0", b"\xff") if frame_flags & 2 else data)[4 * (frame_flags & 1) :]
            if data.strip(b"\0"):
                yield from _id3_frame(frame.decode().strip(), data)
    file.seek(-len(header), os.SEEK_CUR)


def _id3_frame(frame: str, data: bytes) -> Iterator[RawTag]:
    encoding = _ID3_ENCODINGS[data[0] % 4]
    owner, _, rest = data.partition(b"\0")
    if frame in _PEOPLE_FRAMES:
        words = data[1:].decode(encoding, "replace").replace("\ufeff", "").split("\0")
        for role, person in zip(words[::2], words[1::2], strict=False):
            is_credit = role in ("arranger", "engineer", "producer", "mix", "DJ-mix")
            yield (role, person) if is_credit else ("performer", person and f"{person} ({role})")
    elif frame in ("TXXX", "TXX"):
        key, _, text = data[1:].decode(encoding, "replace").partition("\0")
        yield _text(key.encode()) or frame, _text(text.encode()).replace("\0", ";")
    elif frame in ("COMM", "COM", "USLT", "ULT"):
        description, _, text = data[4:].decode(encoding, "replace").partition("\0")
        key = "comment" if frame.startswith("C") else "lyrics"
        yield f"{key}-{_text(description.encode())}".rstrip("-"), _text(text.encode())
    elif frame.startswith("T"):
        yield _NAMES.get(frame.lower(), frame), _text(data[1:], encoding).replace("\0", ";")
    elif frame in ("UFID", "UFI"):
        yield "MUSICBRAINZ_TRACKID" if b"musicbrainz" in owner else "unique file id", _text(rest)
    elif frame in ("GEOB", "GEO"):
        # After the MIME type come a file name and a description, such as "Serato Markers2".
        names = data[1:].partition(b"\0")[2].decode(encoding, "replace").split("\0")
        yield "".join(names[1:2]) or "attached object", None
    elif frame == "PRIV":
        yield from [(_text(owner), None)] * any(rest)
    elif frame in ("POPM", "POP"):
        yield from [("rating", None)] * any(rest[:1]) + [("play_count", None)] * any(rest[1:])
    elif frame in ("WXXX", "WXX"):
        yield "url", _text(data[1:].rstrip(b"\0").rpartition(b"\0")[2], "latin-1")
    elif frame.startswith("W"):
        yield _NAMES.get(frame.lower(), frame), _text(data, "latin-1")
    elif frame not in _ID3_PASSED_OVER:
        yield frame, None


def _trailing(file: BinaryIO) -> Iterator[RawTag]:
    """Read the ID3v1, Lyrics3 and APE tags at the end of a file."""
    end = file.seek(0, os.SEEK_END)
    file.seek(max(0, end - 128))
    if len(tag := file.read()) == 128 and tag.startswith(b"TAG"):
        end -= 128
        places = {"title": tag[3:33], "artist": tag[33:63], "album": tag[63:93], "date": tag[93:97]}
        for key, data in (places | {"comment": tag[97:125]}).items():
            yield key, _text(data.partition(b"\0")[0], "latin-1")
    file.seek(max(0, end - 15))
    if lyrics3 := re.fullmatch(rb"(\d{6})LYRICS200", file.read(15)):
        end -= 15 + int(lyrics3[1])
        yield "lyrics", None
    file.seek(max(0, end - 32))
    if (footer := file.read(32)).startswith(b"APETAGEX"):
        file.seek(max(0, end - int.from_bytes(footer[12:16], "little")))
        for _ in range(min(int.from_bytes(footer[16:20], "little"), _MAX_CHUNKS)):
            start, head = file.tell(), file.read(8 + 256)
            if not (name := head[8:].partition(b"\0")[0]):
                return
            file.seek(start + 8 + len(name) + 1)
            data = _value(file, int.from_bytes(head[:4], "little"))
            yield _text(name), None if head[4] & 2 else _text(data).replace("\0", ";")


def _flac(file: BinaryIO) -> Iterator[RawTag]:
    file.seek(4, os.SEEK_CUR)
    for _ in range(_MAX_CHUNKS):
        if len(header := file.read(4)) < 4:
            return
        block_type, data = header[0] & 0x7F, _value(file, int.from_bytes(header[1:]))
        if block_type == 2:
            yield f"application {_text(data[:4], 'latin-1')}", None
        elif block_type == 4:
            yield from _vorbis_comments(data)
        elif block_type == 6:
            yield "cover", None
        if header[0] & 0x80:
            return


def _ogg(file: BinaryIO) -> Iterator[RawTag]:
    """Read the second packet, which holds the comments. FFmpeg refuses some files that libsndfile reads."""
    packets = [bytearray()]
    while len(packets) < 3 and len(header := file.read(27)) == 27 and header.startswith(b"OggS"):
        for size_bytes in file.read(header[26]):
            packets[-1] += file.read(size_bytes)
            packets += [bytearray()] * (size_bytes < 255)
    for magic in (b"\x03vorbis", b"OpusTags"):
        if len(packets) > 1 and packets[1].startswith(magic):
            yield from _vorbis_comments(bytes(packets[1][len(magic) :]))


def _vorbis_comments(data: bytes) -> Iterator[RawTag]:
    comments = BytesIO(data)

    def number() -> int:
        return int.from_bytes(comments.read(4), "little")

    comments.read(number())  # The name of the encoder.
    for _ in range(min(number(), _MAX_CHUNKS)):
        key, _equals, text = _text(_value(comments, number())).partition("=")
        yield key, text


def _chunks(file: BinaryIO, byte_order: Literal["little", "big"]) -> Iterator[RawTag]:
    """Read WAV or AIFF. A chunk that is not known may hold a sampler's loops or a recorder's notes, so it counts."""
    file.seek(12, os.SEEK_CUR)
    for _ in range(_MAX_CHUNKS):
        if not re.fullmatch(rb"[ -~]{4}.{4}", header := file.read(8), re.DOTALL):
            return
        name, size_bytes, start = header[:4].decode().strip(), int.from_bytes(header[4:], byte_order), file.tell()
        if name.lower() == "id3":
            yield from _id3v2(file)
        elif name.lower() not in _PLAIN_CHUNKS and any(_value(file, size_bytes)):
            yield f"{name} chunk", None
        elif name.lower() in ("data", "ssnd") and not size_bytes:
            # A writer on a pipe may leave the size at 0, and the samples that follow are no chunks.
            return
        file.seek(start + size_bytes + size_bytes % 2)


def _mp4(file: BinaryIO, end: int, parent: str = "") -> Iterator[RawTag]:
    """Read the items of moov/udta/meta/ilst that FFmpeg has no name for, or takes for text when they are not."""
    child = {"": "moov", "moov": "udta", "udta": "meta", "meta": "ilst"}.get(parent)
    for _ in range(_MAX_CHUNKS):
        start, header = file.tell(), file.read(8)
        size_bytes, name = int.from_bytes(header[:4]), header[4:].decode("latin-1")
        size_bytes = int.from_bytes(file.read(8)) if size_bytes == 1 else size_bytes
        if size_bytes < 8 or start + size_bytes > end:
            return
        if name == child:
            file.seek(4 * (name == "meta"), os.SEEK_CUR)
            yield from _mp4(file, start + size_bytes, name)
        elif parent == "ilst" and name in _MP4_ITEMS:
            data = _value(file, size_bytes - 8)
            is_text = data[11:12] == b"\1"
            yield _MP4_ITEMS[name], _text(data[16:]) if is_text else str(int.from_bytes(data[16:24]))
        elif parent == "ilst" and name == "----":
            pattern = rb"name\0{4}(.*?).{4}data\0{3}(.).{4}(.*)"
            if item := re.search(pattern, _value(file, size_bytes - 8), re.DOTALL):
                is_one_text = item[2] == b"\1" and b"\0" not in item[3]
                yield _text(item[1]), _text(item[3]) if is_one_text else None
        file.seek(start + size_bytes)
