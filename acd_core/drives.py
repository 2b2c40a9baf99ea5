"""Tells a file that was deleted from one whose drive is not there at the moment."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import cache


def drive_finder() -> Callable[[str], str]:
    """Return a function from a file to the mount point that it lies under. It remembers, so use it for one job."""

    @cache
    def mount_point(folder: str) -> str:
        return folder if os.path.ismount(folder) or folder == os.sep else mount_point(os.path.dirname(folder))

    return lambda name: mount_point(os.path.dirname(os.path.realpath(name) if os.path.islink(name) else name))


def is_unplugged(drive: str) -> bool:
    return bool(drive) and not os.path.ismount(drive)


def is_gone(name: str, drive: str) -> bool:
    """A clip from memory has no drive. Any doubt, such as a folder that may not be entered, means no."""
    try:
        os.stat(name)
    except (FileNotFoundError, NotADirectoryError):
        return bool(drive) and not is_unplugged(drive)
    except (OSError, ValueError):
        pass
    return False
