"""Stands in for `tensorrt`. `test_fakes.py` holds it to the real signatures.

An engine names its ONNX graph, which ONNX Runtime runs on the memory of `fake_cudart`. The environment
variable FAKE_TENSORRT lists faults, so that they reach the builder's process too.
"""

import ctypes
import json
import os
import shutil
import tempfile
from enum import IntEnum
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnxruntime

import fake_cudart

__version__ = "10.3.0"
NetworkDefinitionCreationFlag = IntEnum("NetworkDefinitionCreationFlag", {"STRONGLY_TYPED": 1})
TensorIOMode = IntEnum("TensorIOMode", {"INPUT": 1, "OUTPUT": 2})
ExecutionContextAllocationStrategy = IntEnum("ExecutionContextAllocationStrategy", {"USER_MANAGED": 2})
SCRATCH_BYTES_AN_IMAGE = 100_000


def _has(fault):
    return fault in os.environ.get("FAKE_TENSORRT", "").split()


class ILogger:
    Severity = IntEnum("Severity", {"ERROR": 1, "WARNING": 2})


class INetworkDefinition:
    def get_input(self, index):
        tensor = onnxruntime.InferenceSession(self._graph).get_inputs()[index]
        return SimpleNamespace(name=tensor.name, shape=(-1, *tensor.shape[1:]))


class OnnxParser:
    def __init__(self, network, logger):
        self._network = network

    def parse_from_file(self, model):
        self._network._graph = model
        return True


class IOptimizationProfile:
    def set_shape(self, input, min, opt, max):
        self._most = max


class ITimingCache:
    def serialize(self):
        return self._content + b"+"


class IBuilderConfig:
    def add_optimization_profile(self, profile):
        self._profile = profile

    def create_timing_cache(self, serialized_timing_cache):
        cache = ITimingCache()
        cache._content = serialized_timing_cache
        return cache

    def set_timing_cache(self, cache, ignore_mismatch):
        self._cache = cache
        return True

    def get_timing_cache(self):
        return self._cache


class Builder:
    def __init__(self, logger):
        self._logger = logger

    def create_network(self, flags):
        assert flags == 2, "not strongly typed"
        return INetworkDefinition()

    def create_optimization_profile(self):
        return IOptimizationProfile()

    def create_builder_config(self):
        return IBuilderConfig()

    def build_serialized_network(self, network, config):
        most = config._profile._most
        build = {"graph": network._graph, "most": most, "timing": config._cache._content.decode()}
        with Path(os.environ["FAKE_TENSORRT_LOG"]).open("a") as log:
            print(json.dumps(build | {"gpu": os.environ.get("CUDA_VISIBLE_DEVICES")}), file=log)
        if _has("crash"):
            os.abort()
        if _has("small-memory") and most[0] > 16:
            return self._logger.log(
                ILogger.Severity.ERROR, "Error Code 2: OutOfMemory (no further information)"
            )
        # A real engine holds its weights, and so outlives the graph's files.
        graph, kept = Path(network._graph), tempfile.mkdtemp(dir=Path(log.name).parent)
        for file in {graph, *graph.parent.glob("image*")}:
            shutil.copy(file, kept)
        return json.dumps(build | {"graph": str(Path(kept, graph.name).resolve())}).encode()


class Runtime:
    def __init__(self, logger):
        self._logger = logger

    def deserialize_cuda_engine(self, serialized_engine):
        if _has("unloadable"):
            return self._logger.log(ILogger.Severity.ERROR, "incompatible engine")
        engine, build = ICudaEngine(), json.loads(serialized_engine)
        engine._session, engine._most = onnxruntime.InferenceSession(build["graph"]), build["most"]
        engine._is_fp16, engine._launched, engine._computed = (
            "fp32" not in Path(build["graph"]).name,
            count(),
            count(),
        )
        return engine


class ICudaEngine:
    num_io_tensors = 2

    @property
    def device_memory_size_v2(self):
        return self._most[0] * SCRATCH_BYTES_AN_IMAGE

    def get_tensor_name(self, index):
        return [*self._session.get_outputs(), *self._session.get_inputs()][index].name

    def get_tensor_mode(self, name):
        return TensorIOMode.INPUT if name == self.get_tensor_name(1) else TensorIOMode.OUTPUT

    def get_tensor_profile_shape(self, name, profile_index):
        return [(1, *self._most[1:]), self._most, self._most]

    def create_execution_context(self, strategy):
        context = IExecutionContext()
        context._engine, context._addresses, context._is_warm, context._is_captured = self, {}, False, False
        return context


class IExecutionContext:
    def set_input_shape(self, name, shape):
        assert not self._is_captured
        self._shape = shape
        return shape[0] <= self._engine._most[0] and list(shape[1:]) == self._engine._most[1:]

    def get_tensor_shape(self, name):
        return self._shape[0], *self._engine._session.get_outputs()[0].shape[1:]

    def update_device_memory_size_for_shapes(self):
        return 0 if _has("no-size") else self._shape[0] * SCRATCH_BYTES_AN_IMAGE

    def set_device_memory(self, memory, size):
        assert len(fake_cudart.machine.device[memory]) >= size >= self._shape[0] * SCRATCH_BYTES_AN_IMAGE
        self._scratch = memory

    device_memory = property(
        fset=lambda self, memory: self.set_device_memory(memory, len(fake_cudart.machine.device[memory]))
    )

    def set_tensor_address(self, name, memory):
        assert not self._is_captured
        self._addresses[name] = memory
        return True

    def execute_async_v3(self, stream_handle):
        machine = fake_cudart.machine
        if _has("no-run"):
            return False
        if stream_handle in machine.capturing:
            assert self._is_warm
            self._is_captured = True
            machine.enqueue(stream_handle, self._launch)
        else:
            self._is_warm = True
            machine.enqueue(stream_handle, self._launch())
        return True

    def _launch(self):
        engine, device, turn = self._engine, fake_cudart.machine.device, next(self._engine._launched)

        def compute():
            assert self._scratch in device
            assert turn == next(engine._computed), "two contexts could use the scratch memory at once"
            target, source = (device[self._addresses[engine.get_tensor_name(index)]] for index in (0, 1))
            pixels = np.frombuffer(source, np.uint8).reshape(self._shape)
            vectors = engine._session.run(None, {engine.get_tensor_name(1): pixels})[0]
            if (
                _has("drift")
                or (_has("fp16-drift") and engine._is_fp16)
                or (_has("large-drift") and len(pixels) > 16)
            ):
                vectors[-1] += vectors.std()
            assert len(target) == vectors.nbytes
            ctypes.memmove(target, vectors.ctypes.data, vectors.nbytes)

        return compute

    _launch.is_launch = True
