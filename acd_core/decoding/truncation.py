"""Tells a file that was cut short, as by a broken download, from one that is whole."""

from __future__ import annotations

from pathlib import Path

import av
from av.audio.stream import AudioStream
from av.container import InputContainer

# More than codecs trim, and than writers miscount.
SLACK_S, _SLACK_BYTES = 0.25, 1024
# The others' lengths are guessed from the file's size.
_STATING_FORMATS = ("flac", "au", "tta", "wv", "ape", "mov", "dsf", "tak")
# A writer on a pipe puts at least this where the size belongs.
_UNKNOWN_BYTES = 0x7F00_0000
_OGG_PAGE_BYTES = 65_307


def promised_s(container: InputContainer, stream: AudioStream) -> float:
    """Return how long the header says that the audio is, or 0 if it does not say."""
    name = container.format.name.partition(",")[0]
    if name == "matroska" and len(container.streams) == 1:
        return ((container.duration or 0) - (container.start_time or 0)) / av.time_base
    # Only an MP3 with an encoder's header starts late.
    if name in _STATING_FORMATS or (name == "mp3" and stream.start_time):
        return float((stream.duration or 0) * (stream.time_base or 0))
    return 0.0


def lacks_its_end(path: Path) -> bool:
    """Judge by their bytes the containers whose length a decoder would take from what is there."""
    size_bytes = path.stat().st_size
    with path.open("rb") as file:
        head = file.read(28)
        if head[:4] == b"OggS":
            file.seek(max(0, size_bytes - 2 * _OGG_PAGE_BYTES))
            page = b"OggS\0" + file.read().rpartition(b"OggS\0")[2]
            # Some encoders never mark their last page, so only a page that is not whole counts.
            return len(page) < 27 or len(page) < 27 + page[26] + sum(page[27 : 27 + page[26]])
    sizes = {b"RIFF": head[4:8], b"riff": head[16:24], b"RF64": head[20:]} | dict.fromkeys(
        (b"FORM", b"RIFX"), head[7:3:-1]
    )
    stated_bytes = int.from_bytes(sizes.get(head[:4], b""), "little")
    return size_bytes + _SLACK_BYTES < stated_bytes < _UNKNOWN_BYTES
