"""One step's worth of examples for training the descriptor."""

from __future__ import annotations

from dataclasses import dataclass

from torch import Tensor


@dataclass(frozen=True)
class Batch:
    originals: Tensor
    copies: Tensor
    # For each descriptor of a copy, the position of its original in descriptor hops.
    positions: Tensor
    usable: Tensor
    recordings: Tensor
    # The crop whose original talks over each copy, or -1; and whether each of the two heads is to find the copy.
    talkers: Tensor
    heads: Tensor
