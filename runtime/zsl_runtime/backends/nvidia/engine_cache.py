"""Engines, built once for each graph, TensorRT version and kind of GPU.

An engine is executable code, so it lives in the user's own cache and never in a bundle.
"""

import hashlib
import os
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

from zsl_runtime.backends.nvidia import engine_builder as builder
from zsl_runtime.backends.nvidia.gpus import Gpu
from zsl_runtime.bundle import Bundle
from zsl_runtime.bundle.manifest import weights_of
from zsl_runtime.cache.folder import cache_folder, one_run_at_a_time
from zsl_runtime.core.errors import DeviceError, OutOfGpuMemoryError, cause_of
from zsl_runtime.core.progress import log, stage

# Raise this when the builder changes what it makes.
_BUILDER_VERSION = 1
_DIGEST_BYTES = 32


class CachedEngine:
    def __init__(self, trt: Any, gpu: Gpu, bundle: Bundle, graph: str) -> None:
        self._trt, self._gpu, self._bundle, self._graph = trt, gpu, bundle, graph
        platform = [trt.__name__, trt.__version__, gpu.name, gpu.capability]
        files = bundle.manifest.records(graph, weights_of(graph))
        folder = cache_folder() / "engines"
        self.path = folder / f"{_key(str([_BUILDER_VERSION, gpu.batch_size, platform, files]))}.engine"
        self._timing = folder / f"{_key(str(platform))}.timing"
        self._fault = self.path.with_suffix(".fault")

    def get(self, retry: bool) -> bytes:
        """A build that failed may have taken minutes, so it is repeated only with `retry`."""
        if engine := _read(self.path):
            return engine
        try:
            # Two builds would disturb each other's timings.
            lock_file = self.path.with_name(f"gpu-{self._gpu.index}.lock")
            with one_run_at_a_time(lock_file, "building an engine"):
                if not retry and (fault := _read(self._fault)):
                    raise DeviceError(
                        f"{fault.decode()}. That was in an earlier run; `zsl-edge doctor` tries again"
                    )
                return _read(self.path) or self._bundle.load(self._graph, self._build_what_fits)
        except OSError as error:
            raise DeviceError(
                f"cannot write the engine to {self.path.parent}: {cause_of(error)}. "
                "Point XDG_CACHE_HOME elsewhere"
            ) from error

    def _build_what_fits(self, graph: Path) -> bytes:
        log.info(f"Building a TensorRT engine for {self._gpu.name}, once. That can take several minutes.")
        batch_size = self._gpu.batch_size
        while batch_size:
            try:
                return self._build(graph, batch_size)
            except OutOfGpuMemoryError:
                batch_size //= 4
        _write(self._fault, str(OutOfGpuMemoryError()).encode())
        raise OutOfGpuMemoryError

    def _build(self, graph: Path, batch_size: int) -> bytes:
        with tempfile.TemporaryDirectory(dir=self.path.parent) as folder:
            scratch = Path(folder)
            (scratch / builder.TIMING_FILE).write_bytes(_read(self._timing))
            status, last_line = self._run_builder(scratch, [str(graph.resolve()), str(batch_size)])
            # Linux kills the largest process when a Jetson's shared memory runs out.
            if status == builder.OUT_OF_MEMORY_STATUS or -status == getattr(signal, "SIGKILL", None):
                raise OutOfGpuMemoryError
            if status:
                told = scratch / builder.FAULT_FILE
                crash = f"TensorRT's builder crashed with status {status}" + (last_line and f": {last_line}")
                fault = told.read_text("utf-8") if told.exists() else crash
                _write(self._fault, fault.encode())
                raise DeviceError(fault)
            engine = (scratch / builder.ENGINE_FILE).read_bytes()
            _write(self._timing, (scratch / builder.TIMING_FILE).read_bytes())
            _write(self.path, engine)
        self._fault.unlink(missing_ok=True)
        return engine

    def _run_builder(self, scratch: Path, arguments: list[str]) -> tuple[int, str]:
        """Its exit status, and the last thing that it printed."""
        environment, index = dict(os.environ), self._gpu.index
        if index:  # it builds for the first GPU that it sees
            visible = environment.get("CUDA_VISIBLE_DEVICES")
            environment["CUDA_VISIBLE_DEVICES"] = visible.split(",")[index].strip() if visible else str(index)
        command = [sys.executable, "-m", builder.__name__, self._trt.__name__, *arguments]
        log_file = scratch / "log"
        with log_file.open("wb") as output, stage("Seconds of building", None) as advance:
            child = subprocess.Popen(
                command, cwd=scratch, env=environment, stdin=subprocess.DEVNULL, stdout=output, stderr=output
            )
            try:
                while child.poll() is None:
                    with suppress(subprocess.TimeoutExpired):
                        child.wait(1)
                    advance()
            finally:
                child.kill()
                child.wait()
        return child.returncode, log_file.read_text("utf-8", "replace").strip().rpartition("\n")[2]


def _key(parts: str) -> str:
    return hashlib.sha256(parts.encode()).hexdigest()[:24]


def _read(path: Path) -> bytes:
    """Empty if it is absent or damaged. TensorRT can crash on bytes that are not an engine."""
    try:
        with path.open("rb") as file:
            digest, content = file.read(_DIGEST_BYTES), file.read()
    except OSError:
        return b""
    return content if digest == hashlib.sha256(content).digest() else b""


def _write(path: Path, content: bytes) -> None:
    """A reader that meets a part of it takes it for absent, and waits for the lock."""
    with path.open("wb") as file:
        file.writelines([hashlib.sha256(content).digest(), content])
