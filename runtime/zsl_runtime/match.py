"""The match scorer: exact inner-product search in FAISS."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from zsl_runtime.arrays import Floats


class MatchScorer:
    """Row i scores <vectors[i], image vector> + biases[i]."""

    def __init__(self, vectors: Floats, biases: ArrayLike) -> None:
        import faiss

        self._index = faiss.IndexFlatIP(vectors.shape[1])
        self._index.add(vectors)
        self._biases = np.asarray(biases, np.float64)
        self._set_threads = faiss.omp_set_num_threads

    def scores(self, image_vector: Floats) -> NDArray[np.float64]:
        self._set_threads(1)  # for the calling thread; the other cores are busy with other images
        products, rows = self._index.search(image_vector[None], self._index.ntotal)
        scores = np.empty(self._index.ntotal)
        scores[rows[0]] = products[0]
        return scores + self._biases
