"""Exact search in NumPy, with the results of FAISS's flat indexes."""

from typing import Any

import numpy as np

from zsl_runtime.core.arrays import Floats

_QUERIES_AT_ONCE = 256


class NumpyIndex:
    def __init__(self, vectors: Floats, by_inner_product: bool) -> None:
        self._rows, self._by_inner_product = np.array(vectors, np.float32), by_inner_product
        self._squared_lengths = np.square(self._rows).sum(axis=1)

    def products(self, queries: Floats) -> Floats:
        """Each query goes alone, so that its last digits do not depend on its neighbours."""
        products: Floats = (queries[:, None] @ self._rows.T)[:, 0]
        return products

    def search(self, queries: Floats, count: int) -> tuple[Floats, Any]:
        blocks = np.split(queries, range(_QUERIES_AT_ONCE, len(queries), _QUERIES_AT_ONCE))
        values, rows = zip(*(self._search_block(block, count) for block in blocks), strict=True)
        return np.concatenate(values), np.concatenate(rows)

    def _search_block(self, queries: Floats, count: int) -> tuple[Floats, Any]:
        values = queries @ self._rows.T
        if not self._by_inner_product:
            values = (np.square(queries).sum(axis=1)[:, None] + self._squared_lengths - 2 * values).clip(0)
        costs = -values if self._by_inner_product else values
        rows = np.argpartition(costs, count - 1)[:, :count]
        rows = np.take_along_axis(rows, np.take_along_axis(costs, rows, 1).argsort(), 1)
        return np.take_along_axis(values, rows, 1), rows
