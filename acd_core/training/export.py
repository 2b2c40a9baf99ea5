"""From a torch network to the one ONNX file that holds everything a library needs."""

from __future__ import annotations

import io
import json
import warnings
from dataclasses import asdict

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper

from acd_core.audio import Floats
from acd_core.errors import AcdError
from acd_core.neural.calibration import Calibration
from acd_core.neural.frontend import N_BINS
from acd_core.neural.model import METADATA_KEY, METHOD, open_session
from acd_core.training.network import CONTEXT_FRAMES, HOP_FRAMES, N_DIMENSIONS, Network

# The largest difference allowed in any component of a unit vector; half-size weights cause about 0.001.
TOLERANCE = 0.01


def export(network: Network) -> onnx.ModelProto:
    file = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        # The tracing exporter is deprecated, but needs no further packages and keeps the time axis free.
        torch.onnx.export(
            network.cpu().eval(),
            (torch.ones(1, 64, N_BINS),),
            file,  # type: ignore[arg-type]
            input_names=["power"],
            output_names=["descriptors"],
            dynamic_axes={"power": {1: "n_frames"}, "descriptors": {1: "n_windows"}},
            opset_version=17,
            dynamo=False,
        )
    model = onnx.load_from_string(file.getvalue())
    _halve_weights(model.graph)
    return model


def _halve_weights(graph: onnx.GraphProto) -> None:
    """Store weights in 16 bits, since every library holds a copy. They are widened on loading."""
    for tensor in graph.initializer:
        if len(tensor.dims) > 1:
            name = tensor.name
            tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor).astype(np.float16), f"{name}.half"))
            graph.node.insert(0, helper.make_node("Cast", [tensor.name], [name], to=onnx.TensorProto.FLOAT))


def serialise(model: onnx.ModelProto, calibration: Calibration) -> bytes:
    settings = {
        "method": METHOD,
        "hop_frames": HOP_FRAMES,
        "context_frames": CONTEXT_FRAMES,
        "n_dimensions": N_DIMENSIONS,
        "calibration": asdict(calibration),
    }
    helper.set_model_props(model, {METADATA_KEY: json.dumps(settings)})
    return bytes(model.SerializeToString())


def check(model: onnx.ModelProto, network: Network, power: Floats) -> float:
    """Return the largest difference between ONNX Runtime and torch on `power`; refuse a large one."""
    with torch.no_grad():
        expected = network(torch.from_numpy(power[None])).numpy()
    actual = open_session(model.SerializeToString()).run(None, {"power": power[None]})[0]
    difference = float(np.abs(actual - expected).max())
    if not difference <= TOLERANCE:
        raise AcdError(f"the exported model differs from the trained one by {difference:.3g}")
    return difference
