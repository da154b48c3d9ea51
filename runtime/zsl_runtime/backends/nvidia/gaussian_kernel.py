"""The distances to Gaussians' means as a numba CUDA kernel, a thread for each class."""

import math
import threading
import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any
from unittest import mock

import numpy as np
from numba import cuda, float32

from zsl_runtime.backends.nvidia.gpus import Gpu
from zsl_runtime.core.arrays import Floats
from zsl_runtime.core.errors import DeviceError, cause_of

_THREADS_A_BLOCK = 128


def squared_distances(point: Any, columns: Any, result: Any) -> None:
    """`columns` is (size, classes), so that neighbouring threads read neighbouring memory."""
    row = cuda.grid(1)
    if row < result.size:
        total = float32(0)  # a bare literal would make it float64, which most GPUs do slowly
        for column in range(point.size):
            gap = point[column] - columns[column, row]
            total += gap * gap
        result[row] = total


def with_row_stack() -> AbstractContextManager[object]:
    """numba-cuda's first compilation looks up this alias, which NumPy 2.5 dropped (NVIDIA/numba-cuda#907)."""
    if hasattr(np, "row_stack"):
        return nullcontext()
    return mock.patch.object(np, "row_stack", np.vstack, create=True)


class GpuDistances:
    def __init__(self, means: Floats, on_cpu: Callable[[Floats], Any], gpu: Gpu) -> None:
        """Raises `DeviceError` unless it gives what `on_cpu` gives."""
        self._lock = threading.Lock()
        try:
            with warnings.catch_warnings(), with_row_stack():
                warnings.simplefilter("ignore")  # that a launch this small leaves most of the GPU idle
                self._gpu = cuda.gpus[gpu.index]
                with self._gpu:
                    self._columns = cuda.to_device(np.ascontiguousarray(means.T))
                    self._point = cuda.to_device(means[0].copy())
                    self._result = cuda.to_device(np.zeros(len(means), np.float32))
                    self._launch = cuda.jit(squared_distances)[
                        math.ceil(len(means) / _THREADS_A_BLOCK), _THREADS_A_BLOCK
                    ]
                found = self.squared(means[-1])
        except Exception as error:  # numba, NVVM and the driver each have their own
            cause = cause_of(error).strip().splitlines()[0]
            raise DeviceError(f"numba cannot use the GPU ({cause})") from error
        if not np.allclose(found, on_cpu(means[-1]), rtol=1e-4, atol=1e-6):
            raise DeviceError("numba's kernel gives other results on the GPU than on the CPU")

    def squared(self, point: Floats) -> Floats:
        with self._lock, self._gpu:
            self._point.copy_to_device(point)
            self._launch(self._point, self._columns, self._result)
            squared: Floats = self._result.copy_to_host()
        return squared
