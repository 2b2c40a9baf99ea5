"""What `dupes` and `clean` take from the default library when they are given no --db, such as its verdicts."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from acd_core.cli import console
from acd_core.errors import AcdError, LibraryError
from acd_core.library import Library
from acd_core.storage.catalogue import Catalogue, locate
from acd_core.storage.verdicts import Link, Verdict, store_links


@contextmanager
def verdicts_followed(temporary: Library) -> Iterator[None]:
    """Copy the default library's verdicts into `temporary`, and afterwards copy back the links that it has added.

    A verdict that was stored in format 1, on a file outside the library, knows the file only by a hash of its samples.
    Reading the file again adds the links that make the verdict last, and `dupes` may be the only command that reads it.
    """
    directory = _default_directory()
    if directory is not None:
        try:
            with Library(directory, create=False) as default:
                temporary.add_verdicts(default.verdicts())
        except LibraryError as error:
            console.complain(f"pairs that were marked distinct may be listed: {error}")
    known = _links(temporary)
    yield
    if directory is not None and (added := _links(temporary) - known):
        # If the default library cannot be written to, it keeps its verdicts, and a later run adds the links.
        with suppress(LibraryError):
            catalogue = Catalogue(directory)
            with closing(catalogue.database), catalogue.transaction(write=True):
                store_links(catalogue.database, added)


def holding(paths: Sequence[str]) -> Path | None:
    """Return the default library, if it holds files at each of the paths. Other paths are not added to it unasked."""
    with suppress(LibraryError):
        if directory := _default_directory():
            catalogue = Catalogue(directory)
            with closing(catalogue.database), catalogue.transaction():
                if not catalogue.is_blank and all(map(catalogue.holds_any_under, paths)):
                    return directory
    return None


def _default_directory() -> Path | None:
    try:
        return locate(os.environ.get("ACD_DB") or None, create=False)
    except AcdError:
        return None


def _links(library: Library) -> set[Link]:
    return {link for verdict in library.verdicts() if isinstance(verdict, Verdict) for link in verdict.links}
