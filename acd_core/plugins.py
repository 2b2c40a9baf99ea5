"""Loads the plugins that are installed. The built-ins are among them: see `acd_core/builtin/`."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache

import pluggy

import acd_core.hookspecs
from acd_core.errors import AcdError

DEFAULT_ENGINE = "neural"
# The engine that is used with a model that describes whole clips: see `engine.ClipDescriptor`.
CLIP_ENGINE = "cosine"
DEFAULT_INDEX = "annoy"
# The entry point of the plugin that runs the other installed decoders in a separate process.
_DECODER_PROCESS = "builtin_decoder_process"


def load_plugins(extra: Iterable[object] = (), *, isolated: bool = True) -> pluggy.PluginManager:
    """Return a manager of the plugin objects in `extra` and of every `acd` entry point.

    A hook asks `extra` first, then the installed plugins, and the built-ins last. When `isolated`, the installed
    decoders run in a separate process. Decoders in `extra` always run in this one.
    """
    manager = pluggy.PluginManager("acd")
    manager.add_hookspecs(acd_core.hookspecs)
    manager.load_setuptools_entrypoints("acd")
    if not manager.has_plugin(_DECODER_PROCESS):
        raise AcdError("acd's built-in plugins are not registered: install acd with pip, or install it again")
    # pluggy asks the latest plugin first, so registering this one again puts it ahead of the decoders that it runs.
    decoder_process = manager.unregister(name=_DECODER_PROCESS)
    if isolated:
        manager.register(decoder_process, _DECODER_PROCESS)
    for plugin in extra:
        manager.register(plugin)
    return manager


@cache
def installed_plugins() -> pluggy.PluginManager:
    """Return one shared manager of the installed plugins, for code that has no library to take a manager from."""
    return load_plugins()
