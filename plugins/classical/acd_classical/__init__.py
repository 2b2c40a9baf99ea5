"""The code that the MASK, Philips and music-phone engines share. This package registers no engine itself.

All three start from band energies (bands.py), and search a query in overlapping windows (matcher.py). Each engine
proposes lines through its references in its own way, and the shared code fits and measures those lines (lines.py).
MASK and Philips also share their storage and look-up (hashed.py, inverted.py).
"""

from __future__ import annotations

from importlib.util import find_spec

from acd_core.errors import lacking


def require(engine: str, *modules: str) -> None:
    """Raise an error that names the extra to install, if one of the modules that `engine` needs is missing."""
    if missing := [name for name in modules if not find_spec(name)]:
        raise lacking("classical", f"the {engine} engine", missing[0])
