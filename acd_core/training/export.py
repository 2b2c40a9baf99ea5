"""From a torch network to the one ONNX file that holds everything a library needs."""

from __future__ import annotations

import base64
import io
import json
import logging
import tempfile
import warnings
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import torch
from onnx import helper
from onnxruntime import quantization

from acd_core.audio import Floats
from acd_core.errors import AcdError
from acd_core.neural.calibration import Calibration
from acd_core.neural.frontend import N_BINS
from acd_core.neural.model import METADATA_KEY, METHOD, RESTORER_KEY, open_session
from acd_core.training.network import CONTEXT_FRAMES, HOP_FRAMES, N_DIMENSIONS, Network

# The least that a descriptor may resemble torch's. Eight-bit arithmetic costs about 0.001.
MIN_COSINE = 0.98


def export(network: Network, examples: Sequence[Floats]) -> onnx.ModelProto:
    """Export to 8 bits, which runs nearly twice as fast. The `examples` of power set each layer's range."""
    with tempfile.TemporaryDirectory() as folder:
        exact, quantised = Path(folder, "exact.onnx"), Path(folder, "quantised.onnx")
        exact.write_bytes(traced(network, ["heard", "under"]))
        _quantise(exact, quantised, examples)
        return onnx.load(quantised)


def traced(network: torch.nn.Module, outputs: list[str]) -> bytes:
    file = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        # The tracing exporter is deprecated, but needs no further packages and keeps the time axis free.
        torch.onnx.export(
            network.cpu().eval(),
            (torch.ones(1, 64, N_BINS),),
            file,  # type: ignore[arg-type]
            input_names=["power"],
            output_names=outputs,
            dynamic_axes={"power": {1: "n_frames"}},
            opset_version=17,
            dynamo=False,
        )
    return file.getvalue()


def _quantise(source: Path, target: Path, examples: Sequence[Floats]) -> None:
    nodes = onnx.load(source).graph.node
    # The first layer reads the contrast itself, which loses most by rounding, and is no faster in 8 bits.
    first_layer = [next(node.name for node in nodes if node.op_type == kind) for kind in ("Conv", "Relu")]
    feeds = iter({"power": power[None]} for power in examples)
    # It logs advice to preprocess the graph, which torch's exporter has already done.
    logging.disable(logging.WARNING)
    try:
        quantization.quantize_static(
            source,
            target,
            SimpleNamespace(get_next=lambda: next(feeds, None)),
            quant_format=quantization.QuantFormat.QOperator,
            op_types_to_quantize=["Conv", "Relu", "MaxPool"],
            nodes_to_exclude=first_layer,
            activation_type=quantization.QuantType.QUInt8,
            per_channel=True,
            # Seven-bit weights cannot overflow on any processor, so all of them give the same descriptors.
            reduce_range=True,
        )
    finally:
        logging.disable(logging.NOTSET)


def serialise(model: onnx.ModelProto, restorer: bytes, calibration: Calibration) -> bytes:
    settings = {
        "method": METHOD,
        "hop_frames": HOP_FRAMES,
        "context_frames": CONTEXT_FRAMES,
        "n_dimensions": N_DIMENSIONS,
        "calibration": asdict(calibration),
    }
    helper.set_model_props(
        model, {METADATA_KEY: json.dumps(settings), RESTORER_KEY: base64.b64encode(restorer).decode()}
    )
    return bytes(model.SerializeToString())


def restorer_of(model: bytes) -> bytes:
    return base64.b64decode(open_session(model).get_modelmeta().custom_metadata_map[RESTORER_KEY])


def check(model: onnx.ModelProto, network: Network, power: Floats) -> float:
    """Return the least cosine between ONNX Runtime's and torch's descriptors of `power`; refuse a low one."""
    with torch.no_grad():
        expected = torch.cat(network(torch.from_numpy(power[None]))).numpy()
    actual = np.concatenate(open_session(model.SerializeToString()).run(None, {"power": power[None]}))
    cosine = float((actual * expected).sum(axis=2).min())
    if not cosine >= MIN_COSINE:
        raise AcdError(f"the exported model differs from the trained one: their cosine falls to {cosine:.3f}")
    return cosine
