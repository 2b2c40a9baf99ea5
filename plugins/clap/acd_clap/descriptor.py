"""Describes a clip by a frozen encoder and two dense layers, and turns the cosine of two clips into log odds."""

from __future__ import annotations

from functools import cached_property

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn
from torch.nn import functional

from acd_core.audio import Doubles, Floats
from acd_pretrained.encoder import Encoder
from acd_pretrained.heads import HeadFile

# The paper's clips are 4 s long, as are a dataset's.
WINDOW_S = 4.0
# The widths of the two dense layers were set by hand.
N_HIDDEN = 1024
N_DIMENSIONS = 256


class Head(nn.Module):
    """Maps an encoder's vectors to unit vectors. Without `dense`, it has no layers and only normalises them."""

    def __init__(self, n_inputs: int, *, dense: bool) -> None:
        super().__init__()
        self.layers = nn.Sequential()
        if dense:
            self.layers = nn.Sequential(
                nn.BatchNorm1d(n_inputs), nn.Linear(n_inputs, N_HIDDEN), nn.ReLU(), nn.Linear(N_HIDDEN, N_DIMENSIONS)
            )

    def forward(self, vectors: Tensor) -> Tensor:
        return functional.normalize(self.layers(vectors), dim=1)


def closeness(cosines: ArrayLike) -> Doubles:
    """Return -log(1 - cosine), which spreads out the cosines near 1, where a frozen encoder puts almost every pair."""
    return np.asarray(-np.log(np.maximum(np.subtract(1.0, cosines), 1e-5)))


class ClapDescriptor:
    """The ClipDescriptor for a model from `acd clap train`. Its encoder is loaded when it is first needed."""

    window_s = WINDOW_S

    def __init__(self, file: HeadFile) -> None:
        self._file = file
        self.rate_hz = int(file.settings["rate_hz"])
        weights = file.weights()
        self._head = Head(file.settings["n_inputs"], dense=bool(weights)).eval()
        self._head.load_state_dict(weights)

    @cached_property
    def encoder(self) -> Encoder:
        return self._file.encoder()

    def describe_clip(self, samples: Floats) -> Floats:
        # A short clip is padded with silence, as it is in training and in a dataset's references.
        padded = np.pad(samples, (0, max(0, round(WINDOW_S * self.rate_hz) - len(samples))))
        with torch.inference_mode():
            vector: Floats = self._head(torch.from_numpy(self.encoder.embed(padded))[None])[0].numpy()
        return vector

    def log_odds(self, cosine: float) -> float:
        return float(self._file.settings["slope"] * closeness(cosine) + self._file.settings["bias"])
