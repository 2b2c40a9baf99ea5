"""MASK (Anguera, Garzón and Adamek, 2012): `--engine mask` with 34 bands, or `--engine mask18`."""

from __future__ import annotations

import acd_core
from acd_classical import require

_N_BANDS = {"mask": 34, "mask18": 18}


@acd_core.hookimpl
def acd_engine(name: str, storage: acd_core.Storage) -> acd_core.Engine | None:
    if name not in _N_BANDS:
        return None
    require(name, "numba")
    from acd_classical.hashed import HashedEngine
    from acd_mask.fingerprint import method

    return HashedEngine(storage, method(_N_BANDS[name]))
