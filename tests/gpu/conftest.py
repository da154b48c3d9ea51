"""For `make test-gpu`: real hardware, offline. Each test skips only if it lacks what it uses itself."""

import os
import sys
from importlib.util import find_spec
from pathlib import Path
from unittest.mock import MagicMock

import pytest

ROOT = Path(__file__).parents[2]
sys.path += map(str, [ROOT, ROOT / "export", ROOT / "runtime"])  # zsl-edge need not be installed

# Importing zsl-edge imports it, but only manifests use it.
ABSENT = [] if find_spec("msgspec") else ["msgspec"]
sys.modules.update({name: MagicMock() for name in ABSENT})


def pytest_addoption(parser):
    parser.addoption("--on-cpu", action="store_true", help="run what can be run on the CPU, to try the tests")


@pytest.fixture(scope="session", autouse=True)
def _empty_cache(tmp_path_factory):
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def gpu():
    from zsl_runtime.backends.nvidia import gpus

    if not gpus.find_gpus():
        pytest.skip("no NVIDIA GPU is visible")
    return gpus.find_gpus()[0]


@pytest.fixture(scope="session")
def bundles():
    """For tests that write or run one."""
    if "msgspec" in ABSENT:
        pytest.skip("msgspec is not installed")
    for name in ("faiss", "onnxruntime"):
        pytest.importorskip(name)


@pytest.fixture
def torch_device(request, tmp_path, monkeypatch):
    """The test must allocate memory there."""
    torch = pytest.importorskip("torch")
    monkeypatch.chdir(tmp_path)
    if request.config.getoption("--on-cpu"):
        yield "cpu"
        return
    request.getfixturevalue("gpu")
    if not torch.cuda.is_available():
        pytest.skip("this PyTorch is built for the CPU")
    before = torch.cuda.memory_stats().get("allocation.all.allocated", 0)
    yield "cuda"
    assert torch.cuda.memory_stats()["allocation.all.allocated"] > before
