"""Gives each tag one name in every format, so that the tags of an MP3 can be compared with those of a FLAC."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

# A tag's key as a file spells it, and its text. None stands for a value that is not text.
type RawTag = tuple[str, str | None]


class Tag(NamedTuple):
    """One tag of a file."""

    # The name that the tag has in every format, as given by `tag_name`.
    name: str
    # The name as the file or its decoder spells it.
    key: str = ""
    # The value, or None if that is not text.
    text: str | None = None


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
NAME_OF_SPELLING = {
    spelling.replace("_", ""): spellings[0]
    for spellings in map(str.split, _SPELLINGS.strip().splitlines())
    for spelling in spellings
}
# Technical tags describe an encoding or a container, or can be measured again, so losing one loses nothing.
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
# These ID3 frames list people with their roles. FFmpeg gives only the first word of each list, so they are skipped
# here, and the decoder reads each role from the file as a tag of its own.
PEOPLE_FRAMES = ("TIPL", "IPLS", "IPL", "TMCL")
# This matches a blank value, and zeros such as "0", "0/0" and "0000-00-00".
_BLANK_OR_ZERO = re.compile(r"[\s\0/:.+-]*(0[\s\0/:.0-]*)?")


def tag_name(key: str) -> str:
    """Return the name that a tag has in every format, or "" if it is purely technical."""
    # FFmpeg appends a language and a description to ID3's lyrics and comments, and those are dropped. Where the
    # description is the real name, as in iTunes's comments and in private frames, the prefix is dropped instead.
    key = re.sub(r"^(lyrics|comment)-(?!itun).*|^(?:comment-(?=itun)|id3v2_priv\.)", r"\1", key.casefold())
    unprefixed = re.sub(r"^(wm|beets)/", "", key)
    word = re.sub(r"[\W_]", "", unprefixed) or key
    return "" if _TECHNICAL.fullmatch(word) else NAME_OF_SPELLING.get(word, word)


def is_empty(text: str) -> bool:
    """Say whether a value says nothing about the recording. SoX writes its own name as a comment."""
    return bool(_BLANK_OR_ZERO.fullmatch(text)) or text == "Processed by SoX"


def named_tags(raw_tags: Iterable[RawTag]) -> Iterator[Tag]:
    """Yield the tags under their common names, and split a track or disc such as "3/12" into number and total.

    Technical tags are left out. So are empty and zero values, which taggers write for fields that they do not know.
    """
    for key, text in raw_tags:
        name = "" if key.upper() in PEOPLE_FRAMES else tag_name(key)
        if name in ("track", "disc") and text and "/" in text:
            number, _, total = text.partition("/")
            yield from named_tags([(key, number), (f"{name}total", total)])
        elif name and (text is None or name.startswith("chapter") or not is_empty(text)):
            yield Tag(name, key, text)
