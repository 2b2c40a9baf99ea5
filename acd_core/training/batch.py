"""The examples for one step of the descriptor's training."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Batch:
    """Crops of originals, each with an edited copy. Both are power spectrograms, shaped (batch, n_frames, n_bins)."""

    originals: Tensor
    copies: Tensor
    # Both are shaped (batch, n_descriptors). For each descriptor of a copy, they give its position in the original in
    # descriptor hops, and whether it is audible and inside the original's crop.
    positions: Tensor
    usable: Tensor
    # The number of the recording that each crop comes from.
    recordings: Tensor
    # For each copy, the place in the batch of the original that talks over it, or -1.
    talkers: Tensor
    # Shaped (batch, 2): whether each of the network's two heads is trained to find the copy.
    heads: Tensor

    @classmethod
    def join(cls, *parts: Batch) -> Batch:
        return cls(*map(torch.cat, zip(*(vars(part).values() for part in parts), strict=True)))
