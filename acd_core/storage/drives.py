"""Tells a file that was deleted from one whose drive is not mounted at the moment."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import cache
from typing import NamedTuple


class Drive(NamedTuple):
    """A mount point, and the file system that was mounted there. A clip from memory has neither."""

    folder: str = ""
    # The file system's ID, in hexadecimal.
    identity: str = ""

    @classmethod
    def at(cls, folder: str) -> Drive:
        """Describe the file system that is mounted at `folder` now."""
        # The root gets no identity: it is always mounted, and in a container its ID changes from run to run.
        return cls(folder, "" if folder == os.sep else f"{os.statvfs(folder).f_fsid:x}")

    def is_deleted(self, name: str) -> bool:
        """Say whether a file is certainly gone from this drive. One in a folder that cannot be entered is not."""
        try:
            os.stat(name)
        except (FileNotFoundError, NotADirectoryError):
            return bool(self.folder) and not self.is_unmounted_file(name)
        except (OSError, ValueError):
            pass
        return False

    def is_unmounted_file(self, name: str) -> bool:
        """Say whether a file is absent only because this drive is not mounted."""
        if not self.folder or os.path.exists(name):
            return False
        if not os.path.ismount(self.folder):
            return True
        # Some file systems get a new identity each time that they are mounted. So a drive that still has the file's
        # folder is taken to be the same drive, whatever its identity.
        parent = os.path.dirname(os.path.realpath(name))
        has_its_folder = parent != self.folder and os.path.isdir(parent)
        return not has_its_folder and Drive.at(self.folder) != self


def drive_finder() -> Callable[[str], Drive]:
    """Return a function that gives a file's drive. The function caches mount points, so use it for one job only."""

    @cache
    def drive_of_folder(folder: str) -> Drive:
        if os.path.ismount(folder) or folder == os.sep:
            return Drive.at(folder)
        return drive_of_folder(os.path.dirname(folder))

    def drive_of_file(name: str) -> Drive:
        target = os.path.realpath(name) if os.path.islink(name) else name
        return drive_of_folder(os.path.dirname(target))

    return drive_of_file
