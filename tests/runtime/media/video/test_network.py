"""How cameras are reached: certificates, proxies, logins, snapshots and slow streams."""

import http.client
import os
import socket
import socketserver
import threading
import time
from contextlib import closing
from itertools import islice
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

import rtsp_camera
from clips import panning, scene, write_clip
from web_cameras import PASSWORD, challenge, is_admin, web_server, write_certificate
from zsl_runtime.core.errors import VideoError
from zsl_runtime.media.items import Failure, Picture
from zsl_runtime.media.video import network, watchdog
from zsl_runtime.media.video.camera import Camera
from zsl_runtime.media.video.ffmpeg import PYAV_VERSION
from zsl_runtime.media.video.web_files import names_photo, names_recording

pytestmark = pytest.mark.slow

DEADLINE = 60


def items_of(address):
    """What a camera gives, until it is done."""
    wake, started = threading.Event(), time.monotonic()
    with closing(Camera("camera", address, 0, started, wake)) as camera:
        while not camera.is_finished:
            assert time.monotonic() < started + DEADLINE
            wake.clear()
            if item := camera.take(can_wait=False):
                yield item
            else:
                wake.wait(0.02)


def first_of(address):
    with closing(items_of(address)) as items:
        return next(items)


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    return write_certificate(tmp_path_factory.mktemp("tls"))


