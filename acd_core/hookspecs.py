"""The hooks through which plugins extend acd.

A plugin is a module or an object that has some of these functions, each marked `@acd_core.hookimpl`. The plugin that
was registered last is asked first, and the built-ins are asked after all the others.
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
    """Return the suffixes of files to decode when a folder is searched, in lower case and with a dot, as ".mp3"."""


@hookspec(firstresult=True)
def acd_decode(path: Path, track: str = "") -> Audio | None:
    """Open `path` for reading a block at a time.

    `track` is the audio track that the user chose, by its number from 0 or by its language, or "" for the default one.
    A decoder for a format with only one track can leave this parameter out.

    Return None to leave an unfamiliar format to the next plugin. Raise DecodeError when a
    familiar one is damaged, so that the user sees the real cause.
    """


@hookspec(firstresult=True)
def acd_engine(name: str, storage: Storage, plugins: pluggy.PluginManager) -> Engine | None:
    """Open the engine called `name` on a library's storage, or return None if it is not yours."""


@hookspec(firstresult=True)
def acd_descriptor(model: bytes) -> Descriptor | ClipDescriptor | None:
    """Load the bytes of a model file for a built-in engine, or return None if their format is not yours."""


@hookspec(firstresult=True)
def acd_index(name: str) -> Index | None:
    """Return the nearest-neighbour index called `name`, for the built-in engine, or None if it is not yours."""


@hookspec
def acd_transforms() -> Mapping[str, Transform] | None:
    """Return edits by name, for datasets and training to draw from. If names clash, the later plugin wins."""


@hookspec
def acd_formats() -> Mapping[str, Callable[[Sequence[Match], float], str]] | None:
    """Return further values of `--format`, by name.

    Each is a function that takes the matches of one query and the query's length in seconds, and returns a document.
    """


@hookspec
def acd_commands(app: typer.Typer) -> None:
    """Add commands to the `acd` program. Import what they need inside them, to keep start-up quick."""
