"""Moves a FAISS index to the GPU."""

import threading
from functools import cache
from typing import Any

import numpy as np

from zsl_runtime.backends.nvidia.gpus import Gpu
from zsl_runtime.core.arrays import Floats
from zsl_runtime.core.errors import DeviceError, cause_of

MOST_RESULTS = 2048  # FAISS's limit on a GPU
_OLDEST_CAPABILITY = 7.0
# FAISS would reserve up to 1.5 GB and 256 MB.
_SCRATCH_BYTES, _PINNED_BYTES = 64 << 20, 4 << 20


class GpuIndex:
    def __init__(self, index: Any, gpu: Gpu) -> None:
        """A copy of the flat `index`. Raises `DeviceError` unless it finds what that finds."""
        import faiss

        if gpu.is_integrated:
            raise DeviceError("FAISS has no GPU build for a Jetson")
        if float(gpu.capability) < _OLDEST_CAPABILITY:  # FAISS would abort the process
            raise DeviceError("FAISS has no kernels for a GPU this old")
        if not hasattr(faiss, "StandardGpuResources") or faiss.get_num_gpus() <= gpu.index:
            raise DeviceError("this FAISS sees no GPU. Install faiss-gpu in place of faiss-cpu")
        probe, count = index.reconstruct(index.ntotal - 1)[None], min(index.ntotal, 8)
        try:
            resources, self._lock = _resources(gpu.index)
            with self._lock:
                self._index = faiss.index_cpu_to_gpu(resources, gpu.index, index)
            found = self.search(probe, count)[0]
        except RuntimeError as error:
            raise DeviceError(f"FAISS failed on the GPU: {cause_of(error).splitlines()[0]}") from error
        expected = index.search(probe, count)[0]
        if not np.allclose(found, expected, rtol=0, atol=1e-4 * np.abs(expected).max()):
            raise DeviceError("FAISS gives other results on the GPU than on the CPU")

    def search(self, queries: Floats, count: int) -> tuple[Floats, Any]:
        with self._lock:  # not even reads are safe across threads
            found: tuple[Floats, Any] = self._index.search(queries, min(count, MOST_RESULTS))
        return found


@cache
def _resources(gpu_index: int) -> tuple[Any, threading.Lock]:
    import faiss

    resources = faiss.StandardGpuResources()
    resources.setTempMemory(_SCRATCH_BYTES)
    resources.setPinnedMemory(_PINNED_BYTES)
    return resources, threading.Lock()
