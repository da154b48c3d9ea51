"""The GPUs that the driver sees. It is asked directly, so that one is noticed with no GPU wheel installed."""

import ctypes
import sys
from dataclasses import dataclass
from functools import cache

from zsl_runtime.core.errors import DeviceError

_LIBRARY = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"
_STUB_LIBRARY, _NO_DEVICE = 34, 100
_INTEGRATED, _CAPABILITY_MAJOR, _CAPABILITY_MINOR = 18, 75, 76


@dataclass(frozen=True)
class Gpu:
    index: int
    name: str
    capability: str
    memory_bytes: int
    is_integrated: bool  # as on a Jetson, where it shares the CPU's memory
    driver_cuda: str  # the newest CUDA that the driver runs

    @property
    def batch_size(self) -> int:
        return 16 if self.is_integrated else 64


@cache
def find_gpus() -> tuple[Gpu, ...]:
    """Raises `DeviceError` if there is a driver that does not work."""
    try:
        driver = ctypes.CDLL(_LIBRARY)
    except OSError:
        return ()
    if (status := driver.cuInit(0)) in (_STUB_LIBRARY, _NO_DEVICE):
        return ()
    _check(status)

    def number(function: str, *arguments: int) -> int:
        value = ctypes.c_int()
        _check(getattr(driver, function)(ctypes.byref(value), *arguments))
        return value.value

    def describe(index: int) -> Gpu:
        device = number("cuDeviceGet", index)
        name = ctypes.create_string_buffer(256)
        memory = ctypes.c_size_t()
        _check(driver.cuDeviceGetName(name, len(name), device))
        _check(driver.cuDeviceTotalMem_v2(ctypes.byref(memory), device))
        major, minor, integrated = (
            number("cuDeviceGetAttribute", attribute, device)
            for attribute in (_CAPABILITY_MAJOR, _CAPABILITY_MINOR, _INTEGRATED)
        )
        version = number("cuDriverGetVersion")
        cuda = f"{version // 1000}.{version % 1000 // 10}"
        return Gpu(index, name.value.decode(), f"{major}.{minor}", memory.value, bool(integrated), cuda)

    return tuple(map(describe, range(number("cuDeviceGetCount"))))


def _check(status: int) -> None:
    if status:
        raise DeviceError(f"the NVIDIA driver does not work (CUDA error {status}). Check it with nvidia-smi")
