"""Reads what files hold beside their audio, and remembers it in the library's folder, so each is opened only once.

The cache is not part of the library's format. If it is missing, damaged or from other code, the files are read again.
"""

from __future__ import annotations

import os
from contextlib import suppress
from dataclasses import replace

import msgspec

from acd_core.errors import DecodeError
from acd_core.extras import Extras
from acd_core.extras.tag_names import Tag
from acd_core.storage.entry import Entry
from acd_core.storage.reader import Reader
from acd_core.support.files import Stamp, replace_file

_FILE_NAME = "extras.cache"
# A cue sheet's first title comes well within this. It is set by hand.
_MAX_CUE_CHARACTERS = 20_000


class _Stored(msgspec.Struct):
    code_version: str
    # Each path, as bytes, with the stamp that its file had when it was read.
    files: dict[bytes, tuple[Stamp, Extras]]


class ExtrasCache:
    """The extras of one run's files. Call `save` at the end of the run."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._path = reader.directory / _FILE_NAME
        self._stored = _Stored(reader.code_version, {})
        self._has_new = False
        self._of_this_run: dict[str, Extras | None] = {}
        with suppress(OSError, msgspec.DecodeError, UnicodeError):
            stored = msgspec.msgpack.decode(self._path.read_bytes(), type=_Stored)
            if stored.code_version == reader.code_version:
                self._stored = stored

    def of(self, entry: Entry) -> Extras | None:
        """Return a file's extras, or None if the file has changed or cannot be read."""
        if entry.path not in self._of_this_run:
            self._of_this_run[entry.path] = Extras() if entry.is_clip else self._read(entry)
        return self._of_this_run[entry.path]

    def save(self) -> None:
        """Write the cache, for only those files that the library still holds. A read-only library keeps none."""
        if self._has_new:
            with self._reader.catalogue.transaction():
                held = {os.fsencode(entry.path) for entry in self._reader.catalogue.entries()}
            files = {path: each for path, each in self._stored.files.items() if path in held}
            with suppress(OSError, UnicodeError):
                replace_file(self._path, msgspec.msgpack.encode(_Stored(self._stored.code_version, files)))

    def _read(self, entry: Entry) -> Extras | None:
        if entry.has_changed():
            return None
        path = os.fsencode(entry.path)
        stamp, extras = self._stored.files.get(path, (None, None))
        if stamp != entry.stamp:
            try:
                file = entry.unchanged_file()
                extras = _without_texts(file.audio(self._reader.plugins).extras()) if file else None
            except (DecodeError, OSError):
                return None
            if extras:
                self._stored.files[path] = entry.stamp, extras
                self._has_new = True
        return replace(extras, cue_file=text) if extras and (text := _cue_beside(entry.path)) else extras


def _cue_beside(path: str) -> str:
    for cue_path in filter(os.path.isfile, (f"{os.path.splitext(path)[0]}.cue", f"{path}.cue")):
        # Only its keywords are looked at. Those are ASCII, which this reads in any encoding once the zeros are gone.
        with suppress(OSError), open(cue_path, encoding="latin-1") as file:
            return file.read(_MAX_CUE_CHARACTERS).replace("\0", "")
    return ""


def _without_texts(extras: Extras) -> Extras:
    """Drop the tags' values, which can be as long as lyrics are. The rules for removing need only a track's number."""
    return replace(extras, tags=tuple(tag if tag.name == "track" else Tag(tag.name) for tag in extras.tags))
