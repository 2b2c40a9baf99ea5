"""Registers the cosine engine, which a library uses when its model describes whole clips, as CLAP does."""

from __future__ import annotations

import pluggy

import acd_core
from acd_core.plugins import CLIP_ENGINE


@acd_core.hookimpl(trylast=True)
def acd_engine(name: str, storage: acd_core.Storage, plugins: pluggy.PluginManager) -> acd_core.Engine | None:
    if name != CLIP_ENGINE:
        return None
    from acd_cosine.engine import CosineEngine

    return CosineEngine(storage, plugins)
