"""A faiss index for large libraries: `acd index --index faiss`."""

from __future__ import annotations

from importlib.util import find_spec

import acd_core
from acd_core.errors import lacking


@acd_core.hookimpl
def acd_index(name: str) -> acd_core.Index | None:
    if name != "faiss":
        return None
    if not find_spec("faiss"):
        raise acd_core.UsageError(f"{lacking('faiss', 'the faiss index', 'faiss')}, or `acd index --index annoy`")
    from acd_faiss.index import Faiss

    return Faiss()
