"""Checks that exactly one build each of ONNX Runtime and FAISS is installed.

Their CPU and GPU wheels share an import folder. pip installs one over the other without complaint, and
uninstalling either then breaks the one that is left.
"""

import shlex
import sys
from importlib import metadata, util

from zsl_runtime.errors import ZslError

# The first wheel of each module is its CPU build.
_WHEELS = {
    "onnxruntime": ("onnxruntime", "onnxruntime-gpu", "onnxruntime-openvino", "onnxruntime-directml"),
    "faiss": ("faiss-cpu", "faiss-gpu", "faiss-gpu-cu11", "faiss-gpu-cu12"),
}


def check_wheels() -> None:
    """Raise, with the command that mends it, unless both libraries can be trusted to import."""
    pip = f"{shlex.quote(sys.executable)} -m pip"
    installed = {module: list(filter(_is_installed, wheels)) for module, wheels in _WHEELS.items()}
    faulty = [module for module in _WHEELS if len(installed[module]) > 1 or not _has_code(module)]
    if not faulty:
        return
    install = f"{pip} install {' '.join(_WHEELS[module][0] for module in faulty)}"
    present = [wheel for module in faulty for wheel in installed[module]]
    if not present:
        raise ZslError(
            f"No runtime is installed: {' and '.join(faulty)} missing. Install zsl-edge with its cpu extra "
            f'(pip install ".[cpu]" in its folder), or run:\n  {install}'
        )
    raise ZslError(
        f"CPU and GPU wheels were installed on top of each other ({', '.join(present)}), and they "
        f"overwrite each other's files. Remove them and install one kind:\n"
        f"  {pip} uninstall -y {' '.join(present)} && {install}"
    )


def _is_installed(wheel: str) -> bool:
    return any(True for _ in metadata.distributions(name=wheel))


def _has_code(module: str) -> bool:
    spec = util.find_spec(module)
    return spec is not None and spec.origin is not None  # an emptied folder has no origin
