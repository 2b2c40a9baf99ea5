"""Which examples are worth a label, for people and for active learning alike. The lowest score comes first."""

from __future__ import annotations

import math
import os
import zlib
from collections.abc import Collection
from enum import StrEnum


class Order(StrEnum):
    UNCERTAINTY = "uncertainty"
    ENERGY = "energy"
    RANDOM = "random"

    def score(self, logits: Collection[float], key: str) -> float:
        """Return 0 to 1 for an example with these logits for its verdicts. `key` names it."""
        if self is Order.RANDOM:
            return zlib.crc32(os.fsencode(key)) / 2**32
        top = max(logits)
        total = sum(math.exp(logit - top) for logit in logits)
        negative_energy = top + math.log(total)
        return 1 / total if self is Order.UNCERTAINTY else (1 + negative_energy / (1 + abs(negative_energy))) / 2


DEFAULT_ORDER = Order.ENERGY
