"""One twin of the Siamese network, as an ONNX file, and the distances between its vectors."""

from __future__ import annotations

from collections.abc import Iterable
from importlib import resources
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from acd_core import InputError
from acd_core.audio import Floats
from acd_core.decoding.sources import PathLike
from acd_core.excerpts import read_windows
from acd_core.neural.model import open_labelled
from acd_similar.choices import Distance
from acd_similar.texture import RATE_HZ, WINDOW_S, band_power, texture

METADATA_KEY = "acd.similar"
# Names the statistics that a network was trained on.
METHOD = 1


class Model:
    def __init__(self, path: PathLike | None = None) -> None:
        """Load a file from `acd similar-train`, or the shipped one."""
        self._path = path
        self._model = (resources.files("acd_similar") / "similar.onnx" if path is None else Path(path)).read_bytes()
        self.name = f"{METADATA_KEY} {xxhash.xxh3_64_hexdigest(self._model)}"
        if not (opened := open_labelled(self._model, METADATA_KEY)) or opened[1]["method"] != METHOD:
            raise InputError(f"{path} is not a model from this release's `acd similar-train`")
        self._session = opened[0]

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, (self._path,)

    def describe(self, windows: Iterable[Floats]) -> Floats:
        """Return the mean of the windows' vectors, which is empty if there are none."""
        textures = np.array([[texture(band_power(window)) for window in windows]], np.float32)
        vector: Floats = (
            self._session.run(None, {"texture": textures})[0][0].mean(axis=0) if textures.size else textures.ravel()
        )
        return vector

    def describe_file(self, name: str) -> Floats:
        return self.describe(read_windows(name, RATE_HZ, WINDOW_S))


def distances(query: Floats, vectors: Floats, distance: Distance) -> Floats:
    if distance == Distance.EUCLIDEAN:
        return np.asarray(np.linalg.norm(vectors - query, axis=1))
    return np.asarray(1 - vectors @ query / (np.linalg.norm(vectors, axis=1) * np.linalg.norm(query) + 1e-12)).clip(0)
