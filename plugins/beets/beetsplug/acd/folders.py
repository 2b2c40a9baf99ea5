"""Where the plugin keeps its own files. Every beets command loads this module, so it imports nothing of acd."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from beets.library import Library


def index_folder(lib: Library) -> Path:
    """Return the folder of the acd library that holds the analysis. It lies beside beets' database."""
    database = Path(os.fsdecode(lib.path))
    return database.with_name(f"{database.name}.acd")


def journal_folder(lib: Library) -> Path:
    """Return the folder in which removals are noted while they are under way."""
    return index_folder(lib) / "removals"
