"""What `device` asks for, and which GPU backends this machine could offer."""

import re
from dataclasses import dataclass

from zsl_runtime.backends.nvidia import gpus
from zsl_runtime.backends.nvidia.cuda_provider import import_cuda_provider
from zsl_runtime.backends.nvidia.gpus import Gpu
from zsl_runtime.backends.nvidia.tensorrt_backend import import_tensorrt
from zsl_runtime.core.errors import DeviceError

AUTO, CPU, CUDA, TENSORRT = "auto", "cpu", "cuda", "tensorrt"
GPU_BACKENDS = (TENSORRT, CUDA)  # the faster first


@dataclass(frozen=True)
class Device:
    kind: str = AUTO
    index: int = 0

    @classmethod
    def parse(cls, text: str) -> "Device":
        match = re.fullmatch(r"(auto|cpu)|(cuda|tensorrt)(?::([0-9]{1,3}))?", str(text).strip().lower())
        if not match:
            raise DeviceError(
                f'There is no device "{text}". Choose auto, cpu, cuda or tensorrt. '
                "A second GPU is cuda:1 or tensorrt:1."
            )
        return cls(match[1] or match[2], int(match[3] or 0))

    def __str__(self) -> str:
        return f"{self.kind}:{self.index}" if self.kind in GPU_BACKENDS else self.kind

    def gpu(self) -> Gpu | None:
        """None for the CPU, and for `auto` with no GPU. Raises `DeviceError` if one is named but absent."""
        found = () if self.kind == CPU else gpus.find_gpus()
        if self.index < len(found):
            return found[self.index]
        if self.kind not in GPU_BACKENDS:
            return None
        if found:
            raise DeviceError(f"the GPUs here are numbered up to {len(found) - 1}")
        raise DeviceError(
            "no NVIDIA GPU is visible. Check nvidia-smi and CUDA_VISIBLE_DEVICES, "
            "and start a container with --gpus all"
        )

    def refusal(self, cause: object) -> DeviceError:
        return DeviceError(f"Cannot use {self}: {cause}. Or use `device='cpu'`.")


ON_CPU = Device(CPU)


def check_installed(backend: str, gpu: Gpu) -> None:
    """Raises `DeviceError` if the backend's packages are missing. Only the probes show that it works."""
    if backend == TENSORRT:
        import_tensorrt(gpu)
    else:
        import_cuda_provider(gpu)


def target_for(device: Device) -> str:
    """What to convert an encoder for. Raises at once if a named device has no chance."""
    for backend in GPU_BACKENDS if device.kind == AUTO else [device.kind]:
        try:
            if gpu := device.gpu():
                check_installed(backend, gpu)
                return backend
        except DeviceError as error:
            if device.kind != AUTO:
                raise device.refusal(error) from error
    return CPU
