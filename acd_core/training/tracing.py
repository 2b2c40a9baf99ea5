"""Converts a torch network to ONNX by tracing it."""

from __future__ import annotations

import io
import warnings
from collections.abc import Mapping, Sequence

import torch


def to_onnx(network: torch.nn.Module, input_name: str, width: int, output_names: Sequence[str]) -> bytes:
    """Return the ONNX file of a network whose one input is shaped (1, any length, width).

    The network is left on the CPU, in evaluation mode. This function needs the `onnx` package.
    """
    return traced(network, {input_name: torch.ones(1, 64, width)}, {input_name: {1: "n_frames"}}, output_names)


def traced(
    network: torch.nn.Module,
    inputs: Mapping[str, torch.Tensor],
    free_axes: Mapping[str, Mapping[int, str]],
    output_names: Sequence[str],
) -> bytes:
    """Return the ONNX file of a network, traced on the example `inputs`. Only the `free_axes` may vary in size."""
    file = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        # The tracing exporter is deprecated, but it needs no further packages and leaves the length of time free.
        torch.onnx.export(
            network.cpu().eval(),
            tuple(inputs.values()),
            file,  # type: ignore[arg-type]
            input_names=list(inputs),
            output_names=list(output_names),
            dynamic_axes=free_axes,
            opset_version=17,
            dynamo=False,
        )
    return file.getvalue()
