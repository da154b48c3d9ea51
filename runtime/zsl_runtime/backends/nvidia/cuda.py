"""The calls of the CUDA runtime that an engine needs. Each raises on failure, and is undone on closing."""

import ctypes
import math
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from zsl_runtime.core.errors import DeviceError, OutOfGpuMemoryError


class Cuda:
    def __init__(self, runtime: Any, index: int) -> None:
        """`runtime` is `cuda.bindings.runtime`."""
        self._api, self._index, self._undo = runtime, index, ExitStack()
        self.select()

    def select(self) -> None:
        """Each thread has its own current GPU."""
        self._check(self._api.cudaSetDevice(self._index))

    def allocate(self, size_bytes: int) -> int:
        return int(self._acquire(self._api.cudaMalloc(size_bytes), self._api.cudaFree))

    def pinned(self, shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
        """Host memory that can be copied while the GPU computes. The array dies with this object."""
        size = math.prod(shape) * np.dtype(dtype).itemsize
        address = int(self._acquire(self._api.cudaMallocHost(size), self._api.cudaFreeHost))
        array: NDArray[Any] = (
            np.ctypeslib.as_array((ctypes.c_uint8 * size).from_address(address)).view(dtype).reshape(shape)
        )
        array.fill(0)
        return array

    def stream(self) -> Any:
        api = self._api
        return self._acquire(api.cudaStreamCreateWithFlags(api.cudaStreamNonBlocking), api.cudaStreamDestroy)

    def event(self) -> Any:
        api = self._api
        return self._acquire(api.cudaEventCreateWithFlags(api.cudaEventDisableTiming), api.cudaEventDestroy)

    def upload(self, target: int, source: NDArray[Any], stream: Any) -> None:
        way = self._api.cudaMemcpyKind.cudaMemcpyHostToDevice
        self._check(self._api.cudaMemcpyAsync(target, source.ctypes.data, source.nbytes, way, stream))

    def download(self, target: NDArray[Any], source: int, stream: Any) -> None:
        way = self._api.cudaMemcpyKind.cudaMemcpyDeviceToHost
        self._check(self._api.cudaMemcpyAsync(target.ctypes.data, source, target.nbytes, way, stream))

    def record(self, event: Any, stream: Any) -> None:
        self._check(self._api.cudaEventRecord(event, stream))

    def hold(self, stream: Any, event: Any) -> None:
        """The stream waits for the event's latest recording."""
        self._check(self._api.cudaStreamWaitEvent(stream, event, 0))

    def sleep_in_waits(self) -> None:
        """By default a wait spins, on a core that could decode. A host program may have settled this."""
        with suppress(DeviceError):
            self._check(self._api.cudaSetDeviceFlags(self._api.cudaDeviceScheduleBlockingSync))

    def wait(self, stream: Any) -> None:
        """Not on an event: JetPack 6's bindings hold the GIL during that."""
        self._check(self._api.cudaStreamSynchronize(stream))

    def capture(self, stream: Any, enqueue: Callable[[], bool]) -> Any | None:
        """What `enqueue` puts on the stream, as a CUDA graph. None if it cannot be captured."""
        api = self._api
        self._check(
            api.cudaStreamBeginCapture(stream, api.cudaStreamCaptureMode.cudaStreamCaptureModeThreadLocal)
        )
        enqueued = enqueue()
        try:
            graph = self._acquire(api.cudaStreamEndCapture(stream), api.cudaGraphDestroy)
            return (
                self._acquire(api.cudaGraphInstantiate(graph, 0), api.cudaGraphExecDestroy)
                if enqueued
                else None
            )
        except DeviceError:
            return None

    def launch(self, graph: Any, stream: Any) -> None:
        self._check(self._api.cudaGraphLaunch(graph, stream))

    def drain(self) -> None:
        """Waits for all work, without raising."""
        self._api.cudaSetDevice(self._index)
        self._api.cudaDeviceSynchronize()

    def close(self) -> None:
        self.drain()
        self._undo.close()

    def _acquire(self, result: tuple[Any, ...], release: Callable[[Any], object]) -> Any:
        self._check(result)
        self._undo.callback(release, result[1])
        return result[1]

    def _check(self, result: tuple[Any, ...]) -> None:
        status, statuses = result[0], self._api.cudaError_t
        if status == statuses.cudaSuccess:
            return
        self._api.cudaGetLastError()  # or TensorRT would find it later, and take it for its own
        if status == statuses.cudaErrorMemoryAllocation:
            raise OutOfGpuMemoryError
        remedy = ". Update the driver, or install the packages for its CUDA version"
        raise DeviceError(
            f"CUDA failed: {self._api.cudaGetErrorString(status)[1].decode()}"
            + (remedy if status == statuses.cudaErrorInsufficientDriver else "")
        )
