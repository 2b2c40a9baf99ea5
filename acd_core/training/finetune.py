"""Starting from a finished model, and checking on held-back pairs that the result is no worse."""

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
    """Undo the export. Each batch norm was folded into its convolution, so here it only adds the bias."""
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
        convolution, norm = network.get_submodule(path), network.get_submodule(path.removesuffix("0") + "1")
        convolution.weight.data, norm.running_mean = torch.tensor(weight), torch.tensor(-bias)
    return network


def micro_ap(model: bytes, held_back: Sequence[Pair], references: Sequence[str], jobs: int | None) -> float:
    """Search all of the pairs' references for the held-back queries."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "model.onnx").write_bytes(model)
        with Library(folder / "library", model=folder / "model.onnx", jobs=jobs) as library:
            library.add(references)
            matches = list(library.match_many(sorted({pair.query for pair in held_back}), threshold=0))
        # A query with no copy on the list may have one that nobody was shown, so only its listed pairs count.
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
