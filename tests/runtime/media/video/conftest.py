import time
from contextlib import ExitStack, closing

import pytest

from clips import scene, write_clip
from rtsp_camera import MEDIAMTX, NO_SERVER, Camera, free_port, rtsp_server
from web_cameras import web_server
from zsl_runtime.media.video import camera, watchdog


@pytest.fixture(scope="session")
def rtsp():
    """The host and port of a server whose paths private* need admin and the password p@ss#w."""
    if not MEDIAMTX:
        pytest.skip(NO_SERVER)
    with rtsp_server(port := free_port(), password="p@ss#w"):
        yield f"127.0.0.1:{port}"


@pytest.fixture
def film(rtsp, tmp_path):
    """Starts a 30 fps camera that shows a scene."""
    with ExitStack() as cameras:

        def start(path, name, size=(320, 240)):
            options = {"g": "10", "preset": "ultrafast"}
            clip = write_clip(
                tmp_path / f"{time.time()}.mp4", [scene(name, size)] * 30, rate=30, options=options
            )
            return cameras.enter_context(closing(Camera(clip, f"rtsp://{rtsp}/{path}")))

        yield start


@pytest.fixture
def web(tmp_path):
    with web_server(tmp_path) as server:
        server.picture = scene("cat")
        yield server


@pytest.fixture
def quick_retries(monkeypatch):
    monkeypatch.setattr(camera, "FIRST_RETRY_SECONDS", 0.05)
    monkeypatch.setattr(camera, "LONGEST_RETRY_SECONDS", 0.2)


@pytest.fixture
def impatient(monkeypatch, quick_retries):
    for name in ("CONNECT_SECONDS", "STALL_SECONDS", "LONG_STALL_SECONDS"):
        monkeypatch.setattr(watchdog, name, 2)
