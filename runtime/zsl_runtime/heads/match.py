"""The match scorer: exact inner-product search in FAISS."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from zsl_runtime.backends.flat_index import FlatIndex
from zsl_runtime.backends.nvidia.gpus import Gpu
from zsl_runtime.core.arrays import Floats

_LEFT_OUT = -1e4  # the score of a row beyond those that a GPU returns, from the lowest of them


class MatchScorer:
    """Row i scores <vectors[i], image vector> + biases[i]."""

    def __init__(self, vectors: Floats, biases: ArrayLike, gpu: Gpu | None = None) -> None:
        self._biases, self._count = np.asarray(biases, np.float64), len(vectors)
        self._has_bias_column = bool(gpu and self._biases.ndim)
        if self._has_bias_column:  # so that the rows which a GPU returns are the best ones
            vectors, self._biases = np.column_stack([vectors, self._biases]).astype(np.float32), np.zeros(())
        self._index = FlatIndex(vectors, by_inner_product=True, gpu=gpu)

    def scores(self, image_vector: Floats) -> NDArray[np.float64]:
        query = np.append(image_vector, np.float32(1)) if self._has_bias_column else image_vector
        if self._index.is_on_gpu:
            products, rows = self._index.search(query, self._count)
            scores: NDArray[np.float64] = np.full(self._count, float(products[-1]) + _LEFT_OUT)
            scores[rows] = products
        else:
            scores = self._index.products(query).astype(np.float64)
        scores += self._biases
        return scores
