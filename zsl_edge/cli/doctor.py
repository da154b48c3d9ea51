"""`zsl-edge doctor`: what is installed, and how well each device does. No fault stops the other checks."""

import json
import multiprocessing
import platform
import time
from collections.abc import Callable
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from importlib import metadata
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from zsl_edge.api.bundles import Pretrained, choose_bundle, open_embedder
from zsl_edge.cli.options import AsJson, taking
from zsl_edge.cli.terminal import flags
from zsl_runtime.backends.devices import GPU_BACKENDS, ON_CPU, Device
from zsl_runtime.backends.nvidia import gpus
from zsl_runtime.backends.nvidia.faiss_gpu import GpuIndex
from zsl_runtime.backends.nvidia.gpus import Gpu
from zsl_runtime.backends.wheels import RUNTIME_WHEELS, check_wheels
from zsl_runtime.core.declarations import respelt
from zsl_runtime.core.display import counted, printable
from zsl_runtime.core.errors import DeviceError, ZslError
from zsl_runtime.core.origin import Origin
from zsl_runtime.core.parallel import allowed_cores
from zsl_runtime.encoders.batcher import Batcher
from zsl_runtime.encoders.part import Part
from zsl_runtime.pipeline.options import Options

_PACKAGES = (
    "zsl-edge",
    *RUNTIME_WHEELS,
    "tensorrt",
    "cuda-bindings",
    "cuda-python",
    "numba",
    "numba-cuda",
    "numpy",
    "pillow",
    "av",
    "torch",
)
_TIMED_SECONDS = 1.5


@dataclass(frozen=True)
class BackendResult:
    device: str
    usable: bool
    precision: str | None = None
    probe_cosine: float | None = None
    images_per_second: float | None = None
    error: str | None = None


@dataclass
class Diagnosis:
    python: str
    platform: str
    cores: int
    packages: dict[str, str]
    bundle: str
    encoder: str | None = None  # the bundle's, if it opens
    gpus: list[Gpu] = field(default_factory=list)
    backends: list[BackendResult] = field(default_factory=list)
    large_searches: dict[str, str | None] = field(default_factory=dict)  # why each cannot use the first GPU
    problems: list[str] = field(default_factory=list)


def diagnose(choice: Pretrained | Path) -> Diagnosis:
    found = Diagnosis(
        platform.python_version(), platform.platform(), allowed_cores(), _versions(), str(choice)
    )
    try:
        found.gpus += gpus.find_gpus()
    except DeviceError as error:
        found.problems.append(f"The GPU cannot be used: {error}.")
    try:
        check_wheels()
    except ZslError as error:
        found.problems.append(str(error))
        return found
    indices = range(max(len(found.gpus), 1))
    for device in (ON_CPU, *(Device(kind, index) for index in indices for kind in GPU_BACKENDS)):
        found.backends.append(_try(choice, device, found))
    on_cpu, *on_gpus = found.backends
    if not on_cpu.usable:
        found.problems.append("The bundle does not run on the CPU.")
    if found.gpus:
        found.large_searches = {name: _fault(test, found.gpus[0]) for name, test in _SEARCHES.items()}
        if not any(result.usable for result in on_gpus):
            found.problems.append("There is a GPU, but no backend can run this bundle on it.")
    return found


def _versions() -> dict[str, str]:
    versions = {}
    for name in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions


def _try(choice: Pretrained | Path, device: Device, found: Diagnosis) -> BackendResult:
    try:
        embedder = open_embedder(choice, device, use_cache=False)
        found.encoder, batcher = embedder.bundle.manifest.encoder.name, embedder.batcher
        checked = batcher.encoder().checked
        return BackendResult(str(device), True, checked.precision, round(checked.cosine, 5), _rate(batcher))
    except ZslError as error:
        # A refusal's cause, without its advice to use the CPU.
        cause = error.__cause__ if isinstance(error.__cause__, DeviceError) else error
        return BackendResult(str(device), False, error=str(cause))


def _rate(batcher: Batcher) -> float:
    """The image encoder alone."""
    recipe = batcher.encoder().recipe
    image = np.random.default_rng(0).integers(0, 256, (recipe.height, recipe.width, 3), np.uint8)
    started, count = time.perf_counter(), 0
    while time.perf_counter() - started < _TIMED_SECONDS:
        batcher.submit([Part(Origin(None), pixels=image) for _ in range(4 * batcher.depth)]).result()
        count += 4 * batcher.depth
    return round(count / (time.perf_counter() - started), 1)


def _try_faiss(gpu: Gpu) -> None:
    import faiss

    index = faiss.IndexFlatIP(8)
    index.add(np.eye(8, dtype=np.float32))
    GpuIndex(index, gpu)


def _try_numba(gpu: Gpu) -> None:
    from zsl_runtime.heads.gaussian import GaussianScorer

    GaussianScorer(np.eye(8, dtype=np.float32), np.ones(8, np.float32)).move_to(gpu)


def _fault(test: Callable[[Gpu], None], gpu: Gpu) -> str | None:
    """In a process of its own, since these libraries abort where others would raise."""
    try:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as apart:
            apart.submit(test, gpu).result()
    except DeviceError as error:
        return str(error)
    except BrokenProcessPool:
        return (
            "it crashes on this GPU, and would crash a run with that many labels. Uninstall its GPU package"
        )
    return None


_SEARCHES = {"faiss": _try_faiss, "numba": _try_numba}


def doctor(options: Annotated[Options, taking("bundle", "encoder")], as_json: AsJson = False) -> None:
    """Check the installation, and try the model on every device.

    Like classify, it may first download the model and build TensorRT engines.

    Exit status: 1 if it finds a problem.
    """
    found = diagnose(choose_bundle(options.bundle, options.encoder))
    found.problems[:] = [respelt(problem, flags) for problem in found.problems]
    print(json.dumps(asdict(found)) if as_json else "\n".join(map(printable, _lines(found))))
    if found.problems:
        raise typer.Exit(1)


def _lines(found: Diagnosis) -> list[str]:
    lines = [f"Python {found.python} on {found.platform}, {counted(found.cores, 'core')}"]
    lines += [f"  {name:<18}{version}" for name, version in found.packages.items()]
    lines += [""] + [
        f"GPU {gpu.index}: {gpu.name}, {gpu.memory_bytes / 2**30:.0f} GiB, "
        f"compute capability {gpu.capability}, driver for CUDA {gpu.driver_cuda}"
        for gpu in found.gpus
    ]
    if not found.gpus:
        lines.append("No NVIDIA GPU is visible.")
    if found.backends:
        encoder = f" ({found.encoder})" if found.encoder else ""
        lines += ["", f"The image encoder of the bundle {found.bundle}{encoder}:"]
        lines.append(f"  {'device':<12}{'precision':<11}{'probe cosine':<14}images/s")
        lines += [f"  {result.device:<12}{_outcome(result)}" for result in found.backends]
    if found.large_searches:
        lines += ["", "Searches among thousands of labels:"]
        lines += [
            f"  {name:<12}{f'not on the GPU: {fault}' if fault else 'on the GPU'}"
            for name, fault in found.large_searches.items()
        ]
    problems = [line for problem in found.problems for line in f"Problem: {problem}".split("\n")]
    return [*lines, "", *(problems or ["No problems found."])]


def _outcome(result: BackendResult) -> str:
    if not result.usable:
        return f"not usable: {' '.join(str(result.error).split())}"
    return f"{result.precision:<11}{result.probe_cosine:<14.5f}{result.images_per_second:,.1f}"
