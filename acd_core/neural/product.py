"""A matrix product in 8 bits, which numpy lacks. It is over twice as fast as one in floating point."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from acd_core.neural.model import shipped_session

# The left matrix is held as unsigned bytes around this zero.
_LEFT_ZERO = np.array(128, np.uint8)
# The right matrix must stay within 7 bits. With 8, the sums would overflow on some processors.
MAX_RIGHT = 63


def as_left(matrices: NDArray[np.int8]) -> NDArray[np.uint8]:
    """Convert matrices to the form that `multiply` takes on its left."""
    return matrices.view(np.uint8) + _LEFT_ZERO


def multiply(left: NDArray[np.uint8], right: NDArray[np.int8]) -> NDArray[np.int32]:
    """Multiply a stack of matrices shaped (n_pairs, m, k) by one shaped (n_pairs, k, n)."""
    inputs = {"left": left, "right": right, "left_zero": _LEFT_ZERO}
    products: NDArray[np.int32] = shipped_session("models/product.onnx").run(None, inputs)[0]
    return products
