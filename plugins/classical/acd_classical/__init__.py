"""What the MASK, Philips and music-phone engines share. It registers nothing itself."""

from __future__ import annotations

from importlib.util import find_spec

import acd_core


def require(engine: str, *modules: str) -> None:
    if missing := [name for name in modules if not find_spec(name)]:
        raise acd_core.UsageError(
            f"the {engine} engine needs {missing[0]}: run `pip install '.[classical]'` in acd's folder"
        )
