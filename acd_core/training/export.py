"""Exports the torch networks to ONNX files."""

from __future__ import annotations

import json
import logging
import tempfile
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from types import SimpleNamespace

import onnx
import torch
from onnx import helper
from onnxruntime import quantization

from acd_core.audio import Floats
from acd_core.errors import AcdError
from acd_core.neural.calibration import Calibration
from acd_core.neural.evidence import N_MEASURES
from acd_core.neural.examiner import N_FACTS
from acd_core.neural.fine_structure import N_BANDS, N_PLANES
from acd_core.neural.frontend import N_BINS
from acd_core.neural.judge import to_whole_strides
from acd_core.neural.model import METADATA_KEY, METHOD, VIEWS, open_session, run_views
from acd_core.neural.track import N_CELL_PLANES
from acd_core.training.examiner import Examiner
from acd_core.training.network import CONTEXT_FRAMES, HOP_FRAMES, N_DIMENSIONS, Network
from acd_core.training.restorer import Restorer
from acd_core.training.scorer import Scorer
from acd_core.training.tracing import to_onnx, traced

# An export is refused if the cosine between its descriptors and torch's falls under this value, which was set by hand.
# Eight-bit arithmetic alone lowers the cosine by about 0.001.
MIN_COSINE = 0.98


def export(network: Network, examples: Sequence[Floats]) -> onnx.ModelProto:
    """Export the descriptor in 8 bits, which runs nearly twice as fast. `examples` of power set each layer's range."""
    model = _quantised(to_onnx(network, "power", N_BINS, VIEWS), examples, ["Conv", "Relu", "MaxPool"])
    for view in VIEWS:
        _add_switch(model.graph, view)
    return model


def export_restorer(restorer: Restorer, examples: Sequence[Floats]) -> bytes:
    """Export the restorer in 8 bits. `examples` of power set each layer's range."""
    padded = list(map(to_whole_strides, examples))
    model = _quantised(to_onnx(restorer, "power", N_BINS, ["planes"]), padded, ["Conv", "Relu", "Add", "Resize"])
    return bytes(model.SerializeToString())


def export_scorer(scorer: Scorer) -> bytes:
    """Export the scorer. It stays in floating point, since it is small and runs once for each match."""
    inputs = {"cells": torch.zeros(1, N_CELL_PLANES, 40, N_BINS), "measures": torch.zeros(1, N_MEASURES)}
    return traced(scorer, inputs, {"cells": {2: "n_rows"}}, ["log_odds"])


def export_examiner(examiner: Examiner) -> bytes:
    inputs = {"planes": torch.zeros(1, N_PLANES, 8, N_BANDS), "facts": torch.zeros(1, N_FACTS)}
    return traced(examiner, inputs, {"planes": {2: "n_patches"}}, ["correction"])


def _add_switch(graph: onnx.GraphProto, view: str) -> None:
    """Add an input that switches one head on or off, by cutting its batch to a size of 1 or 0.

    ONNX Runtime would otherwise compute the head even when its output is not asked for.
    """
    place, first = next(
        (n, node) for n, node in enumerate(graph.node) if node.name.startswith(f"/{view}/") and "Conv" in node.op_type
    )
    graph.input.append(helper.make_tensor_value_info(f"with_{view}", onnx.TensorProto.INT64, [1]))
    graph.initializer.append(helper.make_tensor(f"{view}_start", onnx.TensorProto.INT64, [1], [0]))
    switch = helper.make_node("Slice", [first.input[0], f"{view}_start", f"with_{view}"], [f"{view}_registers"])
    first.input[0] = switch.output[0]
    graph.node.insert(place, switch)
    del graph.value_info[:]


def _quantised(exported: bytes, examples: Sequence[Floats], op_types: list[str]) -> onnx.ModelProto:
    model = onnx.load_from_string(exported)
    nodes = list(model.graph.node)
    convolutions = [place for place, node in enumerate(nodes) if node.op_type == "Conv"]
    # The first convolution stays in floating point, because its input loses most by rounding and it is no faster in 8
    # bits. So does whatever follows the last convolution.
    unquantised = [node.name for node in nodes[: convolutions[1]] + nodes[convolutions[-1] + 1 :]]
    feeds = iter({"power": power[None]} for power in examples)
    # The quantiser logs advice to preprocess the graph, which torch's exporter has already done.
    logging.disable(logging.WARNING)
    try:
        with tempfile.TemporaryDirectory() as folder:
            target = Path(folder, "quantised.onnx")
            quantization.quantize_static(
                model,
                target,
                SimpleNamespace(get_next=lambda: next(feeds, None)),
                quant_format=quantization.QuantFormat.QOperator,
                op_types_to_quantize=op_types,
                nodes_to_exclude=unquantised,
                activation_type=quantization.QuantType.QUInt8,
                per_channel=True,
                # Seven-bit weights cannot overflow on any processor, so all of them give the same descriptors.
                reduce_range=True,
            )
            return onnx.load(target)
    finally:
        logging.disable(logging.NOTSET)


def serialise(model: onnx.ModelProto, calibration: Calibration) -> bytes:
    """Return the model file: the descriptor, with its settings and its calibration in its metadata."""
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
    """Return the lowest cosine between ONNX Runtime's and torch's descriptors of `power`.

    Raise AcdError if it is under MIN_COSINE.
    """
    with torch.no_grad():
        expected = torch.cat(network(torch.from_numpy(power[None]))).numpy()
    actual = run_views(open_session(model.SerializeToString()), power, range(len(VIEWS)))
    cosine = float((actual * expected).sum(axis=2).min())
    if not cosine >= MIN_COSINE:
        raise AcdError(f"the exported model differs from the trained one: their cosine falls to {cosine:.3f}")
    return cosine
