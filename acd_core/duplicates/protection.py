"""The folders that the user has asked acd never to touch."""

from __future__ import annotations

import os
from collections.abc import Iterable

from acd_core.decoding.sources import PathLike, absolute
from acd_core.errors import UsageError
from acd_core.support.files import links_under


class Protection:
    """Says whether a file lies in a protected folder, whichever names the two are known by."""

    def __init__(self, folders: Iterable[PathLike] = ()) -> None:
        """Raise UsageError if one is not a folder, since a mistyped name would protect nothing."""
        self.folders = [str(absolute(folder)) for folder in folders]
        if missing := [folder for folder in self.folders if not os.path.isdir(folder)]:
            raise UsageError(f"{missing[0]} cannot be protected, because there is no such folder")
        # A folder can have other names, through a mount or on a disk that ignores case, so it is known by its inode.
        self._identities = set(map(_identity, self.folders))
        self._answers: dict[str, bool] = {}
        for link in links_under(self.folders):
            # What a link leads to is a part of the folder too, as its owner sees it.
            self._answers[os.path.realpath(link)] = True

    def covers(self, path: str) -> bool:
        if not self.folders:
            return False
        if path not in self._answers:
            parent = os.path.dirname(path)
            self._answers[path] = _identity(path) in self._identities or (parent != path and self.covers(parent))
        return self._answers[path]


def _identity(path: str) -> object:
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return path
    # Some file systems have no inode numbers.
    return (status.st_dev, status.st_ino) if status.st_ino else path
