"""Registers the default engine, the loader of its ONNX models, and its Annoy index."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pluggy

from acd_core.hookspecs import hookimpl
from acd_core.plugins import DEFAULT_ENGINE, DEFAULT_INDEX

if TYPE_CHECKING:
    from acd_core.engine import Descriptor, Engine, Index, Storage


@hookimpl(trylast=True)
def acd_engine(name: str, storage: Storage, plugins: pluggy.PluginManager) -> Engine | None:
    if name != DEFAULT_ENGINE:
        return None
    from acd_core.neural.engine import NeuralEngine

    return NeuralEngine(storage, plugins)


@hookimpl(trylast=True)
def acd_descriptor(model: bytes) -> Descriptor | None:
    from acd_core.neural.model import OnnxDescriptor

    return OnnxDescriptor.load(model)


@hookimpl(trylast=True)
def acd_index(name: str) -> Index | None:
    if name != DEFAULT_INDEX:
        return None
    from acd_core.neural.annoy_index import Annoy

    return Annoy()
