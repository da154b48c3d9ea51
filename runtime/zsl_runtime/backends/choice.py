"""Picks what runs a bundle's image encoder. No backend is used until it has reproduced the probes."""

import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from zsl_runtime.backends.cpu import Backend, Batch, OnnxRuntimeCpu, int8_saturates
from zsl_runtime.backends.devices import AUTO, CPU, GPU_BACKENDS, ON_CPU, TENSORRT, Device, check_installed
from zsl_runtime.backends.nvidia.cuda_provider import OnnxRuntimeCuda
from zsl_runtime.backends.nvidia.gpus import Gpu
from zsl_runtime.backends.nvidia.tensorrt_backend import open_tensorrt
from zsl_runtime.backends.wheels import has_gpu_wheel
from zsl_runtime.bundle import Bundle
from zsl_runtime.bundle.manifest import (
    DRAFT_GRAPH,
    FP32_DRAFT_GRAPH,
    FP32_IMAGE_GRAPH,
    IMAGE_GRAPH,
    INT8_CHECK_GRAPH,
    PROBES,
    RESUME_GRAPH,
    STEM_GRAPH,
    WINDOW_GRAPHS,
)
from zsl_runtime.core.arrays import Floats, unit_length
from zsl_runtime.core.errors import BundleError, DeviceError, PassedOverGpuError
from zsl_runtime.core.parallel import map_in_order
from zsl_runtime.core.progress import log

_LEAST_PROBE_COSINE = {"int8": 0.98, "fp16": 0.998, "fp32": 0.998}
# The probes' outputs are of the unmerged graph, so this also refuses an encoder that merging would ruin.
_LEAST_FAST_PROBE_COSINE = 0.97


@dataclass(frozen=True)
class Checked:
    backend: Backend
    device: Device
    gpu: Gpu | None
    precision: str
    cosine: float  # the lowest, of any probe at any batch size

    def __str__(self) -> str:
        return f"{self.device}{f' ({self.gpu.name})' if self.gpu else ''}, {self.precision}"


@dataclass
class WithDraft:
    """An exact image encoder together with its quicker draft. As a `Backend` it is exact.

    If there is a `stem`, the other two read its output, of one image.
    """

    exact: Backend
    merged: Backend
    stem: Backend | None = None

    def __post_init__(self) -> None:
        self.batch_size = min(self.exact.batch_size, self.merged.batch_size)

    @property
    def trial_sizes(self) -> Sequence[int]:
        return sorted({min(size, self.batch_size) for size in self.exact.trial_sizes})

    def run(self, batch: Batch) -> Floats:
        return self.exact.run(self.stem.run(batch) if self.stem else batch)

    def draft(self, batch: NDArray[Any]) -> tuple[Floats, Callable[[NDArray[np.bool_]], Floats]]:
        """The drafts, and a function that gives the exact outputs of some of the images."""
        shared = self.stem.run(batch) if self.stem else batch
        return self.merged.run(shared), lambda wanted: self.exact.run(shared if self.stem else shared[wanted])


def choose_backend(bundle: Bundle, device: Device) -> Checked:
    """A named device is used, or is an error. `auto` says why it passes over a GPU."""
    if device.kind == CPU:
        return on_cpu(bundle)
    if device.kind != AUTO:
        try:
            return open_on_gpu(bundle, device)
        except DeviceError as error:
            raise device.refusal(error) from error
    try:
        gpu = device.gpu()
        if gpu and bundle.manifest.target != CPU:
            # The bundle's own target comes first: `cuda` is how a user declines to build engines.
            backends = sorted(GPU_BACKENDS, key=lambda name: name != bundle.manifest.target)
            return _first_that_passes(bundle, backends, gpu, retry=False)
        if gpu and (reason := _why_not(bundle, gpu)):
            log.warning(f"Not using the GPU ({gpu.name}): {reason}.")
        elif not gpu and (has_gpu_wheel() or bundle.manifest.target != CPU):
            log.warning("No NVIDIA GPU is visible, so this runs on the CPU.")
    except DeviceError as error:
        log.warning(f"Not using the GPU: {error}.")
        if bundle.is_cached and bundle.manifest.target != CPU:
            raise PassedOverGpuError(str(error)) from error
    if bundle.manifest.precision == "fp16":
        log.info("This bundle was made for GPUs. On a CPU, one exported for the CPU is faster.")
    return on_cpu(bundle)


