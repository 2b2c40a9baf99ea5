"""What the rules for removing must know of a file beyond its entry: its extras, and whether it is all silence.

Finding those out takes milliseconds, which add up over thousands of copies, so they are cached in the library's folder.
The cache is not part of the library's format. If it is missing, damaged or from other code, the files are read again.
"""

from __future__ import annotations

import os
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

import msgspec

from acd_core.decoding.sources import File
from acd_core.errors import DecodeError
from acd_core.extras import Extras
from acd_core.extras.tag_names import Tag
from acd_core.storage.entry import Entry
from acd_core.storage.reader import Reader
from acd_core.support.files import Stamp, replace_file

_FILE_NAME = "facts.cache"
# Hashing a file of this size takes about a tenth of the time that opening it with a decoder does.
_MAX_HASHED_BYTES = 1 << 20
# A cue sheet's first title comes well within this. It is set by hand.
_MAX_CUE_CHARACTERS = 20_000


class _Stored(msgspec.Struct):
    code_version: str
    # Each path, as bytes, with the stamp that its file had when it was read.
    files: dict[bytes, tuple[Stamp, Extras]]
    # By the hash of a recording's samples, whether any of it can be heard.
    is_audible: dict[bytes, bool]


class FileFacts:
    """The facts about one run's files. Call `save` at the end of the run."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._path = reader.directory / _FILE_NAME
        self._stored = _Stored(reader.code_version, {}, {})
        self._has_new = False
        self._opened: dict[bytes | str, Extras] = {}
        self._cue_sheets_in = cache(_cue_sheets_in)
        self._of_this_run: dict[str, Extras | None] = {}
        with suppress(OSError, msgspec.DecodeError, UnicodeError):
            stored = msgspec.msgpack.decode(self._path.read_bytes(), type=_Stored)
            if stored.code_version == reader.code_version:
                self._stored = stored

    def extras(self, entry: Entry) -> Extras | None:
        """Return a file's extras, or None if the file has changed or cannot be read."""
        if entry.path not in self._of_this_run:
            self._of_this_run[entry.path] = Extras() if entry.is_clip else self._read(entry)
        return self._of_this_run[entry.path]

    def is_audible(self, entry: Entry) -> bool:
        if entry.samples_hash not in self._stored.is_audible:
            if not (profile := self._reader.catalogue.profile(entry.recording)):
                return False
            self._stored.is_audible[entry.samples_hash] = len(profile.audible_times_s) > 0
            self._has_new = True
        return self._stored.is_audible[entry.samples_hash]

    def save(self) -> None:
        """Write the cache, for only those files that the library still holds. A read-only library keeps none."""
        if self._has_new:
            with self._reader.catalogue.transaction():
                entries = self._reader.catalogue.entries()
            held = {key for entry in entries for key in (os.fsencode(entry.path), entry.samples_hash)}
            files = {path: each for path, each in self._stored.files.items() if path in held}
            is_audible = {key: each for key, each in self._stored.is_audible.items() if key in held}
            with suppress(OSError, UnicodeError):
                replace_file(self._path, msgspec.msgpack.encode(_Stored(self._stored.code_version, files, is_audible)))

    def _read(self, entry: Entry) -> Extras | None:
        if entry.has_changed():
            return None
        path = os.fsencode(entry.path)
        stamp, extras = self._stored.files.get(path, (None, None))
        if stamp != entry.stamp:
            try:
                extras = self._open(File(Path(entry.path), entry.stamp))
            except (DecodeError, OSError):
                return None
            self._stored.files[path] = entry.stamp, extras
            self._has_new = True
        return replace(extras, cue_file=text) if extras and (text := self._cue_beside(entry.path)) else extras

    def _open(self, file: File) -> Extras:
        """Ask a decoder, unless the file is small and another with its bytes has been opened."""
        key = file.content_hash() if file.stamp.size_bytes < _MAX_HASHED_BYTES else file.name
        if key not in self._opened:
            self._opened[key] = _without_texts(file.audio(self._reader.plugins).extras())
        return self._opened[key]

    def _cue_beside(self, path: str) -> str:
        folder, name = os.path.split(path)
        cue_sheets = self._cue_sheets_in(folder)
        if cue_sheets and (own := cue_sheets.get(os.path.splitext(name)[0]) or cue_sheets.get(name)):
            # Only its keywords are looked at. They are ASCII, which this reads in any encoding once the zeros are gone.
            with suppress(OSError), open(os.path.join(folder, own), encoding="latin-1") as file:
                return file.read(_MAX_CUE_CHARACTERS).replace("\0", "")
        return ""


def _cue_sheets_in(folder: str) -> dict[str, str]:
    """Map the stem of each cue sheet in a folder to its name."""
    with suppress(OSError), os.scandir(folder) as files:
        return {
            os.path.splitext(each.name)[0]: each.name
            for each in files
            if each.name.lower().endswith(".cue") and each.is_file()
        }
    return {}


def _without_texts(extras: Extras) -> Extras:
    """Drop the tags' values, which can be as long as lyrics are. The rules for removing need only a track's number."""
    return replace(extras, tags=tuple(tag if tag.name == "track" else Tag(tag.name) for tag in extras.tags))
