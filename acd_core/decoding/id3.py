"""Reads ID3 tags, which MP3 files have and other formats borrow. The layouts are specified at https://id3.org.

Version 2.2 names its frames with three letters, and versions 2.3 and 2.4 with four.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from io import BytesIO
from typing import BinaryIO

from acd_core.decoding.tag_values import clean_text, decode_text, read_value
from acd_core.extras.tag_names import NAME_OF_SPELLING, PEOPLE_FRAMES, RawTag

_V1_FIELDS = {
    "title": slice(3, 33),
    "artist": slice(33, 63),
    "album": slice(63, 93),
    "date": slice(93, 97),
    "comment": slice(97, 125),
}

_HEADER_BYTES = 10
_TAG_UNSYNCHRONISED_FLAG = 0x80
_TAG_EXTENDED_HEADER_FLAG = 0x40
_FRAME_UNSYNCHRONISED_FLAG = 0x02
_FRAME_LENGTH_FLAG = 0x01
# The first byte of a frame that holds text is an index into these.
_ENCODINGS = ("latin-1", "utf-16", "utf-16-be", "utf-8")
# These frames hold chapters, which FFmpeg gives, or only help a player to seek or to identify a CD.
_IGNORED_FRAMES = ("CHAP", "CTOC", "MLLT", "ASPI", "SEEK", "RBUF", "MCDI")
# In a list of people, these roles are tags of their own. Any other role is taken for a performer's instrument.
_CREDIT_ROLES = ("arranger", "engineer", "producer", "mix", "DJ-mix")


def read_id3v1(tag: bytes) -> Iterator[RawTag]:
    """Read the 128 bytes of a version 1 tag."""
    for name, place in _V1_FIELDS.items():
        yield name, decode_text(tag[place].partition(b"\0")[0], "latin-1")


def read_id3v2(file: BinaryIO) -> Iterator[RawTag]:
    """Read any version 2 tags that start at the file's position, and move past them."""
    while len(header := file.read(_HEADER_BYTES)) == _HEADER_BYTES and header.startswith(b"ID3"):
        version, flags = header[3], header[5]
        body = file.read(_syncsafe_integer(header[6:]))
        # From version 2.4 on, each frame says for itself whether it is unsynchronised.
        if flags & _TAG_UNSYNCHRONISED_FLAG and version < 4:
            body = _undo_unsynchronisation(body)
        if flags & _TAG_EXTENDED_HEADER_FLAG:
            extension_bytes = _syncsafe_integer(body[:4]) if version >= 4 else 4 + int.from_bytes(body[:4])
            body = body[extension_bytes:]
        for frame, data in _split_frames(BytesIO(body), version):
            if data.strip(b"\0"):
                yield from _read_frame(frame, data)
    file.seek(-len(header), os.SEEK_CUR)


def _split_frames(body: BinaryIO, version: int) -> Iterator[tuple[str, bytes]]:
    """Yield the name and the data of each frame. A frame starts with its name, its size and, from 2.3 on, flags."""
    field_bytes = 4 if version >= 3 else 3
    while re.fullmatch(rb"[A-Z0-9 ]{3,4}", name := body.read(field_bytes)):
        size = body.read(field_bytes)
        flags = int.from_bytes(body.read(2)) if version >= 3 else 0
        # Sizes are syncsafe in version 2.4, but some taggers write the plain sizes of 2.3 there too.
        is_syncsafe = version >= 4 and all(byte < 0x80 for byte in size)
        data = read_value(body, _syncsafe_integer(size) if is_syncsafe else int.from_bytes(size))
        if version >= 4 and flags & _FRAME_UNSYNCHRONISED_FLAG:
            data = _undo_unsynchronisation(data)
        if version >= 4 and flags & _FRAME_LENGTH_FLAG:
            data = data[4:]
        yield name.decode().strip(), data


def _read_frame(frame: str, data: bytes) -> Iterator[RawTag]:
    encoding = _ENCODINGS[data[0] % len(_ENCODINGS)]
    # The frames that hold no text start instead with their owner's name, which ends with a zero.
    owner, _, owned = data.partition(b"\0")
    if frame in PEOPLE_FRAMES:
        yield from _read_people(data[1:].decode(encoding, "replace"))
    elif frame in ("TXXX", "TXX"):  # Text under a name of the user's choice.
        name, _, text = data[1:].decode(encoding, "replace").partition("\0")
        yield clean_text(name) or frame, clean_text(text).replace("\0", ";")
    elif frame in ("COMM", "COM", "USLT", "ULT"):  # A comment or lyrics, after 3 bytes that name the language.
        description, _, text = data[4:].decode(encoding, "replace").partition("\0")
        name = "comment" if frame.startswith("C") else "lyrics"
        yield f"{name}-{clean_text(description)}".rstrip("-"), clean_text(text)
    elif frame.startswith("T"):  # Text, with zeros between several values.
        yield NAME_OF_SPELLING.get(frame.lower(), frame), decode_text(data[1:], encoding).replace("\0", ";")
    elif frame in ("UFID", "UFI"):  # An identifier in some database.
        yield "MUSICBRAINZ_TRACKID" if b"musicbrainz" in owner else "unique file id", decode_text(owned)
    elif frame in ("GEOB", "GEO"):  # An object: a MIME type, a file name, and a description such as "Serato Markers2".
        names = data[1:].partition(b"\0")[2].decode(encoding, "replace").split("\0")
        description = names[1] if len(names) > 1 else ""
        yield description or "attached object", None
    elif frame == "PRIV":  # A program's private data.
        if any(owned):
            yield decode_text(owner), None
    elif frame in ("POPM", "POP"):  # One byte of rating, and then a count of plays.
        if any(owned[:1]):
            yield "rating", None
        if any(owned[1:]):
            yield "play_count", None
    elif frame in ("WXXX", "WXX"):  # A description, and then a URL.
        yield "url", decode_text(data[1:].rstrip(b"\0").rpartition(b"\0")[2], "latin-1")
    elif frame.startswith("W"):  # A URL.
        yield NAME_OF_SPELLING.get(frame.lower(), frame), decode_text(data, "latin-1")
    elif frame not in _IGNORED_FRAMES:
        yield frame, None


def _read_people(text: str) -> Iterator[RawTag]:
    """Read a list in which roles and people alternate, with zeros between them."""
    words = text.replace("\ufeff", "").split("\0")
    for role, person in zip(words[::2], words[1::2], strict=False):
        if role in _CREDIT_ROLES:
            yield role, person
        else:
            yield "performer", f"{person} ({role})" if person else ""


def _syncsafe_integer(data: bytes) -> int:
    """Read a big-endian integer that uses only the low 7 bits of each byte."""
    return sum((byte & 0x7F) << 7 * place for place, byte in enumerate(reversed(data)))


def _undo_unsynchronisation(data: bytes) -> bytes:
    """Remove the zeros that were put after 0xFF, to stop old players from taking a tag for the start of audio."""
    return data.replace(b"\xff\0", b"\xff")
