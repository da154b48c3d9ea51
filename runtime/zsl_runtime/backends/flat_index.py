"""Exact search in FAISS, on the GPU if there is one and the index is large enough to gain."""

from contextlib import suppress
from typing import Any

import numpy as np

from zsl_runtime.backends.nvidia.faiss_gpu import GpuIndex
from zsl_runtime.backends.nvidia.gpus import Gpu
from zsl_runtime.core.arrays import Floats
from zsl_runtime.core.errors import DeviceError

# A core scans this many numbers in about a millisecond, which is well above the cost of a call to the GPU.
FEWEST_NUMBERS_FOR_A_GPU = 4_000_000
_FEWEST_FOR_BLAS = 16  # more than a CPU's encoder finishes at once


class FlatIndex:
    def __init__(self, vectors: Floats, by_inner_product: bool, gpu: Gpu | None) -> None:
        import faiss

        self._index = (faiss.IndexFlatIP if by_inner_product else faiss.IndexFlatL2)(vectors.shape[1])
        self._index.add(vectors)
        self._faiss = faiss
        if gpu and vectors.size >= FEWEST_NUMBERS_FOR_A_GPU:
            with suppress(DeviceError):  # the CPU gives the same results; `doctor` says what is wrong
                self._index = GpuIndex(self._index, gpu)

    @property
    def is_on_gpu(self) -> bool:
        return isinstance(self._index, GpuIndex)

    def products(self, vectors: Floats) -> Floats:
        """(vectors, rows), on the CPU. `search` would spend half its time sorting them.

        Each vector goes alone, so that its last digits do not depend on its neighbours and no BLAS thread
        competes with the encoder. But an index too large for the CPU's cache is read once for a whole batch.
        """
        index, pointer = self._index, self._faiss.swig_ptr
        queries = np.ascontiguousarray(vectors, np.float32)
        if queries.shape[1:] != (index.d,):  # FAISS would read past their end
            raise ValueError(f"vectors of shape {queries.shape} for an index of {index.d} dimensions")
        rows, count, size = index.get_xb(), index.ntotal, index.d
        if count * size >= FEWEST_NUMBERS_FOR_A_GPU and len(queries) >= _FEWEST_FOR_BLAS:
            products: Floats = queries @ self._faiss.rev_swig_ptr(rows, count * size).reshape(count, size).T
            return products
        products = np.empty((len(queries), count), np.float32)
        for query, result in zip(queries, products, strict=True):
            self._faiss.fvec_inner_products_ny(pointer(result), pointer(query), rows, size, count)
        return products

    def search(self, vector: Floats, count: int) -> tuple[Floats, Any]:
        """Products or squared distances, best first, and their rows. A GPU returns 2,048 at most."""
        self._faiss.omp_set_num_threads(1)  # for this thread; the other cores are busy with other images
        values, rows = self._index.search(vector[None], count)
        return values[0], rows[0]