def gpu_for(bundle: Bundle, device: Device) -> Gpu | None:
    """The GPU that `choose_backend` will try. Large searches may go there too."""
    try:
        return None if device.kind == AUTO and bundle.manifest.target == CPU else device.gpu()
    except DeviceError:  # `choose_backend` reports it
        return None


def open_on_gpu(bundle: Bundle, device: Device) -> Checked:
    gpu = device.gpu()
    assert gpu
    if bundle.manifest.precision == "int8":
        raise DeviceError(_export_advice(bundle, device.kind))
    return _first_that_passes(bundle, [device.kind], gpu, retry=True)


def _first_that_passes(bundle: Bundle, backends: list[str], gpu: Gpu, retry: bool) -> Checked:
    """Opens the first backend that reproduces the probes, trying all in fp16 before any in fp32."""
    faults: dict[str, None] = {}
    for precision, graphs in _graphs(bundle).items():
        for name in backends:
            try:
                # Held by no variable, so that one which fails frees its memory before the next is opened.
                checked = _checked(
                    bundle,
                    _joined([_open(bundle, name, graph, gpu, retry) for graph in graphs]),
                    Device(name, gpu.index),
                    gpu,
                    precision,
                )
            except DeviceError as error:
                faults[f"{name}: {error}" if len(backends) > 1 else str(error)] = None
            else:
                for fault in faults:
                    log.warning(f"Using {checked}, because {fault}.")
                return checked
    raise DeviceError("; ".join(faults))


def _open(bundle: Bundle, backend: str, graph: str, gpu: Gpu, retry: bool) -> Backend:
    if backend == TENSORRT:
        return open_tensorrt(bundle, graph, gpu, retry)
    return bundle.load(graph, partial(OnnxRuntimeCuda, gpu=gpu))


def _joined(parts: Sequence[Backend]) -> Backend:
    return parts[0] if len(parts) == 1 else WithDraft(*parts)


def check_graphs(bundle: Bundle) -> None:
    """Raises unless each of its image graphs reproduces the probes on the CPU."""
    for precision in _graphs(bundle):
        on_cpu(bundle, precision)


def on_cpu(bundle: Bundle, precision: str | None = None, threads: int = 1) -> Checked:
    """A CPU has no fast fp16, so by default it takes a GPU bundle's fall-back."""
    precision = precision or list(_graphs(bundle))[-1]
    widen = precision == "int8" and bundle.load(INT8_CHECK_GRAPH, int8_saturates)
    if widen and threads == 1:  # with more, it is a run's second copy
        remedy = "run `zsl-edge cache --clear-all`" if bundle.is_cached else "export it again on this machine"
        log.info(
            f"This bundle suits newer CPUs (with VNNI), so it runs slower here. For full speed, {remedy}."
        )
    try:
        loader = partial(OnnxRuntimeCpu, widen_int8=widen, threads=threads)
        backend = _joined(bundle.load_all(_graphs(bundle)[precision], loader))
        return _checked(bundle, backend, ON_CPU, None, precision)
    except DeviceError as error:
        remedy = (
            "Leave out `fast`"
            if bundle.manifest.was_exported_fast
            else "Run `zsl-edge export --precision fp32`"
        )
        raise BundleError(f"On this CPU, {error}. {remedy}.") from None


