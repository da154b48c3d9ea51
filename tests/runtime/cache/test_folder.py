import stat

import pytest

from zsl_runtime.cache.folder import cache_folder, one_run_at_a_time
from zsl_runtime.cache.vectors import IMAGES, VectorCache


@pytest.fixture(autouse=True)
def _empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "new/cache"))


def modes(*names):
    return {stat.S_IMODE((cache_folder() / name).stat().st_mode) for name in (".", *names)}


def test_a_converted_model_is_for_the_user_alone():
    with one_run_at_a_time(cache_folder() / "bundles/model.lock", "converting"):
        assert modes("bundles") == {0o700}


def test_vectors_are_for_the_user_alone_even_in_a_cache_that_was_open():
    cache = VectorCache(IMAGES, "encoder")
    cache.put_bytes("photo", b"vector")
    cache.close()
    assert modes(IMAGES) == {0o700}
    for folder in (cache_folder().parent, cache_folder(), cache_folder() / IMAGES):
        folder.chmod(0o755)
    assert VectorCache(IMAGES, "encoder").get_bytes("photo") == b"vector"
    assert modes(IMAGES) == {0o700}
    assert stat.S_IMODE(cache_folder().parent.stat().st_mode) == 0o755
