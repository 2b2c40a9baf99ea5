"""A matrix product in 8 bits, which numpy lacks. It is over twice as fast as one in floating point."""

from __future__ import annotations

from functools import cache
from importlib import resources

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from acd_core.neural.model import open_session

# The left matrix is held as unsigned bytes around this zero.
_LEFT_ZERO = np.array(128, np.uint8)
# The right matrix must stay within 7 bits. With 8, the sums would overflow on some processors.
MAX_RIGHT = 63


@cache
def _session() -> onnxruntime.InferenceSession:
    return open_session(resources.files("acd_core").joinpath("models/product.onnx").read_bytes())


def as_left(matrices: NDArray[np.int8]) -> NDArray[np.uint8]:
    """Convert matrices to the form that `multiply` takes on its left."""
    return matrices.view(np.uint8) + _LEFT_ZERO


def multiply(left: NDArray[np.uint8], right: NDArray[np.int8]) -> NDArray[np.int32]:
    """Multiply a stack of matrices shaped (n_pairs, m, k) by one shaped (n_pairs, k, n)."""
    products: NDArray[np.int32] = _session().run(None, {"left": left, "right": right, "left_zero": _LEFT_ZERO})[0]
    return products
