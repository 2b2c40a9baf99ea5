"""Recognises the files that belong to an album's audio: covers, cue sheets and lyrics."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from acd_core.decoding.sources import File

_PICTURE_SUFFIXES = frozenset({".jpg", ".jpeg", ".png", ".gif", ".bmp", ".webp", ".tif", ".tiff", ".avif"})
# The words by which rippers, players and people name an album's pictures. Any other picture may be somebody's photo.
_COVER_NAME = re.compile(
    r"(?<![a-z])(cover|folder|front|back|album ?art\w*|artwork|booklet|inlay)(?![a-z])|^(album|cd|disc)\W*\d*$"
)


def companions_in(folder: Path, audio: Collection[Path], kept_folders: Collection[Path]) -> Iterator[tuple[File, str]]:
    """Yield each companion of `audio` in its folder, with a phrase that says what it is.

    The phrase also says if none of the `kept_folders`, which hold the audio's keepers, has a file of that kind.
    """
    stems = {path.stem.casefold() for path in audio} | {folder.name.casefold()}
    kinds = {path: kind for path in _files_in(folder) if (kind := _kind_of(path, stems))}
    if not kinds:
        return
    kept_kinds = {_kind_of(path, stems) for kept in kept_folders for path in _files_in(kept)}
    for path, kind in kinds.items():
        warning = "" if kind in kept_kinds else ", and the folder that is kept has none"
        with suppress(OSError):
            yield File.at(path), f"{kind}, whose audio all goes{warning}"


def _files_in(folder: Path) -> list[Path]:
    try:
        return sorted(path for path in folder.iterdir() if path.is_file(follow_symlinks=False))
    except OSError:
        return []


def _kind_of(path: Path, stems: Collection[str]) -> str:
    """Name a companion, or return "" for any other file. `stems` holds the names of the audio and of its folder."""
    stem, suffix = path.stem.casefold(), path.suffix.lower()
    if suffix == ".cue":
        return "a cue sheet"
    if suffix == ".lrc" or (suffix == ".txt" and (stem == "lyrics" or stem in stems)):
        return "a lyrics file"
    if suffix in _PICTURE_SUFFIXES and (stem in stems or _COVER_NAME.search(stem)):
        return "a cover"
    return ""
