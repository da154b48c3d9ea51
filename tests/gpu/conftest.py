"""For `make test-gpu`: real hardware, offline. Each file skips what it lacks the packages for."""

import pytest

from zsl_runtime.backends.nvidia import gpus


@pytest.fixture(scope="session")
def gpu(tmp_path_factory):
    if not gpus.find_gpus():
        pytest.skip("no NVIDIA GPU is visible")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield gpus.find_gpus()[0]
