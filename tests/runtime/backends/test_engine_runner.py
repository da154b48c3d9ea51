import gc
import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import fake_cudart
import fake_tensorrt
from zsl_runtime.backends.cpu import OnnxRuntimeCpu
from zsl_runtime.backends.nvidia.engine_runner import EngineRunner
from zsl_runtime.core.errors import DeviceError, OutOfGpuMemoryError

IMAGES = np.random.default_rng(0).integers(0, 256, (150, 32, 32, 3), np.uint8)


@pytest.fixture
def start(fake, for_gpu):
    engine = json.dumps({"graph": str(for_gpu.folder / "image_fp32.onnx"), "most": [64, 32, 32, 3]}).encode()
    return lambda: EngineRunner(fake_tensorrt, fake_cudart, 0, engine)


@pytest.fixture(scope="module")
def expected(for_gpu):
    return OnnxRuntimeCpu(for_gpu.folder / "image_fp32.onnx").run(IMAGES)


def test_every_batch_size_gives_its_own_rows_in_memory_of_its_own(start, expected):
    runner, sizes = start(), [64, 1, 2, 4, 5, 16, 17, 63, 64, 65, 150, 1]
    results = [runner.run(IMAGES[-size:]) for size in sizes]
    for size, found in zip(sizes, results, strict=True):
        np.testing.assert_allclose(found, expected[-size:], atol=1e-4)
    with pytest.raises(ValueError, match="takes uint8"):
        runner.run(IMAGES[:2, :1])


def test_threads_overlap_without_mixing_rows_or_sharing_scratch_memory(start, expected):
    runner, random = start(), np.random.default_rng(0)
    batches = [random.permutation(len(IMAGES))[:size] for size in random.choice([1, 3, 9, 40, 64], 200)]
    with ThreadPoolExecutor(6) as pool:
        for rows, found in zip(batches, pool.map(lambda own: runner.run(IMAGES[own]), batches), strict=True):
            np.testing.assert_allclose(found, expected[rows], atol=1e-4)


@pytest.mark.parametrize("can_capture", [True, False])
def test_small_batches_replay_a_cuda_graph_where_one_can_be_captured(can_capture, start, fake, expected):
    fake.machine.can_capture = can_capture
    runner = start()
    for size in (1, 4, 5, 64):
        np.testing.assert_allclose(runner.run(IMAGES[:size]), expected[:size], atol=1e-4)
    assert fake.machine.launches == 2 * can_capture


def test_a_short_memory_gets_a_smaller_batch_and_all_is_freed(start, fake, expected):
    fake.machine.free_bytes = 10 * fake_tensorrt.SCRATCH_BYTES_AN_IMAGE
    runner = start()
    assert runner.batch_size == 8
    np.testing.assert_allclose(runner.run(IMAGES), expected, atol=1e-4)
    del runner
    gc.collect()
    assert fake.machine.held == 0


def test_scratch_memory_where_tensorrt_cannot_tell_its_size(start, fake, expected):
    fake.fail("no-size")
    np.testing.assert_allclose(start().run(IMAGES), expected, atol=1e-4)


def test_failures_are_errors_and_leak_nothing(start, fake):
    fake.machine.free_bytes = 50_000
    with pytest.raises(OutOfGpuMemoryError):
        start()
    fake.machine.free_bytes = 1 << 30
    for fault, message in (("no-run", "cannot run its engine"), ("unloadable", "incompatible engine")):
        fake.fail(fault)
        with pytest.raises(DeviceError, match=message):
            start()
    assert fake.machine.held == 0
