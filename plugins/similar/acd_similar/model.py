"""Runs the trained network, which is one twin of the Siamese pair, and measures distances between its vectors."""

from __future__ import annotations

import json
from collections.abc import Iterable
from importlib import resources
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import xxhash
from onnxruntime.capi import onnxruntime_pybind11_state as onnx_errors

from acd_core import InputError
from acd_core.audio import Floats
from acd_core.excerpts import read_windows
from acd_learning.files import PathLike
from acd_similar.choices import Distance
from acd_similar.texture import RATE_HZ, WINDOW_S, band_power, texture

METADATA_KEY = "acd.similar"
# This number must rise whenever the statistics of `texture` change, so that networks trained on the old ones are
# refused.
METHOD = 1


class Model:
    """A network from `acd similar-train`, or the shipped one if there is no `path`."""

    def __init__(self, path: PathLike | None = None) -> None:
        self._path = path
        model = (resources.files("acd_similar") / "similar.onnx" if path is None else Path(path)).read_bytes()
        self.name = f"{METADATA_KEY} {xxhash.xxh3_64_hexdigest(model)}"
        session = _open(model)
        if session is None:
            raise InputError(f"{path} is not a model from this release's `acd similar-train`")
        self._session = session

    def __reduce__(self) -> tuple[Any, ...]:
        # A session cannot be pickled, so each worker process loads the file again.
        return Model, (self._path,)

    def describe(self, windows: Iterable[Floats]) -> Floats:
        """Return the mean vector of windows of audio at RATE_HZ, or an empty vector if there are no windows."""
        textures = np.array([[texture(band_power(window)) for window in windows]], np.float32)
        if not textures.size:
            return np.empty(0, np.float32)
        vector: Floats = self._session.run(None, {"texture": textures})[0][0].mean(axis=0)
        return vector

    def describe_file(self, name: str) -> Floats:
        return self.describe(read_windows(name, RATE_HZ, WINDOW_S))


def _open(model: bytes) -> onnxruntime.InferenceSession | None:
    """Load a model file, or return None unless it is an ONNX network that was trained with this METHOD."""
    options = onnxruntime.SessionOptions()
    # The network is tiny, so the cores are better spent on separate files.
    options.intra_op_num_threads = 1
    # Only fatal errors are logged, because a file of the wrong kind gets an error message of its own.
    options.log_severity_level = 4
    try:
        session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        settings = json.loads(session.get_modelmeta().custom_metadata_map[METADATA_KEY])
    except (onnx_errors.InvalidProtobuf, onnx_errors.InvalidArgument, onnx_errors.Fail, KeyError):
        return None
    return session if settings["method"] == METHOD else None


def distances(query: Floats, vectors: Floats, distance: Distance) -> Floats:
    """Return the distance from `query` to each row of `vectors`."""
    if distance == Distance.EUCLIDEAN:
        return np.asarray(np.linalg.norm(vectors - query, axis=1))
    return np.asarray(1 - vectors @ query / (np.linalg.norm(vectors, axis=1) * np.linalg.norm(query) + 1e-12)).clip(0)
