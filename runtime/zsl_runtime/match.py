"""The match scorer: exact inner-product search over text vectors, in FAISS."""

import numpy as np
from numpy.typing import NDArray

from zsl_runtime.arrays import Floats
from zsl_runtime.manifest import HeadRecipe


class MatchScorer:
    def __init__(self, vectors: Floats, head: HeadRecipe) -> None:
        import faiss

        self._index = faiss.IndexFlatIP(vectors.shape[1])
        self._index.add(vectors)
        self._head = head
        self._set_threads = faiss.omp_set_num_threads

    def rank(self, image_vector: Floats) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
        """Every logit, best first, and the row of `vectors` that each belongs to."""
        self._set_threads(1)  # for the calling thread; the other cores are busy with other images
        cosines, rows = self._index.search(image_vector[None], self._index.ntotal)
        return cosines[0].astype(np.float64) * self._head.logit_scale + self._head.logit_bias, rows[0]
