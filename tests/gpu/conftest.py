"""For `make test-gpu`: the real architecture with random weights, on real hardware, offline."""

import os
import shutil

import pytest

from random_siglip import write_photos, write_random_siglip
from zsl_export.exporter import export_untrained
from zsl_export.options import ExportOptions, Target
from zsl_runtime.backends.nvidia import gpus


@pytest.fixture(scope="session")
def gpu():
    if not gpus.find_gpus():
        pytest.skip("no NVIDIA GPU is visible")
    return gpus.find_gpus()[0]


@pytest.fixture(scope="session")
def scratch(gpu, tmp_path_factory):
    folder = tmp_path_factory.mktemp("gpu")
    os.environ["XDG_CACHE_HOME"] = str(folder / "cache")
    yield folder
    shutil.rmtree(folder)


@pytest.fixture(scope="session")
def bundle(scratch):
    encoder = write_random_siglip(scratch / "encoder")
    return export_untrained(scratch / "bundle", ExportOptions(str(encoder), target=Target.TENSORRT))


@pytest.fixture(scope="session")
def photos(scratch):
    return write_photos(scratch / "photos", 100)
