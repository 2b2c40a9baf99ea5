"""Which pairs are worth a person's time. Label Studio serves the lowest score first."""

from __future__ import annotations

import math
import zlib
from collections.abc import Collection
from enum import StrEnum


class Order(StrEnum):
    UNCERTAINTY = "uncertainty"
    ENERGY = "energy"
    RANDOM = "random"

    def score(self, logits: Collection[float], key: str) -> float:
        """Return 0 to 1 for a pair with these logits for its verdicts. `key` names it."""
        if self is Order.RANDOM:
            return zlib.crc32(key.encode()) / 2**32
        top = max(logits)
        total = sum(math.exp(logit - top) for logit in logits)
        negative_energy = top + math.log(total)
        return 1 / total if self is Order.UNCERTAINTY else negative_energy / (1 + negative_energy)


DEFAULT_ORDER = Order.ENERGY
