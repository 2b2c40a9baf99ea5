"""Finds nearest neighbours by comparing each query with every stored descriptor."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from acd_core.audio import Floats, Integers
from acd_core.neural.features import INT8_SCALE
from acd_core.neural.product import MAX_RIGHT, as_left, multiply

# Groups of this many descriptors are ranked first. The size affects only the speed.
_GROUP = 24


class Exact:
    """The `Neighbours` of descriptors that have no index file. Rounding moves a cosine by up to about 0.01."""

    def __init__(self, descriptors: NDArray[np.int8]) -> None:
        self._rows = as_left(descriptors)

    def search(self, queries: Floats, count: int) -> tuple[Integers, Floats]:
        scales = MAX_RIGHT / np.abs(queries).max(axis=1, keepdims=True)
        columns = np.rint(queries * scales).T.astype(np.int8, order="C")
        # With the stored descriptors on the left, they are read from memory once, in order.
        (products,) = multiply(self._rows[None], columns[None])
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
