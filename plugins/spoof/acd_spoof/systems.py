"""The paper's six ways to choose what is learnt from a pool."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from enum import StrEnum

from acd_learning.selection import Order


class System(StrEnum):
    BASE = "base"
    TOP = "top"
    NEGATIVE_ENERGY = "negative-energy"
    POSITIVE_ENERGY = "positive-energy"
    PASSIVE = "passive"
    REMOVAL = "removal"

    @property
    def is_active(self) -> bool:
        return self not in (System.BASE, System.TOP)

    def choose(self, logits: Mapping[str, Sequence[float]], count: int, seed: int) -> tuple[list[str], list[str]]:
        """Given the logits of what is left in the pool, return the files to label, and those to drop unlabelled."""
        least_sure = sorted(logits, key=lambda name: Order.ENERGY.score(logits[name], name))
        if self is System.NEGATIVE_ENERGY:
            return least_sure[:count], []
        if self is System.POSITIVE_ENERGY:
            return least_sure[::-1][:count], []
        n_kept = max(len(logits) - count, count) if self is System.REMOVAL else len(logits)
        shuffled = sorted(least_sure[:n_kept], key=lambda name: Order.RANDOM.score((), f"{seed} {name}"))
        return shuffled[:count], least_sure[n_kept:]
