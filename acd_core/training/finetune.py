"""Recovers the network in a finished model for fine-tuning, and measures a model on held-back pairs."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import numpy_helper

from acd_core.library import Library
from acd_core.pairs import Pair
from acd_core.scoring import score
from acd_core.tables import write_table
from acd_core.training.network import Network


def network_of(model: bytes) -> Network:
    """Rebuild the torch network from a model file.

    The export folded each batch norm into its convolution, so the rebuilt batch norms only add the bias.
    """
    graph = onnx.load_from_string(model).graph
    arrays = {tensor.name: numpy_helper.to_array(tensor).astype(np.float32) for tensor in graph.initializer}
    layers = {}
    for node in graph.node:
        inputs = [arrays.get(name, np.empty(0)) for name in node.input]
        # A node is named after its module's path, as in /heard/context/context.0/context.0.0/Conv.
        path = re.sub(r"(\w+)(?:\.\d+)*/(?=\1\.)", "", node.name).strip("/").replace("/", ".").rpartition(".")[0]
        if node.op_type == "Conv":
            layers[path] = inputs[1], inputs[2]
        elif node.op_type == "QLinearConv":
            input_scale, weight, scale, bias = inputs[1], inputs[3], inputs[4], inputs[8]
            layers[path] = weight * scale.reshape(-1, 1, 1, 1), bias * input_scale * scale
    network = Network().eval()
    for path, (weight, bias) in layers.items():
        convolution = network.get_submodule(path)
        norm = network.get_submodule(path.removesuffix("0") + "1")
        convolution.weight.data = torch.tensor(weight)
        norm.running_mean = torch.tensor(-bias)
    return network


def micro_ap(model: bytes, held_back: Sequence[Pair], references: Sequence[str], jobs: int | None) -> float:
    """Search all of the `references` for the held-back queries, and return the micro-AP that the model gets."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "model.onnx").write_bytes(model)
        with Library(folder / "library", model=folder / "model.onnx", jobs=jobs) as library:
            library.add(references)
            matches = list(library.match_many(sorted({pair.query for pair in held_back}), threshold=0))
        # A query with no copy on the list may copy a reference that nobody was shown, so only its listed pairs count.
        listed = {(pair.query, pair.reference) for pair in held_back}
        settled = {pair.query for pair in held_back if pair.is_copy or not pair.reference}
        rows = [
            match.record()
            for match in matches
            if match.query != match.reference and (match.query in settled or (match.query, match.reference) in listed)
        ]
        if not listed & {(match.query, match.reference) for match in matches}:
            return 0.0
        write_table(folder / "matches.csv", ("query", "reference", "score"), rows)
        write_table(folder / "truth.csv", ("query", "reference", "is_copy"), map(asdict, held_back))
        return score(folder / "truth.csv", folder / "matches.csv").overall.figures.values["micro_ap"] or 0.0
