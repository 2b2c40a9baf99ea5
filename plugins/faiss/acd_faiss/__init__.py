"""A faiss index for large libraries: `acd index --index faiss`."""

from __future__ import annotations

from importlib.util import find_spec

import acd_core


@acd_core.hookimpl
def acd_index(name: str) -> acd_core.Index | None:
    if name != "faiss":
        return None
    if not find_spec("faiss"):
        raise acd_core.UsageError(
            "the faiss index needs faiss: run `pip install '.[faiss]'` in acd's folder, or `acd index --index annoy`"
        )
    from acd_faiss.index import Faiss

    return Faiss()
