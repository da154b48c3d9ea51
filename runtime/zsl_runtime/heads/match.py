"""The match scorer: exact inner-product search in FAISS."""

import numpy as np
from numpy.typing import ArrayLike

from zsl_runtime.backends.flat_index import FlatIndex
from zsl_runtime.backends.nvidia.gpus import Gpu
from zsl_runtime.core.arrays import Floats, Reals

_LEFT_OUT = -1e4  # the score of a row beyond those that a GPU returns, from the lowest of them


class MatchScorer:
    """Row i scores <vectors[i], image vector> + biases[i]."""

    def __init__(self, vectors: Floats, biases: ArrayLike, gpu: Gpu | None = None) -> None:
        self._biases, self._count = np.asarray(biases, np.float64), len(vectors)
        self._has_bias_column = bool(gpu and self._biases.ndim)
        if self._has_bias_column:  # so that the rows which a GPU returns are the best ones
            vectors, self._biases = np.column_stack([vectors, self._biases]).astype(np.float32), np.zeros(())
        self._index = FlatIndex(vectors, by_inner_product=True, gpu=gpu)

    def scores(self, images: Floats) -> Reals:
        """(images, rows), in float32 unless each row has a bias of its own."""
        if self._has_bias_column:
            images = np.column_stack([images, np.ones(len(images), np.float32)])
        products = self._searched(images) if self._index.is_on_gpu else self._index.products(images)
        scores: Reals = products.astype(np.float64) if self._biases.ndim else products
        scores += self._biases.astype(scores.dtype)
        return scores

    def _searched(self, images: Floats) -> Floats:
        best, rows = self._index.search_all(images, self._count)
        products = np.repeat(best[:, -1:] + np.float32(_LEFT_OUT), self._count, axis=1)
        np.put_along_axis(products, rows, best, axis=1)
        return products
