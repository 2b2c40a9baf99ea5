"""Moves one file, within a drive or between two, so that a whole copy of it exists at every moment."""

from __future__ import annotations

import errno
import os
import shutil
from contextlib import suppress
from pathlib import Path

from acd_core.decoding.sources import File
from acd_core.duplicates.removal import RemovalError

# A file has this name while it is being copied. There is one name for each folder, so the next try replaces what a
# killed one has left, and no search for audio looks at it.
PARTIAL_NAME = ".acd-partial"


def move_file(source: Path, destination: Path) -> None:
    """Move a file, with its times and permissions. Raise FileExistsError rather than replace anything."""
    destination.parent.mkdir(parents=True, exist_ok=True)
    try:
        _rename(source, destination)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        _move_between_drives(File.at(source), destination)


def _rename(source: Path, destination: Path) -> None:
    if os.path.lexists(destination):
        raise FileExistsError(errno.EEXIST, "another file has its name", os.fspath(destination))
    source.rename(destination)


def _move_between_drives(source: File, destination: Path) -> None:
    partial = destination.with_name(PARTIAL_NAME)
    try:
        partial.unlink(missing_ok=True)
        shutil.copyfile(source.path, partial)
        _flush(partial)
        # Not every disk keeps owners and permissions, and the audio matters more than they do.
        with suppress(OSError):
            status = source.path.stat()
            shutil.chown(partial, status.st_uid, status.st_gid)
        with suppress(OSError):
            shutil.copystat(source.path, partial)
        if source.has_changed():
            raise RemovalError("it changed while it was being copied")
        _rename(partial, destination)
    finally:
        partial.unlink(missing_ok=True)
    # If the power failed with the new name not yet on its disk and the old one gone, the file would be lost.
    # Some network drives cannot flush a folder.
    with suppress(OSError):
        _flush(destination.parent)
    try:
        source.path.unlink()
    except PermissionError:
        destination.unlink()
        raise


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
