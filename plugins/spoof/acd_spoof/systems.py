"""The six systems of Wang and Yamagishi's paper, which differ in what they take from the pool to train on."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from enum import StrEnum

from acd_learning.selection import Order


class System(StrEnum):
    # Trains on the seed set alone.
    BASE = "base"
    # Trains on the seed set and the whole pool at once.
    TOP = "top"
    # Takes the files that the detector is least sure of.
    NEGATIVE_ENERGY = "negative-energy"
    # Takes the files that the detector is most sure of.
    POSITIVE_ENERGY = "positive-energy"
    # Takes files at random.
    PASSIVE = "passive"
    # Discards the files that the detector is most sure of, and takes from the rest at random.
    REMOVAL = "removal"

    @property
    def is_active(self) -> bool:
        """Whether the system chooses from the pool in rounds."""
        return self not in (System.BASE, System.TOP)

    def choose(self, logits: Mapping[str, Sequence[float]], count: int, seed: int) -> tuple[list[str], list[str]]:
        """Given the logits of the files left in the pool, return up to `count` files to label, and those to discard."""
        least_sure = sorted(logits, key=lambda name: Order.ENERGY.score(logits[name], name))
        if self is System.NEGATIVE_ENERGY:
            return least_sure[:count], []
        if self is System.POSITIVE_ENERGY:
            return least_sure[::-1][:count], []
        n_kept = max(len(logits) - count, count) if self is System.REMOVAL else len(logits)
        shuffled = sorted(least_sure[:n_kept], key=lambda name: Order.RANDOM.score((), f"{seed} {name}"))
        return shuffled[:count], least_sure[n_kept:]
