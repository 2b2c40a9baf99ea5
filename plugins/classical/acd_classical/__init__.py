"""What the MASK, Philips and music-phone engines share. It registers nothing itself."""

from __future__ import annotations

from importlib.util import find_spec

from acd_core.errors import lacking


def require(engine: str, *modules: str) -> None:
    if missing := [name for name in modules if not find_spec(name)]:
        raise lacking("classical", f"the {engine} engine", missing[0])
