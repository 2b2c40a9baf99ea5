"""Tells a file that was cut short, as by a broken download, from one that is whole."""

from __future__ import annotations

from pathlib import Path

import av
from av.audio.stream import AudioStream
from av.container import InputContainer

from acd_core.decoding.containers import format_name

# A healthy file may be a little shorter than its header says, because codecs trim their padding and some programs
# miscount. Both tolerances are set by hand. Smaller ones call healthy files damaged, and larger ones miss small cuts.
LENGTH_TOLERANCE_S = 0.25
_SIZE_TOLERANCE_BYTES = 1024
# These formats state their length. For most others, FFmpeg works it out from what is in the file.
_FORMATS_WITH_LENGTH = ("flac", "au", "tta", "wv", "ape", "mov", "dsf", "tak")
# A program that writes to a pipe does not know the size, and puts at least this number in the header in its place.
_UNKNOWN_SIZE_BYTES = 0x7F00_0000
# An Ogg page is a header, whose last byte counts the segments, then a byte for the size of each, then the segments.
OGG_HEADER_BYTES = 27
_MAX_OGG_PAGE_BYTES = OGG_HEADER_BYTES + 255 + 255 * 255


def stated_length_s(container: InputContainer, stream: AudioStream) -> float:
    """Return how long the header says that the audio is, or 0 if it does not say."""
    format_ = format_name(container)
    # Matroska states only the length of the whole file, in which another stream could be the longest.
    if format_ == "matroska" and len(container.streams) == 1:
        return ((container.duration or 0) - (container.start_time or 0)) / av.time_base
    # An MP3 states its length only in an encoder's header, and only such a header gives it a start time.
    if format_ in _FORMATS_WITH_LENGTH or (format_ == "mp3" and stream.start_time):
        return float((stream.duration or 0) * (stream.time_base or 0))
    return 0.0


def lacks_its_end(path: Path) -> bool:
    """Say whether an Ogg, WAV or AIFF file is cut short. Decoders give only the length that is left of such a file."""
    size_bytes = path.stat().st_size
    with path.open("rb") as file:
        head = file.read(28)
        if head[:4] == b"OggS":
            file.seek(max(0, size_bytes - 2 * _MAX_OGG_PAGE_BYTES))
            return _ends_inside_ogg_page(file.read())
    return size_bytes + _SIZE_TOLERANCE_BYTES < _stated_size_bytes(head) < _UNKNOWN_SIZE_BYTES


def _ends_inside_ogg_page(tail: bytes) -> bool:
    # Some encoders never set the flag that marks the last page, so a missing flag is not a sign of a cut.
    page = b"OggS\0" + tail.rpartition(b"OggS\0")[2]
    if len(page) < OGG_HEADER_BYTES:
        return True
    n_segments = page[OGG_HEADER_BYTES - 1]
    segment_sizes = page[OGG_HEADER_BYTES : OGG_HEADER_BYTES + n_segments]
    return len(page) < OGG_HEADER_BYTES + n_segments + sum(segment_sizes)


def _stated_size_bytes(head: bytes) -> int:
    """Return the size of the file that its first 28 bytes state, or 0 for a format that states none."""
    match head[:4]:
        case b"RIFF":  # WAV
            return int.from_bytes(head[4:8], "little")
        case b"FORM" | b"RIFX":  # AIFF, and big-endian WAV
            return int.from_bytes(head[4:8], "big")
        case b"riff":  # Wave64
            return int.from_bytes(head[16:24], "little")
        case b"RF64":  # WAV of over 4 GiB
            return int.from_bytes(head[20:28], "little")
    return 0
