"""The detector, or countermeasure: a pretrained encoder, a mean over time, and one linear layer."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from acd_core import DecodeError, InputError, Tally
from acd_core.audio import Floats
from acd_core.excerpts import read_windows
from acd_core.training.toolkit import run_name, torch_device
from acd_learning.vectors import VectorCache
from acd_pretrained.encoder import Encoder
from acd_pretrained.heads import HeadFile, serialise
from acd_spoof.sets import CLASSES

# A model file keeps its settings under this key, which marks the file as this plugin's.
KIND = "acd.spoof"
# The cost of attention grows with the square of the length, so a longer file is encoded in windows of this length. The
# value was set by hand.
WINDOW_S = 10.0


class Head(nn.Module):
    """Standardises an encoder's features, and maps them to a logit for each of CLASSES."""

    mean: Tensor
    spread: Tensor

    def __init__(self, n_inputs: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(n_inputs))
        self.register_buffer("spread", torch.ones(n_inputs))
        self.linear = nn.Linear(n_inputs, len(CLASSES))
        # Starting from zero keeps the two logits opposite, so their energy measures doubt and not a random offset.
        for weights in self.linear.parameters():
            nn.init.zeros_(weights)

    def forward(self, features: Tensor) -> Tensor:
        logits: Tensor = self.linear((features - self.mean) / self.spread)
        return logits


class Detector:
    def __init__(self, encoder: Encoder, head: Head) -> None:
        self.encoder = encoder
        self.head = head

    @classmethod
    def load(cls, path: Path, device: str | None = None) -> Detector:
        """Load a file from `acd spoof train`. Raise InputError for any other file."""
        file = HeadFile.of(KIND, path.read_bytes())
        if file is None:
            raise InputError(f"{path} is not a model from `acd spoof train`")
        weights = file.weights()
        encoder = file.encoder()
        head = Head(len(weights["mean"]))
        head.load_state_dict({name: weights.pop(name) for name in head.state_dict()})
        if weights:
            # The other weights are those of a fine-tuned encoder, which needs a digest of its own for the cache.
            encoder.load_state_dict(weights)
            encoder.digest = run_name(file.model)
        return cls(encoder.to(torch_device(device)), head.to(torch_device(device)))

    def serialise(self, *, with_encoder: bool) -> bytes:
        """Return the model file. It must be written `with_encoder` if the encoder was fine-tuned."""
        weights = self.head.state_dict()
        if with_encoder:
            weights |= self.encoder.state_dict()
        return serialise(KIND, self.encoder, weights)

    def logits(self, features: Floats) -> list[float]:
        with torch.inference_mode():
            return list(self.head(torch.tensor(features, device=self.head.mean.device)).tolist())

    def classify(self, names: list[str], tally: Tally) -> Iterator[tuple[str, list[float]]]:
        """Yield the name and the logits of each file that can be read."""
        for name in tally.track(names, "Listening", len(names)):
            try:
                yield name, self.logits(features_of(self.encoder, name))
                tally.read(name)
            except DecodeError as error:
                tally.fail(name, error)


def features_of(encoder: Encoder, name: str) -> Floats:
    """Return the mean of the encoder's vectors over a file's windows. Raise DecodeError if the file is silent."""
    vectors = [encoder.embed(window) for window in read_windows(name, encoder.rate_hz, WINDOW_S)]
    if not vectors:
        raise DecodeError("it is silent")
    mean: Floats = np.mean(vectors, axis=0)
    return mean


def cached_features(encoder: Encoder, names: list[str], folder: Path, tally: Tally) -> dict[str, Floats]:
    """Return the features of the files that can be read, and cache them in `folder`."""
    folder.mkdir(parents=True, exist_ok=True)
    cache = VectorCache(folder / "vectors.sqlite", f"{KIND} {encoder.digest}", partial(features_of, encoder))
    return cache.of_files(names, tally)


def log_odds(logits: Iterable[float]) -> float:
    """Return the log odds that the speech is synthetic."""
    bonafide, spoof = logits
    return spoof - bonafide
