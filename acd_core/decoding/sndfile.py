"""The fallback decoder, libsndfile. It reads old formats, and the healthy Ogg Vorbis files that FFmpeg refuses."""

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

# libsndfile gives a length of about 2**63 frames when it does not know the length.
_UNKNOWN_FRAMES = 1 << 62
_LOSSLESS_SUBTYPES = ("PCM", "FLOAT", "DOUBLE", "ALAC", "DPCM", "DWVW")


def decode(path: Path) -> Audio | None:
    """Open `path`, or return None if libsndfile cannot."""
    with path.open("rb") as file:
        # MP3 is left to FFmpeg, which reads it better. libsndfile would also print its complaints to stderr.
        head = os.pread(file.fileno(), 3, 0)
        if head.startswith((b"ID3", b"\xff")):
            return None
        try:
            # If it knew the file's name, libsndfile would read any file with certain suffixes as raw samples.
            sound = soundfile.SoundFile(os.dup(file.fileno()))
        except soundfile.LibsndfileError:
            return None
    stated_s = sound.frames / sound.samplerate if sound.frames < _UNKNOWN_FRAMES else 0
    check_limits(sound.samplerate, sound.channels, stated_s)
    reader = _Reader(sound, path)
    # libsndfile knows only ten tags, so the rest are read from the file itself.
    tags = sound.copy_metadata()
    return Audio(
        reader.blocks(),
        codec=sound.subtype.lower(),
        lossless=sound.subtype.startswith(_LOSSLESS_SUBTYPES),
        damaged=reader.damaged,
        extras=lambda: Extras.of([*tags.items(), *hidden_tags(path)]),
    )


class _Reader:
    def __init__(self, sound: soundfile.SoundFile, path: Path) -> None:
        self._sound = sound
        self._is_damaged = lacks_its_end(path)

    def damaged(self) -> bool:
        return self._is_damaged

    def blocks(self) -> Iterator[Block]:
        has_audio = False
        with self._sound as sound:
            try:
                # `sound.blocks()` is not used, because it invents audio up to the length in the header.
                while len(samples := sound.read(BLOCK_SAMPLES, dtype="float32", always_2d=True)):
                    has_audio = True
                    yield Block(to_floats(samples.T), sound.samplerate)
            except soundfile.LibsndfileError as error:
                if not has_audio:
                    raise DecodeError("it is damaged") from error
                self._is_damaged = True
