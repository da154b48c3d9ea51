import gc
import json
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

import fake_cudart
import fake_tensorrt
from random_siglip import write_photos, write_random_siglip
from zsl_export.exporter import export_untrained
from zsl_export.options import ExportOptions, Target
from zsl_runtime.backends.nvidia import gpus
from zsl_runtime.backends.nvidia.gpus import Gpu
from zsl_runtime.labels.label import parse_labels


@pytest.fixture(scope="session")
def small_encoder(tmp_path_factory):
    return write_random_siglip(tmp_path_factory.mktemp("small") / "encoder", width=64, depth=1, side=32)


@pytest.fixture(scope="session")
def for_gpu(small_encoder):
    options = ExportOptions(str(small_encoder), labels=parse_labels(["cat", "dog"]), target=Target.TENSORRT)
    return export_untrained(small_encoder.with_name("for-gpu"), options)


@pytest.fixture(scope="session")
def many_photos(tmp_path_factory):
    return write_photos(tmp_path_factory.mktemp("many") / "photos", 100)


@pytest.fixture
def fake(monkeypatch, tmp_path):
    """A machine with two GPUs and TensorRT, and an empty cache."""
    gc.collect()  # earlier tests' runners free their memory on their own machine
    cards = [Gpu(index, "Test GPU", "8.7", 8 << 30, False, "12.6") for index in range(2)]
    log = tmp_path / "builds.jsonl"
    log.touch()
    monkeypatch.setattr(gpus, "find_gpus", lambda: tuple(cards))
    monkeypatch.setattr(fake_cudart, "machine", fake_cudart.Machine())
    monkeypatch.setitem(sys.modules, "tensorrt", fake_tensorrt)
    monkeypatch.setitem(sys.modules, "cuda.bindings.runtime", fake_cudart)
    monkeypatch.setenv("PYTHONPATH", str(Path(fake_tensorrt.__file__).parent), prepend=":")
    monkeypatch.setenv("FAKE_TENSORRT_LOG", str(log))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    yield SimpleNamespace(
        cards=cards,
        machine=fake_cudart.machine,
        builds=lambda: [json.loads(line) for line in log.read_text().splitlines()],
        fail=lambda faults: monkeypatch.setenv("FAKE_TENSORRT", faults),
    )
    gc.collect()
