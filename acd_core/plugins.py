"""Finds plugins, and registers the built-ins through the same hooks.

Each built-in imports its code when it is called, so that it costs nothing until then.
"""

from __future__ import annotations

import sys
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import pluggy

from acd_core import hookspecs, isolation
from acd_core.hookspecs import hookimpl

if TYPE_CHECKING:
    import typer

    from acd_core.audio import Audio
    from acd_core.edits import Transform
    from acd_core.engine import Descriptor, Engine, Index, Storage

DEFAULT_ENGINE, CLIP_ENGINE, DEFAULT_INDEX = "neural", "cosine", "annoy"
_SUFFIXES = """3gp aac ac3 aif aifc aiff alac amr ape au avi caf dff dsf dts eac3 flac flv g722 m2ts m4a m4b m4v mka mkv
    mov mp2 mp3 mp4 mpc mpeg mpg mxf nut oga ogg ogv opus ra rf64 rm shn spx tak tta voc w64 wav webm wma wmv wv"""


def load_plugins(extra: Iterable[object] = (), *, isolated: bool = True) -> pluggy.PluginManager:
    """Return a manager holding the built-ins, every `acd` entry point, then `extra`.

    When `isolated`, a file that `extra` declines goes to the installed decoders in another process.
    """
    manager = pluggy.PluginManager("acd")
    manager.add_hookspecs(hookspecs)
    manager.register(sys.modules[__name__])
    manager.load_setuptools_entrypoints("acd")
    for plugin in (*[isolation] * isolated, *extra):
        manager.register(plugin)
    return manager


@cache
def installed_plugins() -> pluggy.PluginManager:
    """One manager for a process, for work that has no library to bring its own."""
    return load_plugins()


@hookimpl
def acd_suffixes() -> set[str]:
    return {f".{suffix}" for suffix in _SUFFIXES.split()}


@hookimpl
def acd_decode(path: Path) -> Audio:
    from acd_core.decode import decode

    return decode(path)


@hookimpl
def acd_engine(name: str, storage: Storage, plugins: pluggy.PluginManager) -> Engine | None:
    if name == CLIP_ENGINE:
        from acd_core.cosine import CosineEngine

        return CosineEngine(storage, plugins)
    if name != DEFAULT_ENGINE:
        return None
    from acd_core.neural.engine import NeuralEngine

    return NeuralEngine(storage, plugins)


@hookimpl
def acd_descriptor(model: bytes) -> Descriptor | None:
    from acd_core.neural.model import OnnxDescriptor

    return OnnxDescriptor.load(model)


@hookimpl
def acd_index(name: str) -> Index | None:
    if name != DEFAULT_INDEX:
        return None
    from acd_core.neural.annoy_index import Annoy

    return Annoy()


@hookimpl
def acd_transforms() -> dict[str, Transform]:
    from acd_core.edits.builtin import TRANSFORMS

    return TRANSFORMS


@hookimpl
def acd_commands(app: typer.Typer) -> None:
    from acd_core.cli import research, searching, upkeep

    first = (searching.dupes, upkeep.index, searching.match, searching.compare, upkeep.distinct, upkeep.list_)
    for command in (*first, upkeep.remove, upkeep.info, upkeep.check, upkeep.upgrade, searching.demo):
        app.command(command.__name__.rstrip("_"))(command)
    app.add_typer(research.dataset, name="dataset")
    app.command()(research.score)
    app.command()(research.train)
