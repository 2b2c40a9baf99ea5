"""Recognises the files that belong to an album's audio: covers, cue sheets and lyrics."""

from __future__ import annotations

import filecmp
import os
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from acd_core.decoding.sources import File

_PICTURE_SUFFIXES = frozenset({".jpg", ".jpeg", ".png", ".gif", ".bmp", ".webp", ".tif", ".tiff", ".avif"})
# A cover's name has only the words that rippers, players and people give to one, and numbers. A picture with any other
# word in its name, such as "back garden", may be somebody's photo.
_COVER_WORD = r"(cover|folder|front|back|album|art|artwork|booklet|inlay|cd|disc|small|large)"
_COVER_NAME = re.compile(rf"[\W\d_]*({_COVER_WORD}[\W\d_]*)+|albumart_\{{.*")
# A longer file is no cue sheet. It is set by hand, at many times the size of one for 99 tracks.
_MAX_CUE_BYTES = 1 << 20


def companions_in(folder: Path, audio: Collection[Path], keepers: Collection[Path]) -> Iterator[tuple[File, str]]:
    """Yield each file in `folder` that belongs to `audio`, with a phrase that says what it is.

    The phrase also says if no file like it lies beside the audio's `keepers`.
    """
    own = {path.name for path in audio}
    others = [path for path in _files_in(folder) if path.name not in own]
    stems = {path.stem.casefold() for path in audio} | {folder.name.casefold()}
    kept = None
    for path in others:
        with suppress(OSError):
            if kind := _kind_of(path, stems, others):
                kept = kept or [each for parent in {keeper.parent for keeper in keepers} for each in _files_in(parent)]
                is_kept = any(each.name == path.name or filecmp.cmp(each, path, shallow=False) for each in kept)
                yield (
                    File.at(path),
                    f"{kind}, whose audio all goes{'' if is_kept else '; the keepers have no such file'}",
                )


def _files_in(folder: Path) -> list[Path]:
    try:
        with os.scandir(folder) as entries:
            return sorted(folder / each.name for each in entries if each.is_file(follow_symlinks=False))
    except OSError:
        return []


def _kind_of(path: Path, stems: Collection[str], neighbours: Sequence[Path]) -> str:
    """Name a companion, or return "" for any other file. `stems` holds the names of the audio and of its folder."""
    stem, suffix = path.stem.casefold(), path.suffix.lower()
    if suffix == ".cue" and path.stat().st_size < _MAX_CUE_BYTES:
        # A cue sheet may be for a file that is not audio, such as the image of a data disc.
        lines = b"\n".join(re.findall(rb"(?im)^\W*FILE\b.*", path.read_bytes()))
        return "" if any(os.fsencode(each.name) in lines for each in neighbours) else "a cue sheet"
    if suffix == ".lrc" or (suffix == ".txt" and (stem == "lyrics" or stem in stems)):
        return "a lyrics file"
    if suffix in _PICTURE_SUFFIXES and (stem in stems or _COVER_NAME.fullmatch(stem)):
        return "a cover"
    return ""
