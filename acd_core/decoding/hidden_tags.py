"""Reads tags from a file's own bytes. FFmpeg passes over some, and deleting the file would lose those too."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from io import BytesIO
from pathlib import Path
from typing import BinaryIO, Literal

from acd_core.extras.tag_names import NAME_OF_SPELLING, PEOPLE_FRAMES, RawTag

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
    if frame in PEOPLE_FRAMES:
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
        yield NAME_OF_SPELLING.get(frame.lower(), frame), _text(data[1:], encoding).replace("\0", ";")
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
        yield NAME_OF_SPELLING.get(frame.lower(), frame), _text(data, "latin-1")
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
