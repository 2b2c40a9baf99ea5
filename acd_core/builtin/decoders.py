"""Registers the built-in decoders, FFmpeg and libsndfile, and the file suffixes that they read."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from acd_core.decoding.suffixes import SUFFIXES
from acd_core.hookspecs import hookimpl

if TYPE_CHECKING:
    from acd_core.audio import Audio


@hookimpl(trylast=True)
def acd_suffixes() -> set[str]:
    return set(SUFFIXES)


@hookimpl(trylast=True)
def acd_decode(path: Path, track: str) -> Audio:
    from acd_core.decoding.ffmpeg import decode

    return decode(path, track)
