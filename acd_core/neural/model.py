"""The built-in descriptor: an ONNX network, with its settings in the file's metadata."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib import resources
from typing import Any

import numpy as np
import onnxruntime
from onnxruntime.capi import onnxruntime_pybind11_state as onnx_errors

from acd_core.audio import Floats
from acd_core.errors import UsageError

METADATA_KEY = "acd"
# The version of the front end and the sketch. A model works only with the version that it was trained with.
METHOD = 3
# The descriptor gives two vectors for each moment: one for what is heard, and one for what lies under any talk.
VIEWS = ("heard", "under")


def shipped_model() -> bytes:
    """Return the model file that comes with acd."""
    return resources.files("acd_core").joinpath("models/descriptor.onnx").read_bytes()


def open_session(model: bytes) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    # Each core works on a file of its own, which scales better than running one small network on several threads.
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


@cache
def shipped_session(path: str) -> onnxruntime.InferenceSession:
    """Open a network that comes with acd, once. `path` is relative to the package."""
    return open_session(resources.files("acd_core").joinpath(path).read_bytes())


def open_labelled(model: bytes, key: str) -> tuple[onnxruntime.InferenceSession, dict[str, Any]] | None:
    """Return the network and its settings, or None unless `model` is ONNX with settings under `key`."""
    try:
        session = open_session(model)
        return session, json.loads(session.get_modelmeta().custom_metadata_map[key])
    except (onnx_errors.InvalidProtobuf, onnx_errors.InvalidArgument, onnx_errors.Fail, KeyError):
        return None


def run_views(session: onnxruntime.InferenceSession, power: Floats, views: Sequence[int]) -> Floats:
    """Return the descriptors of the given views. The network skips the work for the others."""
    switches = {f"with_{name}": np.array([view in views], np.int64) for view, name in enumerate(VIEWS)}
    return np.concatenate(session.run([VIEWS[view] for view in views], {"power": power[None], **switches}))


@dataclass(frozen=True)
class OnnxDescriptor:
    """The `Descriptor` for the model files that `acd train` writes."""

    session: onnxruntime.InferenceSession
    hop_frames: int
    context_frames: int
    n_dimensions: int
    calibration: Mapping[str, Any]
    n_views = len(VIEWS)

    @classmethod
    def load(cls, model: bytes) -> OnnxDescriptor | None:
        """Return None unless `model` is a file written by `acd train`."""
        if (opened := open_labelled(model, METADATA_KEY)) is None:
            return None
        session, settings = opened
        if settings.pop("method") != METHOD:
            raise UsageError("the model was made by another release of acd: `acd upgrade` gives a library this one's")
        return cls(session, **settings)

    def describe(self, power: Floats, views: Sequence[int]) -> Floats:
        return run_views(self.session, power, views)
