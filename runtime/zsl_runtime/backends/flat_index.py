"""Exact search in FAISS, on the GPU if there is one and the index is large enough to gain."""

import sys
from typing import Any

import numpy as np

from zsl_runtime.backends.nvidia.faiss_gpu import GpuIndex
from zsl_runtime.backends.nvidia.gpus import Gpu
from zsl_runtime.core.arrays import Floats, is_traced
from zsl_runtime.core.errors import DeviceError
from zsl_runtime.core.progress import log

# A core scans this many numbers in about a millisecond, which is well above the cost of a call to the GPU.
FEWEST_NUMBERS_FOR_A_GPU = 4_000_000
_FEWEST_FOR_BLAS = 16  # more than a CPU's encoder finishes at once
_QUERIES_AT_ONCE = 256
# Elsewhere the wheels of FAISS and PyTorch each bring an OpenMP runtime, and a process with both crashes
# (pytorch/pytorch#149201). A host program may import PyTorch at any time, so FAISS is never loaded there.
_USES_FAISS = sys.platform == "linux"


class FlatIndex:
    def __init__(self, vectors: Floats, by_inner_product: bool, gpu: Gpu | None) -> None:
        self._index: Any
        if not _USES_FAISS:
            self._index = NumpyIndex(vectors, by_inner_product)
            return
        import faiss

        self._index = (faiss.IndexFlatIP if by_inner_product else faiss.IndexFlatL2)(vectors.shape[1])
        self._index.add(vectors)
        self._faiss = faiss
        if gpu and vectors.size >= FEWEST_NUMBERS_FOR_A_GPU:
            try:
                self._index = GpuIndex(self._index, gpu)
            except DeviceError as error:
                log.warning(f"Searching {len(vectors):,} vectors on the CPU, since {error}.")

    @property
    def is_on_gpu(self) -> bool:
        return isinstance(self._index, GpuIndex)

    def products(self, vectors: Floats) -> Floats:
        """(vectors, rows), on the CPU. `search` would spend half its time sorting them.

        Each vector goes alone, so that its last digits do not depend on its neighbours and no BLAS thread
        competes with the encoder. But an index too large for the CPU's cache is read once for a whole batch.
        """
        if isinstance(index := self._index_for(vectors), NumpyIndex):
            return index.products(vectors.astype(np.float32, copy=False))
        queries = np.ascontiguousarray(vectors, np.float32)
        if queries.shape[1:] != (index.d,):  # FAISS would read past their end
            raise ValueError(f"vectors of shape {queries.shape} for an index of {index.d} dimensions")
        rows, count, size, pointer = index.get_xb(), index.ntotal, index.d, self._faiss.swig_ptr
        if count * size >= FEWEST_NUMBERS_FOR_A_GPU and len(queries) >= _FEWEST_FOR_BLAS:
            products: Floats = queries @ self._faiss.rev_swig_ptr(rows, count * size).reshape(count, size).T
            return products
        products = np.empty((len(queries), count), np.float32)
        for query, result in zip(queries, products, strict=True):
            self._faiss.fvec_inner_products_ny(pointer(result), pointer(query), rows, size, count)
        return products

    def products_together(self, vectors: Floats) -> Floats:
        """As `products` in half the time, for vectors that always come together, and rows of unit length."""
        index = self._index
        if isinstance(index, NumpyIndex):
            return index.products(vectors)
        # Unlike NumPy's, the BLAS behind FAISS's distances can be kept to this thread.
        self._faiss.omp_set_num_threads(1)
        rows = self._faiss.rev_swig_ptr(index.get_xb(), index.ntotal * index.d).reshape(-1, index.d)
        squares = np.square(vectors).sum(axis=1, keepdims=True)
        products: Floats = (squares + 1 - self._faiss.pairwise_distances(vectors, rows)) / 2
        return products

    def search(self, vector: Floats, count: int) -> tuple[Floats, Any]:
        """Products or squared distances, best first, and their rows. A GPU returns 2,048 at most."""
        values, rows = self.search_all(vector[None], count)
        return values[0], rows[0]

    def search_all(self, vectors: Floats, count: int) -> tuple[Floats, Any]:
        """As `search`, in one call. On a CPU, a row's last digits may then depend on its neighbours."""
        if _USES_FAISS:
            self._faiss.omp_set_num_threads(1)  # for this thread; the other cores are busy with other images
        found: tuple[Floats, Any] = self._index_for(vectors).search(vectors, count)
        return found

    def _index_for(self, vectors: Floats) -> Any:
        index = self._index
        if _USES_FAISS and is_traced(vectors):
            return NumpyIndex(index.reconstruct_n(), index.metric_type == self._faiss.METRIC_INNER_PRODUCT)
        return index


class NumpyIndex:
    """It gives the results of FAISS's flat indexes, where FAISS cannot be loaded."""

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


def nearest_neighbours(points: Floats, count: int) -> tuple[Floats, Any]:
    """Each point's squared distances to its nearest, itself first, and their rows. On every core."""
    if not _USES_FAISS:
        return NumpyIndex(points, by_inner_product=False).search(points, count)
    import faiss

    found: tuple[Floats, Any] = faiss.knn(points, points, count)
    return found
