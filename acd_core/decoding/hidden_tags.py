"""Reads tags from a file's own bytes, because FFmpeg leaves some out and deleting the file would lose those too.

Each reader yields (name, text), where the text is None for a value that is not text. Damaged tags never raise an
error: a reader stops at the first thing that it cannot make sense of. The numbers in the readers are the sizes and
offsets that each format's specification gives.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from io import BytesIO
from pathlib import Path
from typing import BinaryIO, Literal

from acd_core.decoding.id3 import read_id3v1, read_id3v2
from acd_core.decoding.tag_values import decode_text, read_value
from acd_core.decoding.truncation import OGG_HEADER_BYTES
from acd_core.extras.tag_names import RawTag

# A damaged file could be read as millions of empty items. This limit is set by hand, far above what a real file has.
_MAX_ITEMS = 10_000

_ID3V1_BYTES = 128
_LYRICS3_FOOTER_BYTES = 15
_APE_FOOTER_BYTES = 32
_APE_BINARY_FLAG = 0x02

_FLAC_APPLICATION = 2
_FLAC_VORBIS_COMMENT = 4
_FLAC_PICTURE = 6
_FLAC_LAST_BLOCK_FLAG = 0x80

# These chunks of WAV and AIFF hold the audio, its format, padding, or what FFmpeg gives as tags or chapters.
_ORDINARY_CHUNKS = (
    *("fmt", "data", "fact", "ds64", "junk", "pad", "fllr", "peak", "levl", "list", "bext", "cue", "minf", "elm1"),
    *("comm", "ssnd", "fver", "chan", "wave", "name", "auth", "(c)", "anno"),
)

# MP4 keeps its tags in the box moov/udta/meta/ilst. This maps each box on the way there to the next.
_MP4_NEXT_BOX = {"": "moov", "moov": "udta", "udta": "meta", "meta": "ilst"}
_MP4_TEXT_TYPE = b"\1"
# The MP4 items that FFmpeg has no name for.
_MP4_ITEM_NAMES = {
    "tmpo": "bpm",
    "©url": "url",
    "©wrk": "work",
    "©mvn": "movement_name",
    "©mvi": "movement",
    "rate": "rating",
}


def hidden_tags(path: Path) -> list[RawTag]:
    """Return tags such as ratings, synced lyrics and DJ cue points. Some that FFmpeg does give are among them."""
    with path.open("rb") as file:
        tags = list(read_id3v2(file))
        start = file.tell()
        signature = file.read(8)
        file.seek(start)
        if signature[:4] == b"fLaC":
            tags += _read_flac(file)
        elif signature[:4] == b"OggS":
            tags += _read_ogg(file)
        elif signature[:4] in (b"RIFF", b"RF64"):
            tags += _read_chunks(file, "little")
        elif signature[:4] == b"FORM":
            tags += _read_chunks(file, "big")
        elif signature[4:] == b"ftyp":
            tags += _read_mp4(file, os.fstat(file.fileno()).st_size)
        return [*_read_trailing_tags(file), *tags]


def _read_trailing_tags(file: BinaryIO) -> Iterator[RawTag]:
    """Read backwards from the end of a file, which may have an APE tag, then a Lyrics3 tag, then an ID3v1 tag."""
    end = file.seek(0, os.SEEK_END)
    id3v1 = _read_before(file, end, _ID3V1_BYTES)
    if len(id3v1) == _ID3V1_BYTES and id3v1.startswith(b"TAG"):
        end -= _ID3V1_BYTES
        yield from read_id3v1(id3v1)
    if lyrics3 := re.fullmatch(rb"(\d{6})LYRICS200", _read_before(file, end, _LYRICS3_FOOTER_BYTES)):
        end -= _LYRICS3_FOOTER_BYTES + int(lyrics3[1])
        yield "lyrics", None
    footer = _read_before(file, end, _APE_FOOTER_BYTES)
    if footer.startswith(b"APETAGEX"):
        size_bytes = int.from_bytes(footer[12:16], "little")
        n_items = int.from_bytes(footer[16:20], "little")
        file.seek(max(0, end - size_bytes))
        yield from _read_ape_items(file, n_items)


def _read_before(file: BinaryIO, end: int, size_bytes: int) -> bytes:
    file.seek(max(0, end - size_bytes))
    return file.read(size_bytes)


def _read_ape_items(file: BinaryIO, n_items: int) -> Iterator[RawTag]:
    """Each item has 4 bytes of size, 4 of flags, a name of up to 255 bytes that ends with a zero, and a value."""
    for _ in range(min(n_items, _MAX_ITEMS)):
        start = file.tell()
        head = file.read(8 + 256)
        name = head[8:].partition(b"\0")[0]
        if not name:
            return
        file.seek(start + 8 + len(name) + 1)
        value = read_value(file, int.from_bytes(head[:4], "little"))
        is_binary = head[4] & _APE_BINARY_FLAG
        yield decode_text(name), None if is_binary else decode_text(value).replace("\0", ";")


def _read_flac(file: BinaryIO) -> Iterator[RawTag]:
    """After the signature come blocks of metadata, each with 1 byte of type and 3 of size."""
    file.seek(len(b"fLaC"), os.SEEK_CUR)
    for _ in range(_MAX_ITEMS):
        header = file.read(4)
        if len(header) < 4:
            return
        block_type = header[0] & ~_FLAC_LAST_BLOCK_FLAG
        data = read_value(file, int.from_bytes(header[1:]))
        if block_type == _FLAC_APPLICATION:
            yield f"application {decode_text(data[:4], 'latin-1')}", None
        elif block_type == _FLAC_VORBIS_COMMENT:
            yield from _read_vorbis_comments(data)
        elif block_type == _FLAC_PICTURE:
            yield "cover", None
        if header[0] & _FLAC_LAST_BLOCK_FLAG:
            return


def _read_ogg(file: BinaryIO) -> Iterator[RawTag]:
    """Read the comments in the second packet. FFmpeg gives them too, but not for a file that only libsndfile opens."""
    packets = [bytearray()]
    while len(packets) < 3:
        header = file.read(OGG_HEADER_BYTES)
        if len(header) < OGG_HEADER_BYTES or not header.startswith(b"OggS"):
            break
        segment_sizes = file.read(header[-1])
        for size_bytes in segment_sizes:
            packets[-1] += file.read(size_bytes)
            # A segment that is not full ends its packet.
            if size_bytes < 255:
                packets.append(bytearray())
    for signature in (b"\x03vorbis", b"OpusTags"):
        if len(packets) > 1 and packets[1].startswith(signature):
            yield from _read_vorbis_comments(bytes(packets[1].removeprefix(signature)))


def _read_vorbis_comments(data: bytes) -> Iterator[RawTag]:
    """The data holds the encoder's name, a count, and that many texts "NAME=value". Each text follows its size."""
    comments = BytesIO(data)

    def read_number() -> int:
        return int.from_bytes(comments.read(4), "little")

    encoder_name_bytes = read_number()
    comments.seek(encoder_name_bytes, os.SEEK_CUR)
    for _ in range(min(read_number(), _MAX_ITEMS)):
        name, _equals, text = decode_text(read_value(comments, read_number())).partition("=")
        yield name, text


