"""Checks that the optional wheels are installed and can load, and says what to do if not.

The CPU and GPU wheels of ONNX Runtime and FAISS share an import folder. pip installs one over the other
without complaint, and uninstalling either then breaks the one that is left.
"""

import platform
import shlex
import subprocess
import sys
from contextlib import suppress
from importlib import metadata, util
from pathlib import Path

from zsl_runtime.backends.nvidia import gpus
from zsl_runtime.core.errors import DeviceError, ZslError

_PIP = f"{shlex.quote(sys.executable)} -m pip"
# The first wheel of each module is its CPU build, and the second its GPU build.
_WHEELS = {
    "onnxruntime": ("onnxruntime", "onnxruntime-gpu", "onnxruntime-openvino", "onnxruntime-directml"),
    "faiss": ("faiss-cpu", "faiss-gpu", "faiss-gpu-cu11", "faiss-gpu-cu12"),
}
RUNTIME_WHEELS = tuple(wheel for wheels in _WHEELS.values() for wheel in wheels)
_CPUS = Path("/sys/devices/system/cpu")
_FIRST_WITHOUT_THE_CRASH = (1, 27)  # microsoft/onnxruntime#24092


def check_wheels() -> None:
    """Raises, with the remedy, unless both libraries can be trusted to import."""
    installed = {module: list(filter(_is_installed, wheels)) for module, wheels in _WHEELS.items()}
    faulty = [module for module in _WHEELS if len(installed[module]) > 1 or not _has_code(module)]
    if not faulty:
        _check_offline_cores(installed["onnxruntime"])
        return
    extra = _suitable_extra()
    kind = 1 if extra == "gpu" and platform.machine() == "x86_64" else 0
    install = f"{_PIP} install {' '.join(_WHEELS[module][kind] for module in faulty)}"
    present = [wheel for module in faulty for wheel in installed[module]]
    if not present:
        raise ZslError(
            f"No runtime is installed: {' and '.join(faulty)} missing. Install the {extra} extra "
            f'(pip install ".[{extra}]" in the folder of zsl-edge), or run:\n  {install}'
        )
    raise ZslError(
        f"CPU and GPU wheels were installed on top of each other ({', '.join(present)}), and they "
        f"overwrite each other's files. Remove them and install one kind:\n"
        f"  {_PIP} uninstall -y {' '.join(present)} && {install}"
    )


def has_gpu_wheel() -> bool:
    return _is_installed("onnxruntime-gpu")


def require_extra(extra: str, *modules: str, purpose: str = "") -> None:
    """Raises unless its `modules` are installed. The default `purpose` is the command of the same name."""
    if not all(map(_has_code, modules)):
        raise ZslError(
            f"{purpose or extra} needs the {extra} extra. "
            f'Run pip install ".[{extra}]" in the folder of zsl-edge.'
        )


def _check_offline_cores(wheels: list[str]) -> None:
    """Whether an offline core aborts the import depends on which it is, so another process tries it."""
    if sys.platform != "linux" or platform.machine() != "aarch64" or not _has_offline_cores():
        return
    releases = [tuple(map(int, metadata.version(wheel).split(".")[:2])) for wheel in wheels]
    if "onnxruntime" in sys.modules or min(releases, default=()) >= _FIRST_WITHOUT_THE_CRASH:
        return
    trial = subprocess.run([sys.executable, "-c", "import onnxruntime"], capture_output=True, check=False)
    if trial.returncode < 0:
        raise ZslError(
            "This ONNX Runtime crashes while some of the CPU's cores are switched off, as a Jetson's lower "
            "power modes do. Choose a mode with every core (sudo nvpmodel), or switch them on:\n"
            f"  echo 1 | sudo tee {_CPUS}/cpu*/online\n"
            "ONNX Runtime 1.27 and later have no such fault, but need Python 3.11 or later."
        )


def _has_offline_cores() -> bool:
    with suppress(OSError):
        return (_CPUS / "online").read_text() != (_CPUS / "present").read_text()
    return False


def _suitable_extra() -> str:
    with suppress(DeviceError):
        for gpu in gpus.find_gpus():
            return "jetson" if gpu.is_integrated else "gpu"
    return "cpu"


def _is_installed(wheel: str) -> bool:
    return any(True for _ in metadata.distributions(name=wheel))


def _has_code(module: str) -> bool:
    spec = util.find_spec(module)
    return spec is not None and spec.origin is not None  # an emptied folder has no origin
