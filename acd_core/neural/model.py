"""The built-in descriptor: an ONNX network, with its settings in the file's metadata."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass
from importlib import resources
from typing import Any

import onnxruntime
from onnxruntime.capi import onnxruntime_pybind11_state as onnx_errors

from acd_core.audio import Floats
from acd_core.errors import UsageError

METADATA_KEY = "acd"
# Names the front end, sketch and evidence that a model was trained and calibrated with.
METHOD = 1


def shipped_model() -> bytes:
    return resources.files("acd_core").joinpath("models/descriptor.onnx").read_bytes()


def open_session(model: bytes) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    # Files are shared out among the cores, which scales better than sharing out one small network.
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


@dataclass(frozen=True)
class OnnxDescriptor:
    session: onnxruntime.InferenceSession
    hop_frames: int
    context_frames: int
    n_dimensions: int
    calibration: Mapping[str, Any]

    @classmethod
    def load(cls, model: bytes) -> OnnxDescriptor | None:
        """Return None unless `model` is a file written by `acd train`."""
        try:
            session = open_session(model)
            settings = json.loads(session.get_modelmeta().custom_metadata_map[METADATA_KEY])
        except (onnx_errors.InvalidProtobuf, onnx_errors.InvalidArgument, onnx_errors.Fail, KeyError):
            return None
        if settings.pop("method") != METHOD:
            raise UsageError("the model was made by a newer release of acd")
        return cls(session, **settings)

    def describe(self, power: Floats) -> Floats:
        descriptors: Floats = self.session.run(None, {"power": power[None]})[0][0]
        return descriptors
