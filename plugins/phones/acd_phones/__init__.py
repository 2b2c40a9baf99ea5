"""Music phones (Mohri, Moreno and Weinstein, 2007): `--engine phones`."""

from __future__ import annotations

import acd_core
from acd_classical import require


@acd_core.hookimpl
def acd_engine(name: str, storage: acd_core.Storage) -> acd_core.Engine | None:
    if name != "phones":
        return None
    require(name, "numba", "kaldifst", "sklearn")
    from acd_phones.engine import PhoneEngine

    return PhoneEngine(storage)
