"""Tells whether a file has changed, and replaces one that others may be reading."""

from __future__ import annotations

import os
from pathlib import Path
from typing import NamedTuple


class Stamp(NamedTuple):
    """While this stays the same, so do a file's bytes. A clip in memory has no times."""

    size_bytes: int
    modified_ns: int | None = None
    # Unlike the modification time, no copying tool can set this back.
    changed_ns: int | None = None

    @classmethod
    def of(cls, status: os.stat_result) -> Stamp:
        return cls(status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def replace_file(path: Path, data: bytes) -> None:
    """Change `path` in one step, so that neither a reader nor a crash sees half of it."""
    partial = path.with_name(f"{path.name}.{os.getpid()}.partial")
    try:
        partial.write_bytes(data)
        partial.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from error
    finally:
        partial.unlink(missing_ok=True)
