"""Loads the plugins that are installed. The built-ins are among them: see `acd_core/builtin/`."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache

import pluggy

import acd_core.hookspecs
from acd_core.errors import AcdError

DEFAULT_ENGINE, CLIP_ENGINE, DEFAULT_INDEX = "neural", "cosine", "annoy"
# The entry point of the plugin that hands each file to the other decoders in a process of their own.
_DECODER_PROCESS = "builtin_decoder_process"


def load_plugins(extra: Iterable[object] = (), *, isolated: bool = True) -> pluggy.PluginManager:
    """Return a manager that holds every `acd` entry point, and `extra`, whose hooks are asked first.

    When `isolated`, a file that `extra` declines goes to the installed decoders in another process.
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
    """Return this process's shared manager, for work that has no library to bring its own."""
    return load_plugins()
