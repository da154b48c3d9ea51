"""Builds a TensorRT engine from an ONNX graph. It runs as a program of its own, since a builder may crash."""

import importlib
import re
import sys
from functools import cache
from pathlib import Path
from typing import Any

from zsl_runtime.core.errors import DeviceError, OutOfGpuMemoryError

ENGINE_FILE, TIMING_FILE, FAULT_FILE = "engine", "timing", "fault"
OUT_OF_MEMORY_STATUS = 3


class Faults:
    """Gives TensorRT a logger that keeps its errors, since most of its calls only return None or False."""

    def __init__(self, trt: Any) -> None:
        messages: list[str] = []

        class Logger(trt.ILogger):  # type: ignore[misc]
            def log(self, severity: Any, message: str) -> None:
                if int(severity) <= int(trt.ILogger.Severity.ERROR):
                    messages.append(" ".join(message.split()))

        self.logger, self._messages = Logger(), messages

    def error(self, task: str) -> DeviceError:
        messages = self._messages.copy()
        self._messages.clear()
        if re.search(r"out ?of ?memory|insufficient (device )?memory", " ".join(messages), re.IGNORECASE):
            return OutOfGpuMemoryError()
        return DeviceError(
            f"TensorRT cannot {task}" + (f": {messages[0][:300].rstrip('.')}" if messages else "")
        )


@cache
def faults_of(trt: Any) -> Faults:
    """TensorRT keeps the first logger that it is given, for the whole process."""
    return Faults(trt)


def build_engine(trt: Any, graph: Path, batch_size: int, timing: bytes) -> tuple[bytes, bytes]:
    """The engine, for batches of up to `batch_size` in the graph's precision, and the new timing cache."""
    faults = faults_of(trt)
    builder = trt.Builder(faults.logger)
    # This is bit 1 in TensorRT 10.3 and bit 0 in 11, where it is always on and may disappear.
    typed = getattr(trt.NetworkDefinitionCreationFlag, "STRONGLY_TYPED", None)
    network = builder.create_network(0 if typed is None else 1 << int(typed))
    parser = trt.OnnxParser(network, faults.logger)
    if not parser.parse_from_file(str(graph)):  # by name, so that it finds the weights beside the graph
        raise faults.error(f"parse {graph.name}")

    tensor, profile = network.get_input(0), builder.create_optimization_profile()
    least, most = ((size, *tuple(tensor.shape)[1:]) for size in (1, batch_size))
    profile.set_shape(tensor.name, least, most, most)
    config = builder.create_builder_config()
    config.add_optimization_profile(profile)
    # TensorRT refuses a cache that is damaged or from another GPU, and the config does not own it.
    for content in (timing, b""):
        timings = config.create_timing_cache(content)
        if timings is not None and config.set_timing_cache(timings, False):
            break
    engine = builder.build_serialized_network(network, config)
    if engine is None:
        raise faults.error(f"build {graph.name}")
    used = config.get_timing_cache()
    return bytes(engine), b"" if used is None else bytes(used.serialize() or b"")


def main(module: str, graph: str, batch_size: str) -> None:
    """Reads and writes its files in the working directory."""
    try:
        built = build_engine(
            importlib.import_module(module), Path(graph), int(batch_size), Path(TIMING_FILE).read_bytes()
        )
    except DeviceError as error:
        Path(FAULT_FILE).write_text(str(error), "utf-8")
        sys.exit(OUT_OF_MEMORY_STATUS if isinstance(error, OutOfGpuMemoryError) else 1)
    for name, content in zip((ENGINE_FILE, TIMING_FILE), built, strict=True):
        Path(name).write_bytes(content)


if __name__ == "__main__":
    main(*sys.argv[1:])
