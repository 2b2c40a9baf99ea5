"""Every hook. A plugin is a module or object with some of these, marked `@acd_core.hookimpl`.

Later plugins are asked first, and the built-ins last.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import pluggy

if TYPE_CHECKING:
    import typer

    from acd_core.audio import Audio
    from acd_core.engine import ClipDescriptor, Descriptor, Engine, Index, Storage
    from acd_core.records import Match
    from acd_core.transform import Transform

hookspec = pluggy.HookspecMarker("acd")
hookimpl = pluggy.HookimplMarker("acd")


@hookspec
def acd_suffixes() -> set[str] | None:
    """Name file suffixes, like ".mp3", that are worth decoding when a folder is scanned."""


@hookspec(firstresult=True)
def acd_decode(path: Path) -> Audio | None:
    """Open `path` for reading a block at a time.

    Return None to leave an unfamiliar format to the next plugin. Raise DecodeError when a
    familiar one is damaged, so that the user sees the real cause.
    """


@hookspec(firstresult=True)
def acd_engine(name: str, storage: Storage, plugins: pluggy.PluginManager) -> Engine | None:
    """Open the engine called `name` on a library's storage, or return None if it is not yours."""


@hookspec(firstresult=True)
def acd_descriptor(model: bytes) -> Descriptor | ClipDescriptor | None:
    """Load a model file for a built-in engine, or return None if its format is not yours."""


@hookspec(firstresult=True)
def acd_index(name: str) -> Index | None:
    """Return the nearest-neighbour index called `name`, for the built-in engine, or None if it is not yours."""


@hookspec
def acd_transforms() -> Mapping[str, Transform] | None:
    """Name edits for datasets and training to draw from. A name that is taken replaces the earlier one."""


@hookspec
def acd_formats() -> Mapping[str, Callable[[Sequence[Match], float], str]] | None:
    """Name more values of `--format`. Each turns one query's occurrences and its length in seconds into a document."""


@hookspec
def acd_commands(app: typer.Typer) -> None:
    """Add commands to the `acd` program. Import what they need inside them, to keep start-up quick."""
