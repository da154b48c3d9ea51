"""For `make test-compat`: the real GPU wheels, with no GPU that works."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from helpers import rows_of, run
from random_siglip import write_photos, write_random_siglip


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("compat")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setenv("XDG_CACHE_HOME", str(folder / "cache"))
        patch.setenv("CUDA_VISIBLE_DEVICES", "")
        write_photos(Path("photos"), 3)
        encoder = write_random_siglip(Path("encoder"), width=64, depth=1, side=32)
        for target in ("auto", "cuda"):
            result = run(
                "export", "--encoder", encoder, "--label=cat", "--target", target, "--output", target
            )
            assert result.returncode == 0, result.stderr
        yield folder


@pytest.mark.parametrize("bundle", ["auto", "cuda"])
def test_with_no_gpu_cuda_is_refused_and_auto_says_that_it_takes_the_cpu(bundle, folder):
    for device in ("cuda", "tensorrt"):
        refused = run("classify", "photos", "--bundle", bundle, "--device", device)
        assert (refused.returncode, refused.stdout) == (2, "")
        assert f"Cannot use {device}:0: no NVIDIA GPU is visible" in refused.stderr
    result = run("classify", "photos", "--bundle", bundle)
    assert len(rows_of(result)) == 3
    assert "No NVIDIA GPU is visible, so this runs on the CPU" in result.stderr


def test_the_real_cuda_provider_cannot_fall_back_unnoticed(folder):
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-o", "libcuda.so.1", Path(__file__).with_name("driver_stub.c")],
        check=True,
    )
    stub = {"LD_LIBRARY_PATH": str(folder)}
    refused = run("classify", "photos", "--bundle=cuda", "--device=cuda", env=stub)
    assert (refused.returncode, refused.stdout) == (2, "")
    assert "Cannot use cuda:0: ONNX Runtime" in refused.stderr
    result = run("classify", "photos", "--bundle=cuda", env=stub)
    assert len(rows_of(result)) == 3
    assert "Not using the GPU: cuda: ONNX Runtime" in result.stderr

    found = json.loads(run("doctor", "--bundle=cuda", "--json", env=stub).stdout)
    assert [(own["name"], own["capability"], own["memory_bytes"]) for own in found["gpus"]] == [
        ("Stub GPU", "9.0", 8 << 30)
    ]
    assert [own["usable"] for own in found["backends"]] == [True, False, False]
    assert all(found["large_searches"].values())


def test_the_real_faiss_takes_our_memory_limits():
    from zsl_runtime.backends.nvidia.faiss_gpu import _resources

    assert type(_resources(0)[0]).__name__ == "StandardGpuResources"


def test_the_kernel_compiles_for_an_orin_in_float32():
    script = """
from numba import cuda, float32
from zsl_runtime.backends.nvidia.gaussian_kernel import squared_distances, with_row_stack
with with_row_stack():
    print(cuda.compile_ptx(squared_distances, (float32[::1], float32[:, ::1], float32[::1]), cc=(8, 7))[0])
"""
    ptx = run(script, program=[sys.executable, "-c"]).stdout
    assert "sm_87" in ptx
    assert ".f32" in ptx
    assert ".f64" not in ptx
