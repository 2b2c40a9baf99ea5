"""Reads the value of a tag, in any format of tags, without trusting its size or its encoding."""

from __future__ import annotations

from typing import BinaryIO

# A larger value is a picture or the like, of which only the presence matters. The limit is set by hand, far above the
# size of any text, and keeps a damaged size from filling the memory.
_MAX_VALUE_BYTES = 1 << 20


def read_value(file: BinaryIO, size_bytes: int) -> bytes:
    """Read a value, or only its start if it is large, and move to its end."""
    end = file.tell() + size_bytes
    data = file.read(min(size_bytes, _MAX_VALUE_BYTES))
    file.seek(end)
    return data


def decode_text(data: bytes, encoding: str = "utf-8") -> str:
    return clean_text(data.decode(encoding, "replace"))


def clean_text(text: str) -> str:
    """Remove byte order marks, and the zeros that pad or end the text."""
    return text.replace("\ufeff", "").strip("\0")
