"""The Philips fingerprint (Haitsma and Kalker, 2002): `--engine philips`."""

from __future__ import annotations

import acd_core
from acd_classical import require


@acd_core.hookimpl
def acd_engine(name: str, storage: acd_core.Storage) -> acd_core.Engine | None:
    if name != "philips":
        return None
    require(name, "numba")
    from acd_classical.hashed import HashedEngine
    from acd_philips.fingerprint import METHOD

    return HashedEngine(storage, METHOD)
