"""ONNX Runtime's CUDA provider. Left to itself it falls back to the CPU silently, so that is checked."""

import io
import re
import threading
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np

from zsl_runtime.backends.cpu import Batch
from zsl_runtime.backends.nvidia.gpus import Gpu
from zsl_runtime.core.arrays import Floats
from zsl_runtime.core.errors import DeviceError, OutOfGpuMemoryError
from zsl_runtime.core.progress import log

_PROVIDER = "CUDAExecutionProvider"
_NEEDS_THE_CPU = "assigned to the default CPU EP"
_OUT_OF_MEMORY = re.compile(
    r"out of memory|failed to allocate|alloc_failed|smaller than requested", re.IGNORECASE
)


def import_cuda_provider(gpu: Gpu) -> Any:
    """That a provider is listed shows only that this is a GPU wheel."""
    import onnxruntime

    if _PROVIDER not in onnxruntime.get_available_providers():
        remedy = "A Jetson uses tensorrt" if gpu.is_integrated else "Install onnxruntime-gpu in its place"
        raise DeviceError(f"this ONNX Runtime is built for the CPU. {remedy}")
    return onnxruntime


class OnnxRuntimeCuda:
    def __init__(self, graph: Path, gpu: Gpu) -> None:
        onnxruntime = import_cuda_provider(gpu)
        onnxruntime.disable_telemetry_events()
        with redirect_stdout(io.StringIO()) as printed:  # it prints its complaints among our rows
            try:
                self._session, is_all_on_gpu = _session(onnxruntime, graph, gpu, may_use_cpu=False), True
            except DeviceError as error:
                if _NEEDS_THE_CPU not in str(error):
                    raise
                self._session, is_all_on_gpu = _session(onnxruntime, graph, gpu, may_use_cpu=True), False
        if self._session.get_providers()[0] != _PROVIDER:
            missing = re.search(r"Failed to load (\S+):", printed.getvalue())
            raise DeviceError(
                "ONNX Runtime could not start its CUDA provider"
                + (f", for want of {missing[1]}" if missing else "")
                + '. It needs CUDA and cuDNN: pip install "onnxruntime-gpu[cuda,cudnn]"'
            )
        if not is_all_on_gpu:
            log.warning(
                f"ONNX Runtime {onnxruntime.__version__} runs some steps of {graph.name} on the CPU, "
                "which slows the GPU down. A newer ONNX Runtime, or `device='tensorrt'`, may avoid that."
            )
        self._session.disable_fallback()
        self._runs = threading.Semaphore(2)  # one copies while one computes; each takes memory
        self.batch_size = gpu.batch_size
        self._input, self._output = self._session.get_inputs()[0].name, self._session.get_outputs()[0].name

    @property
    def trial_sizes(self) -> list[int]:
        return [1, self.batch_size]

    def run(self, batch: Batch) -> Floats:
        outputs, start = [], 0
        while start < len(batch):
            part = batch[start : start + self.batch_size]
            try:
                with self._runs:
                    outputs.append(self._run(part))
                start += len(part)
            except OutOfGpuMemoryError:
                if len(part) == 1:
                    raise
                self.batch_size = min(self.batch_size, len(part) // 2)
        return np.concatenate(outputs)

    def _run(self, batch: Batch) -> Floats:
        pixels = np.ascontiguousarray(batch)
        try:
            # Only the run releases the GIL, so it does the waiting and the download. The binding's
            # `synchronize_*` calls would hold the GIL until the other thread's batch is done too.
            binding = self._session.io_binding()  # one a call, so that threads can overlap
            binding.bind_cpu_input(self._input, pixels)  # uploaded when this returns
            binding.bind_output(self._output, "cpu")
            self._session.run_with_iobinding(binding)
            output: Floats = binding.copy_outputs_to_cpu()[0]
        except Exception as error:
            raise _as_device_error(error) from error
        return output


def _session(onnxruntime: Any, graph: Path, gpu: Gpu, may_use_cpu: bool) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # its idle threads would spin on the cores that decode
    options.log_severity_level = 4  # what it would log, it also raises
    options.add_session_config_entry("session.disable_cpu_ep_fallback", str(int(not may_use_cpu)))
    settings = {"device_id": gpu.index, "cudnn_conv_algo_search": "HEURISTIC"}
    try:
        onnxruntime.preload_dlls()
        return onnxruntime.InferenceSession(graph, options, [(_PROVIDER, settings)], enable_fallback=0)
    except Exception as error:  # its exception classes share no base
        raise _as_device_error(error) from error


def _as_device_error(error: Exception) -> DeviceError:
    if _OUT_OF_MEMORY.search(str(error)):
        return OutOfGpuMemoryError()
    return DeviceError(
        f"ONNX Runtime's CUDA provider failed: {' '.join(str(error).split())[:400].rstrip('.')}"
    )
