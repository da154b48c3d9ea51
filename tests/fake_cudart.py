"""Stands in for `cuda.bindings.runtime`. `test_fakes.py` holds it to the real signatures.

Work on a stream happens as late as it may, so that a missing wait or a reused buffer gives wrong data.
"""

import ctypes
import threading
from collections import deque
from enum import IntEnum
from itertools import count

cudaStreamNonBlocking, cudaDeviceScheduleBlockingSync, cudaEventDisableTiming = 1, 4, 2
cudaError_t = IntEnum(
    "cudaError_t",
    {
        "cudaSuccess": 0,
        "cudaErrorMemoryAllocation": 2,
        "cudaErrorInsufficientDriver": 35,
        "cudaErrorIllegalAddress": 700,
        "cudaErrorStreamCaptureInvalidated": 901,
    },
)
cudaMemcpyKind = IntEnum("cudaMemcpyKind", {"cudaMemcpyHostToDevice": 1, "cudaMemcpyDeviceToHost": 2})
cudaStreamCaptureMode = IntEnum("cudaStreamCaptureMode", {"cudaStreamCaptureModeThreadLocal": 1})
_OK = cudaError_t.cudaSuccess


class Machine:
    def __init__(self):
        self.free_bytes, self.fault, self.can_capture = 1 << 40, None, True
        self.device, self.pinned, self.handles = {}, {}, {}
        self.capturing, self.launches = {}, 0
        self.lock, self.thread, self.numbers = threading.RLock(), threading.local(), count(1)

    @property
    def held(self):
        return len(self.device) + len(self.pinned) + len(self.handles)

    def new(self, thing):
        self.handles[number := next(self.numbers)] = thing
        return _OK, number

    def enqueue(self, stream, work):
        assert hasattr(self.thread, "gpu"), "this thread has not chosen its GPU"
        assert stream, "the default stream would serialise everything"
        self.capturing.get(stream, self.handles[stream]).append(work)

    def reach(self, mark):
        while not mark["passed"]:
            mark["stream"].popleft()()


machine = Machine()


def _allocate(pool, size):
    buffer = ctypes.create_string_buffer(b"\xff" * size, size)
    pool[ctypes.addressof(buffer)] = buffer
    return _OK, ctypes.addressof(buffer)


def _destroy(handle):
    del machine.handles[handle]
    return (_OK,)


def cudaSetDevice(device):
    machine.thread.gpu = device
    return (machine.fault or _OK,)


def cudaMalloc(size):
    if size > machine.free_bytes:
        return cudaError_t.cudaErrorMemoryAllocation, None
    machine.free_bytes -= size
    return _allocate(machine.device, size)


def cudaFree(devPtr):
    machine.free_bytes += len(machine.device.pop(devPtr))
    return (_OK,)


def cudaMallocHost(size):
    return _allocate(machine.pinned, size)


def cudaFreeHost(ptr):
    del machine.pinned[ptr]
    return (_OK,)


def cudaMemcpyAsync(dst, src, count, kind, stream):
    host, device = (src, dst) if kind == cudaMemcpyKind.cudaMemcpyHostToDevice else (dst, src)
    assert count <= min(len(machine.pinned[host]), len(machine.device[device]))
    machine.enqueue(stream, lambda: ctypes.memmove(dst, src, count))
    return (_OK,)


def cudaStreamCreateWithFlags(flags):
    return machine.new(deque())


def cudaStreamDestroy(stream):
    return _destroy(stream)


def cudaEventCreateWithFlags(flags):
    return machine.new({"passed": True})


def cudaEventDestroy(event):
    return _destroy(event)


def cudaEventRecord(event, stream):
    with machine.lock:
        mark = machine.handles[event] = {"passed": False, "stream": machine.handles[stream]}
        machine.enqueue(stream, lambda: mark.update(passed=True))
    return (_OK,)


def cudaStreamWaitEvent(stream, event, flags):
    mark = machine.handles[event]
    machine.enqueue(stream, lambda: machine.reach(mark))
    return (_OK,)


def cudaSetDeviceFlags(flags):
    return (_OK,)


def cudaStreamSynchronize(stream):
    with machine.lock:
        while machine.handles[stream]:
            machine.handles[stream].popleft()()
    return (_OK,)


def cudaDeviceSynchronize():
    with machine.lock:
        for stream in [own for own in machine.handles.values() if isinstance(own, deque)]:
            while stream:
                stream.popleft()()
    return (_OK,)


def cudaStreamBeginCapture(stream, mode):
    machine.capturing[stream] = []
    return (_OK,)


def cudaStreamEndCapture(stream):
    work = machine.capturing.pop(stream)
    return machine.new(work) if machine.can_capture else (cudaError_t.cudaErrorStreamCaptureInvalidated, None)


def cudaGraphInstantiate(graph, flags):
    return machine.new(machine.handles[graph])


def cudaGraphLaunch(graphExec, stream):
    machine.launches += 1
    for work in machine.handles[graphExec]:
        machine.enqueue(stream, work() if getattr(work, "is_launch", False) else work)
    return (_OK,)


def cudaGraphDestroy(graph):
    return _destroy(graph)


def cudaGraphExecDestroy(graphExec):
    return _destroy(graphExec)


def cudaGetLastError():
    return (_OK,)


def cudaGetErrorString(error):
    return _OK, error.name.encode()
