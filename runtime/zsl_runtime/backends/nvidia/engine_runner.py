"""Runs a TensorRT engine.

A batch goes to a lane: an execution context of one fixed size, with its own stream and buffers. Nothing about
a context changes after set-up, as a CUDA graph requires. The lanes share one block of scratch memory, so they
compute in turn, while their copies overlap with that.
"""

import threading
import weakref
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from zsl_runtime.backends.cpu import Batch
from zsl_runtime.backends.nvidia.cuda import Cuda
from zsl_runtime.backends.nvidia.engine_builder import faults_of
from zsl_runtime.core.arrays import Floats
from zsl_runtime.core.errors import DeviceError, OutOfGpuMemoryError

_SMALL_SIZES = (1, 4, 16)
_LARGEST_CAPTURED = 4  # up to here, launching kernels costs about as much as running them


@dataclass
class _Lane:
    context: Any
    stream: Any
    inputs: NDArray[Any]
    outputs: Floats
    device_inputs: int
    device_outputs: int
    graph: Any = None
    in_use: threading.Lock = field(default_factory=threading.Lock)


class EngineRunner:
    """For an engine from uint8 pixels to float32 vectors."""

    def __init__(self, trt: Any, runtime: Any, gpu_index: int, engine: bytes) -> None:
        self._trt, self._faults, self._cuda = trt, faults_of(trt), Cuda(runtime, gpu_index)
        self._cuda.sleep_in_waits()
        self._runtime = trt.Runtime(self._faults.logger)
        self._engine = self._runtime.deserialize_cuda_engine(engine)
        if self._engine is None:
            raise self._faults.error("load its engine")
        names = [self._engine.get_tensor_name(index) for index in range(self._engine.num_io_tensors)]
        self._input, self._output = sorted(
            names, key=lambda name: self._engine.get_tensor_mode(name) != trt.TensorIOMode.INPUT
        )
        self.batch_size, *self._image_shape = tuple(self._engine.get_tensor_profile_shape(self._input, 0)[2])
        self._enqueuing, self._turns = threading.Lock(), 0
        self._lanes: list[_Lane] = []
        weakref.finalize(
            self, _release, self._cuda, self._lanes
        ).atexit = False  # the driver may be gone then
        while True:
            try:
                self._set_up()
                return
            except DeviceError as error:
                _release(self._cuda, self._lanes)
                if not isinstance(error, OutOfGpuMemoryError) or self.batch_size == 1:
                    raise
            self.batch_size //= 2

    @property
    def trial_sizes(self) -> list[int]:
        return [len(lane.inputs) for lane in self._lanes]

    def run(self, batch: Batch) -> Floats:
        if batch[0].dtype != np.uint8 or list(batch[0].shape) != self._image_shape:
            raise ValueError(
                f"The engine takes uint8 {self._image_shape}, not {batch[0].dtype} {batch[0].shape}."
            )
        self._cuda.select()
        starts = range(0, len(batch), self.batch_size)
        return np.concatenate([self._run(batch[start : start + self.batch_size]) for start in starts])

    def _run(self, batch: Batch) -> Floats:
        cuda, count, lane = self._cuda, len(batch), self._lane_for(len(batch))
        with lane.in_use:
            lane.inputs[:count] = batch  # the rest keeps old images, whose rows are not read
            cuda.upload(lane.device_inputs, lane.inputs, lane.stream)
            with self._enqueuing:
                cuda.hold(lane.stream, self._scratch_free)
                self._enqueue(lane)
                cuda.record(self._scratch_free, lane.stream)
            cuda.download(lane.outputs, lane.device_outputs, lane.stream)
            self._cuda.wait(lane.stream)
            return lane.outputs[:count].copy()

    def _lane_for(self, count: int) -> _Lane:
        """The smallest that fits. Twins take turns."""
        size = min(size for size in self.trial_sizes if size >= count)
        twins = [lane for lane in self._lanes if len(lane.inputs) == size]
        with self._enqueuing:
            self._turns += len(twins) > 1
            return twins[self._turns % len(twins)]

    def _enqueue(self, lane: _Lane) -> None:
        if lane.graph is not None:
            self._cuda.launch(lane.graph, lane.stream)
        elif not lane.context.execute_async_v3(int(lane.stream)):
            raise self._faults.error("run its engine")

    def _set_up(self) -> None:
        sizes = [size for size in _SMALL_SIZES if size < self.batch_size] + [self.batch_size] * 2
        self._lanes += [self._lane(size) for size in sizes]
        needs = [lane.context.update_device_memory_size_for_shapes() for lane in self._lanes]
        scratch_bytes = (
            max(needs) if all(needs) else max(self._engine.device_memory_size_v2, 1)
        )  # 0: it cannot tell
        scratch, self._scratch_free = self._cuda.allocate(scratch_bytes), self._cuda.event()
        for lane in self._lanes:
            if self._trt.__version__.startswith(
                "10."
            ):  # where the newer call may crash: NVIDIA/TensorRT#4302
                lane.context.device_memory = scratch
            else:
                lane.context.set_device_memory(scratch, scratch_bytes)
            self._enqueue(lane)  # a first run does lazy set-up, which cannot be captured
            self._cuda.wait(lane.stream)
            if len(lane.inputs) <= _LARGEST_CAPTURED:
                lane.graph = self._capture(lane)

    def _capture(self, lane: _Lane) -> Any | None:
        return self._cuda.capture(lane.stream, lambda: lane.context.execute_async_v3(int(lane.stream)))

    def _lane(self, size: int) -> _Lane:
        cuda, shape = self._cuda, (size, *self._image_shape)
        context = self._engine.create_execution_context(
            self._trt.ExecutionContextAllocationStrategy.USER_MANAGED
        )
        if context is None or not context.set_input_shape(self._input, shape):
            raise self._faults.error(f"prepare a batch of {size}")
        inputs = cuda.pinned(shape, np.uint8)
        outputs = cuda.pinned(tuple(context.get_tensor_shape(self._output)), np.float32)
        addresses = [cuda.allocate(inputs.nbytes), cuda.allocate(outputs.nbytes)]
        if not all(map(context.set_tensor_address, (self._input, self._output), addresses)):
            raise self._faults.error("use its buffers")
        return _Lane(context, cuda.stream(), inputs, outputs, addresses[0], addresses[1])


def _release(cuda: Cuda, lanes: list[_Lane]) -> None:
    cuda.drain()
    lanes.clear()
    cuda.close()
