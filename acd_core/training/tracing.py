"""Converts a torch network to ONNX by tracing it."""

from __future__ import annotations

import io
import warnings
from collections.abc import Sequence

import torch


def to_onnx(network: torch.nn.Module, input_name: str, width: int, output_names: Sequence[str]) -> bytes:
    """Return the ONNX file of a network whose one input is shaped (1, any length, width).

    The network is left on the CPU, in evaluation mode. This function needs the `onnx` package.
    """
    file = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        # The tracing exporter is deprecated, but it needs no further packages and leaves the length of time free.
        torch.onnx.export(
            network.cpu().eval(),
            (torch.ones(1, 64, width),),
            file,  # type: ignore[arg-type]
            input_names=[input_name],
            output_names=list(output_names),
            dynamic_axes={input_name: {1: "n_frames"}},
            opset_version=17,
            dynamo=False,
        )
    return file.getvalue()
