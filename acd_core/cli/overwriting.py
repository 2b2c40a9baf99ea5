"""Keeps a search that missed its input from replacing a good report."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from acd_core.cli import console
from acd_core.decoding.sources import absolute, gather
from acd_core.plugins import installed_plugins
from acd_core.support.text import printable
from acd_core.tally import Tally


def may_write_page(page: Path, paths: Sequence[Path], tally: Tally) -> bool:
    """Say whether the search of `paths` that `tally` has counted is worth a page, and tell the user if it is not.

    One file that cannot be decoded is no reason to withhold it, since most large collections have one.
    """
    # A tally counts unchanged audio together with what is not audio, so the folders are listed once more.
    if all(source.name in tally.failures for source in gather(paths, installed_plugins(), _Silent())):
        cause = "no audio was read"
    elif page.exists() and (missed := [path for path in paths if _was_missed(path, tally)]):
        cause = f"{missed[0]} could not be searched"
    else:
        return True
    console.complain(printable(f"{page} is {'left as it was' if page.exists() else 'not written'}, because {cause}"))
    return False


def _was_missed(path: Path, tally: Tally) -> bool:
    return str(absolute(path)) in tally.failures and not os.path.isfile(path)


class _Silent(Tally):
    def warn(self, message: str) -> None:
        """The search has said it already."""
