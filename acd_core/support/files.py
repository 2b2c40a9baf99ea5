"""Facts about files on disk, and a safe way to replace a file that other programs may be reading."""

from __future__ import annotations

import os
import stat
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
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

    def fits(self, path: str | Path) -> bool:
        """Say whether a path leads to a file that has this stamp now."""
        try:
            return Stamp.of(os.stat(path)) == self
        except OSError:
            return False


def is_within(path: str | Path, folders: Iterable[str | Path]) -> bool:
    """Say whether a path is one of the folders or lies under one. Only the names are compared."""
    return os.path.join(path, "").startswith(tuple(os.path.join(folder, "") for folder in folders))


def links_under(paths: Iterable[str]) -> Iterator[str]:
    """Yield the symbolic links that are among the paths, or at any depth under them. Links to folders are followed."""
    waiting, seen = list(paths), set()
    while waiting:
        path = waiting.pop()
        if os.path.islink(path):
            yield path
            path = os.path.realpath(path)
        if path not in seen:
            seen.add(path)
            with suppress(OSError), os.scandir(path) as entries:
                waiting += [each.path for each in entries if each.is_symlink() or each.is_dir()]


def remove_empty_folders(folders: Iterable[Path], tops: Collection[str | Path]) -> None:
    """Remove each folder that is empty, and each parent that this empties, as long as they lie under one of `tops`."""
    for folder in folders:
        for each in (folder, *folder.parents):
            # Removing the current folder would leave the user's shell nowhere.
            if not is_within(each.parent, tops) or each == Path.cwd():
                break
            with suppress(OSError):
                each.rmdir()


def freed_bytes(path: str | Path) -> int:
    """Return the space that removing a name would free. That is none for a link, or if the file has other names."""
    try:
        status = os.lstat(path)
    except OSError:
        return 0
    return status.st_size if stat.S_ISREG(status.st_mode) and status.st_nlink <= 1 else 0


def replace_file(path: Path, data: bytes, *, durable: bool = False) -> None:
    """Write `data` to `path` in one step, so that a reader never sees half of it and a crash never leaves half.

    With `durable`, the data has reached the disk before it takes the old file's place.
    """
    partial = path.with_name(f"{path.name}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as file:
            file.write(data)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        # The message should name the user's file, and not the temporary one.
        raise OSError(error.errno, error.strerror, os.fspath(path)) from error
    finally:
        partial.unlink(missing_ok=True)
