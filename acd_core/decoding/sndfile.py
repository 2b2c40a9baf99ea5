"""The second decoder, libsndfile: for the healthy Ogg Vorbis files that FFmpeg calls invalid, and for old formats."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path

import soundfile

from acd_core.audio import BLOCK_SAMPLES, Audio, Block, check_limits, to_floats
from acd_core.decoding.hidden_tags import hidden_tags
from acd_core.decoding.truncation import lacks_its_end
from acd_core.errors import DecodeError
from acd_core.extras import Extras

_UNKNOWN_FRAMES = 1 << 62
_LOSSLESS = ("PCM", "FLOAT", "DOUBLE", "ALAC", "DPCM", "DWVW")


def decode(path: Path) -> Audio | None:
    """Return None for a file that it cannot open."""
    with path.open("rb") as file:
        # FFmpeg knows MP3 better, and this decoder would print its complaints.
        if (head := os.pread(file.fileno(), 3, 0)) == b"ID3" or head[:1] == b"\xff":
            return None
        try:
            # Given a name, it would take any file with certain suffixes for bare samples.
            sound = soundfile.SoundFile(os.dup(file.fileno()))
        except soundfile.LibsndfileError:
            return None
    check_limits(
        sound.samplerate, sound.channels, sound.frames / sound.samplerate if sound.frames < _UNKNOWN_FRAMES else 0
    )
    reading = _Reading(sound, path)
    # libsndfile knows only ten tags, so the rest are read from the file itself.
    tags = sound.copy_metadata()
    return Audio(
        reading.blocks(),
        sound.subtype.lower(),
        sound.subtype.startswith(_LOSSLESS),
        damaged=reading.damaged,
        extras=lambda: Extras.of([*tags.items(), *hidden_tags(path)]),
    )


class _Reading:
    def __init__(self, sound: soundfile.SoundFile, path: Path) -> None:
        self._sound, self._is_damaged = sound, lacks_its_end(path)

    def damaged(self) -> bool:
        return self._is_damaged

    def blocks(self) -> Iterator[Block]:
        n_blocks = 0
        with self._sound as sound:
            try:
                # Not `sound.blocks()`, which invents audio up to the length in the header.
                while len(samples := sound.read(BLOCK_SAMPLES, dtype="float32", always_2d=True)):
                    n_blocks += 1
                    yield Block(to_floats(samples.T), sound.samplerate)
            except soundfile.LibsndfileError as error:
                if not n_blocks:
                    raise DecodeError("it is damaged") from error
                self._is_damaged = True
