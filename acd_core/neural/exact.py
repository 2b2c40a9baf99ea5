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

# Queries are rounded to 7 bits, from 1 to 127 around this zero. With 8, the sums would overflow on some processors.
_QUERY_ZERO = np.array(64, np.uint8)
# Groups of this many descriptors are ranked first. The size affects only the speed.
_GROUP = 24


@cache
def _integer_product() -> onnxruntime.InferenceSession:
    """Return a matrix product in 8 bits, which numpy lacks. It is over twice as fast as one in floating point."""
    return open_session(resources.files("acd_core").joinpath("models/product.onnx").read_bytes())


class Exact:
    """The `Neighbours` of descriptors that have no index file. Rounding moves a cosine by up to about 0.01."""

    def __init__(self, descriptors: NDArray[np.int8]) -> None:
        self._columns = np.ascontiguousarray(descriptors.T)

    def search(self, queries: Floats, count: int) -> tuple[Integers, Floats]:
        scales = (_QUERY_ZERO - 1) / np.abs(queries).max(axis=1, keepdims=True)
        rounded = np.rint(queries * scales + _QUERY_ZERO).astype(np.uint8)
        (products,) = _integer_product().run(None, {"left": rounded, "right": self._columns, "left_zero": _QUERY_ZERO})
        n_queries, n_stored = products.shape
        row_starts = np.arange(n_queries)[:, None] * n_stored
        if (n_groups := n_stored // _GROUP) > 2 * count:
            # The nearest all lie in the groups with the greatest maxima, or among the few that are left over.
            maxima = products[:, : n_groups * _GROUP].reshape(n_queries, _GROUP, n_groups).max(axis=1)
            members = _greatest(maxima, count)[:, :, None] + np.arange(_GROUP) * n_groups
            left_over = np.tile(np.arange(n_groups * _GROUP, n_stored), (n_queries, 1))
            shortlist = np.hstack([members.reshape(n_queries, -1), left_over])
            nearest = np.take_along_axis(shortlist, _greatest(products.take(shortlist + row_starts), count), axis=1)
        else:
            nearest = _greatest(products, count)
        return nearest, (products.take(nearest + row_starts) / (scales * INT8_SCALE)).astype(np.float32)


def _greatest(values: NDArray[np.int32], count: int) -> Integers:
    return np.argpartition(values, -count, axis=1)[:, -count:]