@pytest.fixture
def proxy(monkeypatch):
    """One that the environment names, and that nothing may connect to."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        for name in ("http_proxy", "https_proxy", "all_proxy"):
            for spelling in (name, name.upper()):
                monkeypatch.setenv(spelling, f"http://127.0.0.1:{listener.getsockname()[1]}")
        monkeypatch.setenv("no_proxy", "")
        monkeypatch.setenv("NO_PROXY", "intranet")
        yield
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


@pytest.mark.parametrize("path", ["mjpeg", "still.png", "sizes.m3u8", "moved.m3u8", "hls/encrypted.m3u8"])
@pytest.mark.parametrize("scheme", ["http", "https"])
def test_a_self_signed_camera_is_reached_and_no_proxy_is_asked(tmp_path, certificate, proxy, scheme, path):
    Image.fromarray(scene("cat")).save("still.png")
    Path("hls").mkdir()
    Path("key").write_bytes(b"0123456789abcdef")
    Path("key_info").write_text("../key\nkey\n")
    write_clip("hls/plain.m3u8", panning(3), muxer={"hls_time": "1"}, rate=30)
    write_clip(
        "hls/encrypted.m3u8", panning(3), muxer={"hls_time": "1", "hls_key_info_file": "key_info"}, rate=30
    )
    Path("sizes.m3u8").write_text("#EXTM3U\n#EXT-X-STREAM-INF:BANDWIDTH=1\nhls/plain.m3u8\n")
    with web_server(tmp_path, certificate if scheme == "https" else None) as web:
        web.picture, web.moved = scene("cat"), {"/moved.m3u8": "/hls/plain.m3u8"}
        assert isinstance(item := first_of(f"{scheme}://admin:{PASSWORD}@{web.place}/{path}"), Picture), item


@pytest.mark.skipif(not rtsp_camera.MEDIAMTX, reason=rtsp_camera.NO_SERVER)
def test_so_is_one_with_rtsps(certificate, proxy):
    port, tls_port = rtsp_camera.free_port(), rtsp_camera.free_port()
    clip = write_clip("clip.mp4", panning(10), rate=30, options={"g": "5", "preset": "ultrafast"})
    with (
        rtsp_camera.rtsp_server(port, PASSWORD, tls=(tls_port, certificate)),
        closing(rtsp_camera.Camera(clip, f"rtsp://127.0.0.1:{port}/private")),
    ):
        assert isinstance(
            item := first_of(f"rtsps://admin:{PASSWORD}@127.0.0.1:{tls_port}/private"), Picture
        ), item
    assert os.environ["no_proxy"] == "intranet,127.0.0.1"


@pytest.mark.parametrize("algorithm", ["MD5", "SHA-256"])
def test_digest_authentication_over_http_works_or_is_named(web, algorithm):
    web.digest = algorithm
    right, wrong = (
        first_of(f"http://admin:{password}@{web.place}/mjpeg") for password in (PASSWORD, "wrong")
    )
    if algorithm == "MD5" or PYAV_VERSION >= (19, 1):
        assert isinstance(right, Picture)
        assert wrong.cause == "cannot connect: Server returned 401 Unauthorized (authorization failed)"
    else:
        assert "asks for SHA-256 digest authentication" in right.cause


def test_sha_256_over_rtsp_works_or_is_named():
    class Login(socketserver.StreamRequestHandler):
        """Has no stream, and says so to whoever has logged in."""

        def handle(self):
            while line := self.rfile.readline().decode():
                method, headers = line.split()[0], http.client.parse_headers(self.rfile)
                status = "200 OK" if method == "OPTIONS" else "404 Not Found"
                if method != "OPTIONS" and not is_admin(method, headers["Authorization"], "SHA-256"):
                    status = f"401 Unauthorized\r\nWWW-Authenticate: {challenge('SHA-256')}"
                self.wfile.write(f"RTSP/1.0 {status}\r\nCSeq: {headers['CSeq']}\r\n\r\n".encode())

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Login) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            cause = first_of(f"rtsp://admin:{PASSWORD}@127.0.0.1:{server.server_address[1]}/1").cause
        finally:
            server.shutdown()
    assert ("404" if PYAV_VERSION >= (19, 1) else "asks for SHA-256 digest authentication") in cause


@pytest.mark.parametrize("format", ["JPEG", "PNG", "GIF", "WEBP", "TIFF", "BMP", "AVIF"])
@pytest.mark.parametrize("path", ["photo.jpg", "7", "no_length"])
def test_a_photo_on_the_web_comes_once_as_its_bytes(web, format, path):
    Image.fromarray(scene("cat")).save(path, format)
    assert [item.content for item in items_of(f"http://{web.place}/{path}")] == [Path(path).read_bytes()]


def test_a_photo_on_the_web_gets_the_row_of_its_file(classifier, web):
    drawing = np.dstack([scene("rocket"), np.zeros((240, 320), np.uint8)])
    drawing[:120] = np.dstack([scene("cat", (320, 120)), np.full((120, 320), 255, np.uint8)])
    Image.fromarray(drawing).save("alpha.png")
    Image.fromarray(scene("cat")).save("half.jpg")
    os.truncate("half.jpg", os.path.getsize("half.jpg") // 2)
    Path("page.jpg").write_text("<html>Please log in</html>")
    for name, status in {"alpha.png": "ok", "half.jpg": "error", "page.jpg": "error"}.items():
        file, row = classifier.classify([name, f"http://{web.place}/{name}"], duration=DEADLINE)
        assert (row.status, row.label, row.error) == (status, file.label, file.error)


def test_a_download_has_a_limit(web, monkeypatch):
    monkeypatch.setattr(network, "MAX_DOWNLOAD_BYTES", 1000)
    Image.fromarray(scene("cat")).save("cat.png")
    (failure,) = items_of(f"http://{web.place}/cat.png")
    assert "over the limit" in failure.cause


def test_one_jpeg_after_another_is_a_stream(web):
    with closing(items_of(f"http://{web.place}/jpegs")) as items:
        assert [item.content().size for item in islice(items, 3)] == [(320, 240)] * 3


@pytest.mark.parametrize("path", ["missing.JPG?size=2", "cgi-bin/snapshot.cgi", "clip.mp4"])
def test_a_missing_file_is_asked_for_once(web, path):
    (failure,) = items_of(f"http://{web.place}/{path}")
    assert ("404" in failure.cause, len(web.requests)) == (True, 1)


def test_a_missing_stream_is_waited_for(web, quick_retries):
    with closing(items_of(f"http://{web.place}/video.cgi")) as items:
        assert "404" in next(items).cause
        web.moved["/video.cgi"] = "/mjpeg"
        assert isinstance(next(items), Picture)


@pytest.mark.parametrize(
    ("path", "is_file"),
    [
        ("/ISAPI/Streaming/channels/101/picture", True),
        ("/cgi-bin/api.cgi?cmd=Snap&channel=0", True),
        ("/axis-cgi/jpg/image.cgi?resolution=640x480", True),
        ("/axis-cgi/mjpg/video.cgi", False),
        ("/api/stream.mp4?src=door", False),
        ("/videostream.asf", False),
        ("/door.ts", False),
        ("/image/index.m3u8", False),
        ("", False),
    ],
)
def test_addresses_of_files_and_of_streams(path, is_file):
    for host in ("camera.mov", "photo"):
        assert (names_photo(address := f"http://{host}{path}") or names_recording(address)) == is_file


def test_slow_mjpeg_is_no_outage(web, monkeypatch):
    monkeypatch.setattr(watchdog, "CONNECT_SECONDS", 0.1)
    monkeypatch.setattr(watchdog, "STALL_SECONDS", 0.1)
    web.frame_seconds = 0.2
    with closing(items_of(f"http://{web.place}/mjpeg")) as items:
        assert not any(isinstance(item, Failure) for item in islice(items, 4))


@pytest.mark.parametrize(("frame_seconds", "patience"), [(0.04, 5), (1, 5), (6, 18), (10, 30), (25, 30)])
def test_a_stall_is_noticed_by_the_cameras_pace(monkeypatch, frame_seconds, patience):
    monkeypatch.setattr(watchdog, "time", clock := SimpleNamespace(now=0, monotonic=lambda: clock.now))
    watch = watchdog.Watchdog(may_be_slow=True)
    watch.start(in_segments=False)
    for gap in [0, 0] + [frame_seconds] * 10 + [patience - 0.1]:  # some send their first frame twice
        clock.now += gap
        watch.check(clock.now)
        if gap <= frame_seconds:
            watch.feed()
    clock.now += 0.2
    with pytest.raises(VideoError, match=f"no video for {patience} seconds"):
        watch.check(clock.now)
