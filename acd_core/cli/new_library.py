"""Checks a command line before a library is made for it, so that a typing mistake leaves no empty library behind.

Deleting the library after the mistake would be simpler, but another process may have begun to fill it by then.
"""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from acd_core.cli import console
from acd_core.decoding.sources import absolute
from acd_core.errors import LibraryError
from acd_core.library import Library
from acd_core.storage.catalogue import locate


def library_exists(db: Path | None) -> bool:
    try:
        locate(db, create=False)
    except LibraryError:
        return False
    return True


def given_or_temporary(
    db: Path | None, paths: Sequence[Path], *, engine: str | None = None, model: Path | None = None, **options: Any
) -> AbstractContextManager[Library]:
    """Open the library in `db`, which is made if need be, or else a temporary one. `options` go to the library."""
    if db is None:
        return Library.temporary(engine=engine, model=model, **options)
    check_before_creating(db, paths, engine=engine, model=model)
    return Library(db, engine=engine, model=model, **options)


def check_before_creating(
    db: Path | None, paths: Sequence[Path], *, engine: str | None, model: Path | None, index_name: str | None = None
) -> None:
    """If `db` holds no library yet, stop unless the engine, model and index can be used and one of `paths` exists."""
    if library_exists(db):
        return
    if (engine, model, index_name) != (None, None, None):
        # Only the engine knows which models and indexes it takes, so they are tried on a temporary library.
        with Library.temporary(engine=engine, model=model) as trial:
            if index_name is not None:
                trial.use_index(index_name)
    if not any(map(os.path.exists, paths)):
        # This names each path with its cause, as the command would have done, and exits with status 1.
        with console.counted() as tally:
            for path in paths:
                try:
                    path.stat()
                except OSError as error:
                    tally.fail(str(absolute(path)), error)
