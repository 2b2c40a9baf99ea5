"""Tells a file that was deleted from one whose drive is not there at the moment."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import cache
from typing import NamedTuple


class Drive(NamedTuple):
    """A mount point, and the file system that was mounted there. A clip from memory has neither."""

    folder: str = ""
    identity: str = ""

    @classmethod
    def at(cls, folder: str) -> Drive:
        # The root is always there, though in a container its identity changes from run to run.
        return cls(folder, "" if folder == os.sep else f"{os.statvfs(folder).f_fsid:x}")

    def has_lost(self, name: str) -> bool:
        """Any doubt, such as a folder that may not be entered, means no."""
        try:
            os.stat(name)
        except (FileNotFoundError, NotADirectoryError):
            return bool(self.folder) and not self.is_hiding(name)
        except (OSError, ValueError):
            pass
        return False

    def is_hiding(self, name: str) -> bool:
        """Say whether a file is absent because the drive is."""
        if not self.folder or os.path.exists(name):
            return False
        if not os.path.ismount(self.folder):
            return True
        # Some file systems get a new identity each time that they are mounted.
        has_its_folder = (parent := os.path.dirname(os.path.realpath(name))) != self.folder and os.path.isdir(parent)
        return not has_its_folder and Drive.at(self.folder) != self


def drive_finder() -> Callable[[str], Drive]:
    """Return a function from a file to its drive. It remembers, so use it for one job."""

    @cache
    def under(folder: str) -> Drive:
        return Drive.at(folder) if os.path.ismount(folder) or folder == os.sep else under(os.path.dirname(folder))

    return lambda name: under(os.path.dirname(os.path.realpath(name) if os.path.islink(name) else name))
