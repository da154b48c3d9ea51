"""Finding GPUs, and our wrapper of the CUDA runtime, against NVIDIA's own bindings."""

import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest

from helpers import run
from zsl_runtime.backends.nvidia import gpus
from zsl_runtime.backends.nvidia.cuda import Cuda
from zsl_runtime.core.errors import DeviceError, OutOfGpuMemoryError

runtime = pytest.importorskip("cuda.bindings.runtime")

BATCH = np.random.default_rng(0).integers(0, 256, (64, 224, 224, 3), np.uint8)


@pytest.fixture
def cuda(gpu):
    with closing(Cuda(runtime, gpu.index)) as opened:
        opened.sleep_in_waits()
        yield opened


def buffers(cuda):
    return cuda.pinned(BATCH.shape, np.uint8), cuda.allocate(BATCH.nbytes), cuda.pinned(BATCH.shape, np.uint8)


def test_each_gpu_is_described_as_the_runtime_sees_it(gpu):
    assert len(gpus.find_gpus()) == runtime.cudaGetDeviceCount()[1]
    for found in gpus.find_gpus():
        real = runtime.cudaGetDeviceProperties(found.index)[1]
        assert (found.name, found.capability) == (real.name.decode(), f"{real.major}.{real.minor}")
        assert (found.memory_bytes, found.is_integrated) == (real.totalGlobalMem, bool(real.integrated))
    major, minor = map(int, gpu.driver_cuda.split("."))
    assert 1000 * major + 10 * minor == runtime.cudaDriverGetVersion()[1]


def test_hidden_gpus_are_no_error(gpu):
    script = "from zsl_runtime.backends.nvidia.gpus import find_gpus; print(find_gpus())"
    assert run(script, program=[sys.executable, "-c"], env={"CUDA_VISIBLE_DEVICES": ""}).stdout == "()\n"


def test_a_stream_waits_for_another_and_for_its_pinned_copies_on_any_thread(cuda):
    (source, on_gpu, target), first, second, uploaded = (
        buffers(cuda),
        cuda.stream(),
        cuda.stream(),
        cuda.event(),
    )
    memory = runtime.cudaPointerGetAttributes(source.ctypes.data)[1].type
    assert memory == runtime.cudaMemoryType.cudaMemoryTypeHost

    def round_trip(shift):
        cuda.select()
        source[:] = BATCH + shift
        cuda.upload(on_gpu, source, first)
        cuda.record(uploaded, first)
        cuda.hold(second, uploaded)
        cuda.download(target, on_gpu, second)
        cuda.wait(second)
        return np.array_equal(target, BATCH + shift)

    with ThreadPoolExecutor(1) as pool:
        assert all(pool.map(round_trip, range(10)))


def test_a_captured_graph_runs_only_when_launched_and_on_the_buffers_of_then(cuda):
    (source, on_gpu, target), stream = buffers(cuda), cuda.stream()

    def enqueue():
        cuda.upload(on_gpu, source, stream)
        cuda.download(target, on_gpu, stream)
        return True

    source[:] = BATCH
    graph = cuda.capture(stream, enqueue)
    cuda.wait(stream)
    assert not target.any()
    for shift in range(3):
        source[:] = BATCH + shift
        cuda.launch(graph, stream)
        cuda.wait(stream)
        assert np.array_equal(target, source)


def test_work_that_cannot_be_captured_leaves_the_stream_usable(cuda):
    (source, on_gpu, target), stream = buffers(cuda), cuda.stream()
    assert cuda.capture(stream, lambda: False) is None
    assert cuda.capture(stream, lambda: bool(runtime.cudaStreamSynchronize(stream))) is None
    source[:] = BATCH
    cuda.upload(on_gpu, source, stream)
    cuda.download(target, on_gpu, stream)
    cuda.wait(stream)
    assert np.array_equal(target, BATCH)


def test_failures_are_named_and_leave_no_error_behind(cuda, gpu):
    with pytest.raises(OutOfGpuMemoryError):
        cuda.allocate(2 * gpu.memory_bytes)
    with pytest.raises(DeviceError, match="invalid device"):
        Cuda(runtime, len(gpus.find_gpus()))
    assert runtime.cudaPeekAtLastError()[0] == runtime.cudaError_t.cudaSuccess


def test_closing_frees_the_memory(cuda):
    address, kinds = cuda.allocate(BATCH.nbytes), runtime.cudaMemoryType
    assert runtime.cudaPointerGetAttributes(address)[1].type == kinds.cudaMemoryTypeDevice
    cuda.close()
    assert runtime.cudaPointerGetAttributes(address)[1].type == kinds.cudaMemoryTypeUnregistered
