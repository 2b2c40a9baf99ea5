"""Tells whether a file has changed, and safely replaces a file that other programs may be reading."""

from __future__ import annotations

import os
from pathlib import Path
from typing import NamedTuple


class Stamp(NamedTuple):
    """A file's size and times. As long as they stay the same, its bytes are taken to be the same too.

    A clip in memory has a size but no times.
    """

    size_bytes: int
    modified_ns: int | None = None
    # The time of the last change of any kind. Unlike the modification time, no program can set it back.
    changed_ns: int | None = None

    @classmethod
    def of(cls, status: os.stat_result) -> Stamp:
        return cls(status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def replace_file(path: Path, data: bytes) -> None:
    """Write `data` to `path` in one step, so that a reader never sees half of it and a crash never leaves half."""
    partial = path.with_name(f"{path.name}.{os.getpid()}.partial")
    try:
        partial.write_bytes(data)
        partial.replace(path)
    except OSError as error:
        # The message should name the user's file, and not the temporary one.
        raise OSError(error.errno, error.strerror, os.fspath(path)) from error
    finally:
        partial.unlink(missing_ok=True)
