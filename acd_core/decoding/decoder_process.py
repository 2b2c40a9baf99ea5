"""The plugin that runs the other installed decoders in a separate process, so that a crash or a hang costs one file.

`decoder_client` is the caller's side, `decoder_server` runs in the separate process, and `decoder_channel` carries the
messages between them. This module is loaded at every start, so it imports them only when they are needed.
"""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from acd_core.hookspecs import hookimpl

if TYPE_CHECKING:
    from acd_core.audio import Audio

_may_fork = False


@hookimpl
def acd_decode(path: Path, track: str) -> Audio:
    from acd_core.decoding.decoder_client import decode

    return decode(path, track)


def prepare() -> None:
    """Start a decoder process unless one is running, so that it loads its libraries while the caller loads its own."""
    from acd_core.decoding.decoder_client import start_in_advance

    start_in_advance(may_fork=_may_fork)


def allow_fork() -> None:
    """Let `prepare` fork, which saves most of a new process's imports.

    Only acd's own processes call this. A copy of a program that merely uses acd would keep all that program's memory.
    """
    global _may_fork
    _may_fork = True
