"""Without a library of its own, `dupes` follows what `acd distinct` has put in the default one."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from acd_core.cli import console
from acd_core.errors import AcdError, LibraryError
from acd_core.library import Library
from acd_core.storage.catalogue import Catalogue, locate
from acd_core.storage.verdicts import Link, Verdict, store_links


@contextmanager
def followed(temporary: Library) -> Iterator[None]:
    """Give `temporary` the default library's verdicts, and afterwards hand back what it has learnt about their files.

    A verdict from format 1 on a file outside the library has only a hash of samples. It lasts once that file has
    been seen again, and this may be the only place where it ever is.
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
    if directory is not None and (learnt := _links(temporary) - known):
        # A default library that cannot be written to now has lost nothing.
        with suppress(LibraryError):
            catalogue = Catalogue(directory)
            with closing(catalogue.database), catalogue.transaction(write=True):
                store_links(catalogue.database, learnt)


def _default_directory() -> Path | None:
    try:
        return locate(os.environ.get("ACD_DB") or None, create=False)
    except AcdError:
        return None


def _links(library: Library) -> set[Link]:
    return {link for verdict in library.verdicts() if isinstance(verdict, Verdict) for link in verdict.links}