def _read_chunks(file: BinaryIO, byte_order: Literal["little", "big"]) -> Iterator[RawTag]:
    """Read WAV or AIFF: after a header of 12 bytes come chunks, each with 4 bytes of name and 4 of size.

    A chunk that is not known counts as a tag, since it may hold a sampler's loops or a recorder's notes.
    """
    file.seek(12, os.SEEK_CUR)
    for _ in range(_MAX_ITEMS):
        header = file.read(8)
        if not re.fullmatch(rb"[ -~]{4}.{4}", header, re.DOTALL):
            return
        name = header[:4].decode().strip()
        size_bytes = int.from_bytes(header[4:], byte_order)
        start = file.tell()
        if name.lower() == "id3":
            yield from read_id3v2(file)
        elif name.lower() not in _ORDINARY_CHUNKS and any(read_value(file, size_bytes)):
            yield f"{name} chunk", None
        elif name.lower() in ("data", "ssnd") and not size_bytes:
            # A program that writes to a pipe may leave this size at 0. What follows is samples, and not more chunks.
            return
        # Chunks are padded to an even size.
        file.seek(start + size_bytes + size_bytes % 2)


def _read_mp4(file: BinaryIO, end: int, parent: str = "") -> Iterator[RawTag]:
    """Read the boxes inside the box `parent`, up to the byte `end`. Each has 4 bytes of size and 4 of name."""
    for _ in range(_MAX_ITEMS):
        start = file.tell()
        header = file.read(8)
        size_bytes = int.from_bytes(header[:4])
        name = header[4:].decode("latin-1")
        if size_bytes == 1:
            # This marks a box whose real size follows, in 8 bytes.
            size_bytes = int.from_bytes(file.read(8))
        if size_bytes < 8 or start + size_bytes > end:
            return
        if name == _MP4_NEXT_BOX.get(parent):
            if name == "meta":
                # This box alone has 4 bytes of version and flags before the boxes inside it.
                file.seek(4, os.SEEK_CUR)
            yield from _read_mp4(file, start + size_bytes, name)
        elif parent == "ilst" and name in _MP4_ITEM_NAMES:
            yield _MP4_ITEM_NAMES[name], _mp4_value(read_value(file, size_bytes - 8))
        elif parent == "ilst" and name == "----":
            yield from _read_mp4_freeform(read_value(file, size_bytes - 8))
        file.seek(start + size_bytes)


def _mp4_value(data_box: bytes) -> str:
    """Return the text or the integer in a box called "data", which has its type at byte 11 and its value from 16."""
    if data_box[11:12] == _MP4_TEXT_TYPE:
        return decode_text(data_box[16:])
    return str(int.from_bytes(data_box[16:24]))


def _read_mp4_freeform(item: bytes) -> Iterator[RawTag]:
    """Read an item that carries its own name. FFmpeg takes the value of such an item for text even when it is not."""
    if found := re.search(rb"name\0{4}(.*?).{4}data\0{3}(.).{4}(.*)", item, re.DOTALL):
        name, value_type, value = found.groups()
        is_one_text = value_type == _MP4_TEXT_TYPE and b"\0" not in value
        yield decode_text(name), decode_text(value) if is_one_text else None
