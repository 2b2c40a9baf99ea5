"""Finds nearest neighbours by comparing each query with every stored descriptor."""

from __future__ import annotations

from functools import cache
from importlib import resources

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from acd_core.audio import Floats, Integers
from acd_core.neural.features import INT8_SCALE
from acd_core.neural.model import open_session

# The product takes the stored descriptors as unsigned bytes around this zero.
_STORED_ZERO = np.array(128, np.uint8)
# Queries are rounded to 7 bits. With 8, the sums would overflow on some processors.
_QUERY_PEAK = 63
# Groups of this many descriptors are ranked first. The size affects only the speed.
_GROUP = 24


@cache
def _integer_product() -> onnxruntime.InferenceSession:
    """Return a matrix product in 8 bits, which numpy lacks. It is over twice as fast as one in floating point."""
    return open_session(resources.files("acd_core").joinpath("models/product.onnx").read_bytes())


class Exact:
    """The `Neighbours` of descriptors that have no index file. Rounding moves a cosine by up to about 0.01."""

    def __init__(self, descriptors: NDArray[np.int8]) -> None:
        self._rows = descriptors.view(np.uint8) + _STORED_ZERO

    def search(self, queries: Floats, count: int) -> tuple[Integers, Floats]:
        scales = _QUERY_PEAK / np.abs(queries).max(axis=1, keepdims=True)
        columns = np.rint(queries * scales).T.astype(np.int8, order="C")
        # With the stored descriptors on the left, they are read from memory once, in order.
        (products,) = _integer_product().run(None, {"left": self._rows, "right": columns, "left_zero": _STORED_ZERO})
        n_stored, n_queries = products.shape

        def products_at(rows: Integers) -> NDArray[np.int32]:
            """Return each query's products with the stored descriptors in its own line of `rows`."""
            return np.asarray(products.take(rows * n_queries + np.arange(n_queries)[:, None]))

        if (n_groups := n_stored // _GROUP) > 2 * count:
            # The nearest all lie in the groups with the greatest maxima, or among the few that are left over.
            maxima = products[: n_groups * _GROUP].reshape(_GROUP, n_groups, n_queries).max(axis=0)
            members = _greatest(maxima.T, count)[:, :, None] + np.arange(_GROUP) * n_groups
            left_over = np.tile(np.arange(n_groups * _GROUP, n_stored), (n_queries, 1))
            shortlist = np.hstack([members.reshape(n_queries, -1), left_over])
            nearest = np.take_along_axis(shortlist, _greatest(products_at(shortlist), count), axis=1)
        else:
            nearest = _greatest(products.T, count)
        return nearest, (products_at(nearest) / (scales * INT8_SCALE)).astype(np.float32)


def _greatest(values: NDArray[np.int32], count: int) -> Integers:
    return np.argpartition(values, -count, axis=1)[:, -count:]
