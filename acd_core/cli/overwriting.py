"""Keeps a search that missed its input from replacing a good report."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from acd_core.cli import console
from acd_core.decoding.sources import absolute
from acd_core.support.text import printable


def may_write_page(page: Path, paths: Sequence[Path], tally: console.ShownTally) -> bool:
    """Say whether the search of `paths`, which `tally` has counted, is worth a page. If not, tell the user why.

    One file that cannot be decoded is no reason to withhold the page, since most large collections have such a file.
    """
    missed = [path for path in paths if str(absolute(path)) in tally.failures and not os.path.isfile(path)]
    if not tally.found_audio:
        cause = "no audio was read"
    elif missed and page.exists():
        cause = f"{missed[0]} could not be searched"
    else:
        return True
    outcome = "left as it was" if page.exists() else "not written"
    console.complain(printable(f"{page} is {outcome}, because {cause}"))
    return False