def _graphs(bundle: Bundle) -> dict[str, list[str]]:
    """By precision: the exact graph, and then the draft and their stem if it has them."""
    manifest = bundle.manifest
    graphs = {manifest.precision: [IMAGE_GRAPH, DRAFT_GRAPH]}
    if STEM_GRAPH in manifest.files:
        graphs[manifest.precision] = [RESUME_GRAPH, DRAFT_GRAPH, STEM_GRAPH]
    if manifest.precision == "fp16":
        graphs["fp32"] = [FP32_IMAGE_GRAPH, FP32_DRAFT_GRAPH]
    twins = WINDOW_GRAPHS if bundle.gives_windows else {}
    return {
        precision: [twins.get(name, name) for name in (names if manifest.has_draft else names[:1])]
        for precision, names in graphs.items()
    }


def _checked(bundle: Bundle, backend: Backend, device: Device, gpu: Gpu | None, precision: str) -> Checked:
    """Each batch size may have kernels of its own, so each is tried, with the probes in every place."""
    probes = bundle.arrays(PROBES)
    pixels, expected = probes["pixels"], probes["vectors"]

    def agreement(outputs: Floats, rows: list[int]) -> float:
        found = unit_length(outputs)
        whole = found[:, 0] if bundle.gives_windows else found
        return float((whole * expected[rows]).sum(axis=1).min()) if np.isfinite(found).all() else np.nan

    def agreements(rows: list[int]) -> list[float]:
        if not isinstance(backend, WithDraft):
            return [agreement(backend.run(pixels[rows]), rows)]
        drafts, exact = backend.draft(pixels[rows])
        return [agreement(exact(np.ones(len(rows), bool)), rows), agreement(drafts, rows)]

    trials = [
        [(first + place) % len(pixels) for place in range(size)]
        for size in backend.trial_sizes
        for first in range(len(pixels))
    ]
    cosines = np.min(list(map_in_order(agreements, trials)), axis=0).tolist()
    least = _LEAST_FAST_PROBE_COSINE if bundle.manifest.fast else _LEAST_PROBE_COSINE[precision]
    for cosine, bar in zip(cosines, (least, _LEAST_FAST_PROBE_COSINE), strict=False):
        if not cosine >= bar:  # NaN fails too
            raise DeviceError(
                f"the {precision} image encoder does not reproduce its reference outputs "
                f"(cosine {cosine:.3f})"
            )
    return Checked(backend, device, gpu, precision, cosines[0])


def _why_not(bundle: Bundle, gpu: Gpu) -> str | None:
    """Says why a CPU bundle does not use the GPU, or None if the cache can convert one that does."""
    faults = []
    for backend in GPU_BACKENDS:
        try:
            check_installed(backend, gpu)
            return None if bundle.is_cached else _export_advice(bundle, backend)
        except DeviceError as error:
            faults.append(str(error))
    return faults[0] if bundle.is_cached else f"{faults[0]}. Also, {_export_advice(bundle, TENSORRT)}"


def _export_advice(bundle: Bundle, target: str) -> str:
    return (
        "this bundle is for the CPU. Export it again with its earlier options and a GPU target, as in "
        f"`{export_command(bundle, f'--target {target}')}`"
    )


def export_command(bundle: Bundle, change: str) -> str:
    """What would export the bundle again, as far as its manifest tells, with the option `change`."""
    manifest = bundle.manifest
    encoder = shlex.quote(manifest.encoder.name) if manifest.encoder.revision else "FOLDER"
    # By its checkpoint, since `--model devise` would export an untrained model if that is elsewhere.
    source = (
        f"--checkpoint checkpoints/{manifest.method}"
        if manifest.head or manifest.episodic
        else f"--model devise --encoder {encoder}"
    )
    examples = " --examples FOLDER" if manifest.examples else ""
    labels = " --classes FILE" if manifest.labels else ""
    fast = " --fast" if manifest.was_exported_fast else ""
    output = shlex.quote(str(bundle.folder))
    return f"zsl-edge export {source}{labels}{examples}{fast} {change} --output {output}"
