"""From a bundle's graph to a running TensorRT engine."""

import importlib
from typing import Any

from zsl_runtime.backends.nvidia.cuda import Cuda
from zsl_runtime.backends.nvidia.engine_cache import CachedEngine
from zsl_runtime.backends.nvidia.engine_runner import EngineRunner
from zsl_runtime.backends.nvidia.gpus import Gpu
from zsl_runtime.bundle import Bundle
from zsl_runtime.core.errors import DeviceError, OutOfGpuMemoryError, cause_of
from zsl_runtime.core.progress import log

_OLDEST = (10, 3)


def import_tensorrt(gpu: Gpu) -> tuple[Any, Any]:
    """TensorRT and the CUDA runtime, once it is clear that they can reach `gpu`."""
    remedy = (
        "Install the jetson extra, in a venv made with --system-site-packages"
        if gpu.is_integrated
        else "Install the gpu extra, in a venv without the cpu extra"
    )
    try:
        trt, runtime = map(importlib.import_module, ("tensorrt", "cuda.bindings.runtime"))
    except (ImportError, OSError) as error:
        raise DeviceError(f"TensorRT cannot be loaded ({cause_of(error)}). {remedy}") from error
    if tuple(map(int, trt.__version__.split(".")[:2])) < _OLDEST:
        raise DeviceError(f"TensorRT {trt.__version__} is too old. It takes 10.3 or later, as in JetPack 6.1")
    Cuda(runtime, gpu.index)  # without a working driver, TensorRT would crash instead of failing
    return trt, runtime


def open_tensorrt(bundle: Bundle, graph: str, gpu: Gpu, retry: bool) -> EngineRunner:
    trt, runtime = import_tensorrt(gpu)
    cached = CachedEngine(trt, gpu, bundle, graph)
    engine = cached.get(retry)
    try:
        runner = EngineRunner(trt, runtime, gpu.index, engine)
    except OutOfGpuMemoryError:
        raise
    except DeviceError as error:
        raise DeviceError(f"{error}. To build it anew, delete {cached.path}") from error
    if runner.batch_size < gpu.batch_size:
        log.info(
            f"For want of GPU memory, batches hold {runner.batch_size} images at most. "
            f"If more is free now, delete {cached.path}."
        )
    return runner
