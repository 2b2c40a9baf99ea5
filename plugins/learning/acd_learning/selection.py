"""Ranks examples by how much a label for them would teach, both for people and for active learning."""

from __future__ import annotations

import math
import os
import zlib
from collections.abc import Collection
from enum import StrEnum


class Order(StrEnum):
    """A rule for which examples to label first.

    Uncertainty puts first the examples whose likeliest verdict has the lowest probability. Energy puts first those
    whose logits are all low, which means that the model has little evidence for any verdict.
    """

    UNCERTAINTY = "uncertainty"
    ENERGY = "energy"
    RANDOM = "random"

    def score(self, logits: Collection[float], key: str) -> float:
        """Return a score from 0 to 1, where the lowest is to be labelled first.

        `logits` has one value for each of the example's possible verdicts. The random order depends only on `key`.
        """
        if self is Order.RANDOM:
            return zlib.crc32(os.fsencode(key)) / 2**32
        top = max(logits)
        total = sum(math.exp(logit - top) for logit in logits)
        if self is Order.UNCERTAINTY:
            return 1 / total
        negative_energy = top + math.log(total)
        # The energy has no bounds, so it is squeezed between 0 and 1 without changing its order.
        return (1 + negative_energy / (1 + abs(negative_energy))) / 2


DEFAULT_ORDER = Order.ENERGY
