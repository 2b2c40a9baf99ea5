"""Recognises the folders that hold discarded files: the system's trash, and those that `acd clean` moves copies to.

Their owner will empty them without looking, so a file in one must never be the keeper for which another is removed.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from functools import cache

# `acd clean` keeps its records in a folder of this name, inside the folder that it moves copies to.
CLEAN_RECORDS_NAME = ".acd-clean"
# The trash, as Linux, macOS and Windows name it.
_TRASH = re.compile(r".*[/\\](\.Trash(es|-\d+)?|share/Trash|\$RECYCLE\.BIN)", re.IGNORECASE | re.DOTALL)


def holds_discarded_files(folder: str) -> bool:
    return bool(_TRASH.fullmatch(folder)) or os.path.isdir(os.path.join(folder, CLEAN_RECORDS_NAME))


def discard_finder() -> Callable[[str], bool]:
    """Return a function that says whether a path leads into such a folder. It caches, so use it for one job only."""

    @cache
    def is_inside(folder: str) -> bool:
        parent = os.path.dirname(folder)
        return holds_discarded_files(folder) or (parent != folder and is_inside(parent))

    return lambda path: is_inside(os.path.dirname(os.path.realpath(path) if os.path.islink(path) else path))
