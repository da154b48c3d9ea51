"""The built wheel in new environments, with the latest dependencies that each Python can have."""

import shutil
import subprocess
import sys
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import write_demo
from helpers import label_options, rows_of, run
from random_siglip import write_random_siglip
from rtsp_camera import MEDIAMTX, NO_SERVER, Camera, free_port, rtsp_server
from web_cameras import web_server

PROJECT = Path(__file__).parents[2]
# Python 3.10 stops at ONNX Runtime 1.23 and PyAV 17. The Makefile installs both interpreters.
OLDEST, NEWEST = "3.10", "3.14"
AS_A_USER = {"PYTHONPATH": "", "PYTHONWARNINGS": "error"}


def uv(*arguments):
    subprocess.run([sys.executable, "-m", "uv", "--quiet", *arguments], check=True)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built from the source archive, so a file that is missing from either shows."""
    folder = tmp_path_factory.mktemp("dist")
    uv("build", "--python", sys.executable, "--out-dir", folder, PROJECT)
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    write_demo.main(folder := tmp_path_factory.mktemp("demo"))
    return folder


@pytest.fixture(scope="module", params=[OLDEST, NEWEST])
def zsl_edge(request, wheel, tmp_path_factory):
    """Runs the installed command. It must succeed, and without a warning."""
    name, venv = f"python{request.param}", tmp_path_factory.mktemp("venv")
    python = shutil.which(PROJECT / ".pythons" / request.param / "bin" / name) or shutil.which(name)
    if not python or subprocess.run([python, "--version"], capture_output=True).returncode:  # pyenv's stubs
        pytest.skip(f"{name} is not installed: put it on PATH, or install micromamba and run make test-tools")
    uv("venv", "--python", python, venv)
    uv("pip", "install", "--python", venv, f"{wheel}[cpu]")
    assert not list(venv.glob("lib/*/site-packages/torch"))

    def run_installed(*arguments):
        result = run(*arguments, program=[venv / "bin/zsl-edge"], env=AS_A_USER)
        assert (result.returncode, "Warning" in result.stderr) == (0, False), result.stderr
        return rows_of(result)

    return run_installed


@pytest.fixture
def classify(zsl_edge, demo):
    return partial(zsl_edge, "classify", "--classes", demo / "labels.txt", "--no-cache")


def test_the_photos_and_the_clip_of_the_demo(classify, demo):
    rows = classify(demo / "images", demo / "clip.mp4", "--events")
    in_photos = ["astronaut", None, "cat", "cup of coffee", "rocket"]
    assert [row["label"] for row in rows] == [*in_photos, "cat", None, "rocket", "cup of coffee"]


@pytest.mark.skipif(not MEDIAMTX, reason=NO_SERVER)
def test_an_rtsp_and_an_mjpeg_camera(classify, demo):
    with rtsp_server(port := free_port()), web_server(demo) as server:
        server.picture = np.array(Image.open(demo / "images/astronaut.jpg"))
        rtsp, mjpeg = f"rtsp://127.0.0.1:{port}/door", f"http://{server.place}/mjpeg"
        with closing(Camera(demo / "clip.mp4", rtsp)):
            rows = classify(f"door={rtsp}", f"yard={mjpeg}", "--duration=5")
    seen = {source: {row["label"] for row in rows if row["source"] == source} for source in ("door", "yard")}
    assert seen["yard"] == {"astronaut"}
    assert set() < seen["door"] <= {"cat", None, "rocket", "cup of coffee"}


def test_an_encoder_is_converted(zsl_edge, demo):
    encoder = write_random_siglip(Path("encoder"), width=64, depth=1, side=32)
    zsl_edge("export", "--encoder", encoder, "--label=cat")
    assert [row["label"] for row in zsl_edge("classify", demo / "images", "--closed-set")] == ["cat"] * 5


def test_a_wheel_without_a_runtime_runs_once_its_error_is_followed(wheel, photos):
    uv("venv", "--python", sys.executable, "venv")
    uv("pip", "install", "--python", "venv", wheel, "pip")
    command = ["classify", photos / "cat.jpg", *label_options()]
    classify = partial(run, *command, program=["venv/bin/zsl-edge"], env=AS_A_USER)
    refused = classify()
    assert refused.returncode == 2
    remedy = refused.stderr.splitlines()[-1]
    subprocess.run(remedy, shell=True, check=True)
    assert [row["label"] for row in rows_of(classify())] == ["cat"]


def test_clashing_wheels_get_the_command_that_repairs_them(photos, tmp_path):
    record = tmp_path / "onnxruntime_gpu-1.23.0.dist-info"
    record.mkdir()
    (record / "METADATA").write_text("Name: onnxruntime-gpu\nVersion: 1.23.0\n")
    result = run("classify", photos, "--label", "cat", env={"PYTHONPATH": str(tmp_path)})
    assert result.returncode == 2
    assert "pip uninstall -y onnxruntime onnxruntime-gpu && " in result.stderr
    assert result.stderr.endswith("pip install onnxruntime\n")
