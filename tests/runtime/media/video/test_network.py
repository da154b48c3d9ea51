"""How cameras are reached: certificates, proxies, logins, snapshots and slow streams."""

import http.client
import os
import socket
import socketserver
import ssl
import threading
import time
from collections import deque
from contextlib import closing, contextmanager
from datetime import datetime, timedelta, timezone
from itertools import islice
from pathlib import Path
from types import SimpleNamespace

import av
import numpy as np
import pytest
from PIL import Image

import rtsp_camera
from clips import panning, scene, write_clip
from web_cameras import PASSWORD, challenge, is_admin, web_server, write_certificate
from zsl_runtime.core.errors import VideoError
from zsl_runtime.media.items import Failure, Feed, Picture
from zsl_runtime.media.video import hls, watchdog, web_client
from zsl_runtime.media.video.camera import Camera
from zsl_runtime.media.video.ffmpeg import PYAV_VERSION
from zsl_runtime.media.video.web_streams import names_photo, names_recording

pytestmark = pytest.mark.slow

DEADLINE = 60


def items_of(address, **settings):
    """What a camera gives, until it is done."""
    items, wake, started = deque(), threading.Event(), time.monotonic()
    with closing(Camera(Feed("camera", address, **settings), 0, started, wake, items.append)) as camera:
        while not camera.is_finished or items:
            assert time.monotonic() < started + DEADLINE
            wake.clear()
            if items:
                yield items.popleft()
            else:
                camera.ask(can_wait=False)
                wake.wait(0.02)


def first_of(address, **settings):
    with closing(items_of(address, **settings)) as items:
        return next(items)


def test_a_camera_with_stray_lines_and_a_boundary_in_pieces_is_read(tmp_path):
    with web_server(tmp_path) as web:
        web.picture = scene("cat")
        assert first_of(f"http://{web.place}/sloppy").content().size == (320, 240)


def test_mjpeg_that_states_a_length_of_zero_is_read(tmp_path):
    with web_server(tmp_path) as web:
        web.picture = scene("cat")
        assert first_of(f"http://{web.place}/mjpeg?zero_length").content().size == (320, 240)


@pytest.mark.parametrize("polls", [False, True])
@pytest.mark.parametrize("query", ["gzip", "gzip&no_length"])
def test_a_snapshot_that_is_compressed_unasked_is_read(tmp_path, query, polls):
    Image.fromarray(scene("cat")).save(photo := tmp_path / "door", "JPEG")
    with web_server(tmp_path) as web:
        assert first_of(f"http://{web.place}/door?{query}", polls=polls).content == photo.read_bytes()


def test_a_compressed_snapshot_is_refused_if_it_is_cut_off_or_inflates_past_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(web_client, "MAX_DOWNLOAD_BYTES", 1 << 20)
    (tmp_path / "door.jpg").write_bytes(bytes(2 << 20))
    with web_server(tmp_path) as web:
        assert "over the limit of 1 MB" in first_of(f"http://{web.place}/door.jpg?gzip").cause
        assert "not valid HTTP" in first_of(f"http://{web.place}/door.jpg?gzip&cut").cause


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    return write_certificate(tmp_path_factory.mktemp("tls"))


@pytest.fixture
def proxy(monkeypatch):
    """One that the environment names, and that nothing may connect to. Nor may the environment change."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        for name in ("http_proxy", "https_proxy", "all_proxy"):
            for spelling in (name, name.upper()):
                monkeypatch.setenv(spelling, f"http://127.0.0.1:{listener.getsockname()[1]}")
        monkeypatch.setenv("no_proxy", "")
        monkeypatch.setenv("NO_PROXY", "intranet")
        environment = dict(os.environ, PYTEST_CURRENT_TEST="")
        yield
        assert dict(os.environ, PYTEST_CURRENT_TEST="") == environment
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A folder with every kind of thing that a web server has for us."""
    folder = tmp_path_factory.mktemp("site")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        Image.fromarray(scene("cat")).save("still.png")
        Path("hls").mkdir()
        Path("key").write_bytes(b"0123456789abcdef")
        Path("key_info").write_text("../key\nkey\n")
        write_clip("clip.mp4", panning(3), muxer={"movflags": "faststart"}, rate=30)
        for name, muxer in {
            "plain": {},
            "encrypted": {"hls_key_info_file": "key_info"},
            "fragments": {"hls_segment_type": "fmp4"},
            "ranges": {"hls_segment_type": "fmp4", "hls_flags": "single_file"},
        }.items():
            write_clip(f"hls/{name}.m3u8", panning(3), muxer={"hls_time": "1", **muxer}, rate=30)
        for name in ("sizes.m3u8", "no_ending"):
            Path(name).write_text("#EXTM3U\n#EXT-X-STREAM-INF:BANDWIDTH=1\nmoved.m3u8\n")
    return folder


PATHS = ["mjpeg", "still.png", "clip.mp4", "sizes.m3u8", "no_ending", "moved.m3u8"]
PATHS += [f"hls/{name}.m3u8" for name in ("encrypted", "fragments", "ranges")]


@contextmanager
def web_camera(folder, certificate):
    with web_server(folder, certificate) as web:
        web.picture, web.moved, web.digest = scene("cat"), {"/moved.m3u8": "/hls/plain.m3u8"}, "Basic"
        web.address = f"{'https' if certificate else 'http'}://admin:{PASSWORD}@{web.place}"
        yield web


def is_untrusted(item):
    words = ("certificate of 127.0.0.1 is not trusted", "`verify:`", "--insecure")
    return isinstance(item, Failure) and all(word in item.cause for word in words)


@pytest.mark.parametrize("is_tls", [False, True])
def test_every_kind_of_address_is_reached_and_no_proxy_is_asked(site, certificate, proxy, is_tls):
    with web_camera(site, certificate if is_tls else None) as web:
        for path in PATHS:
            assert isinstance(item := first_of(f"{web.address}/{path}", verify=certificate), Picture), (
                path,
                item,
            )


def test_an_impostor_is_sent_nothing(site, certificate):
    with web_camera(site, certificate) as impostor:
        for path in PATHS:
            assert is_untrusted(first_of(f"{impostor.address}/{path}"))
        assert is_untrusted(first_of(f"{impostor.address}/still.png", polls=True))
        assert len(list(items_of(f"{impostor.address}/still.png"))) == 1
    assert impostor.requests == []


@pytest.mark.parametrize("is_tls", [False, True])
def test_nor_is_one_that_a_redirect_or_a_playlist_leads_to(site, certificate, tmp_path, is_tls):
    with (
        web_camera(site, write_certificate(tmp_path)) as impostor,
        web_camera(tmp_path, certificate if is_tls else None) as web,
    ):
        segment = f"#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{impostor.address}/hls/plain0.ts\n"
        playlists = {
            "segment": segment,
            "size": f"#EXT-X-STREAM-INF:BANDWIDTH=1\n{impostor.address}/hls/plain.m3u8\n",
            "key": f'#EXT-X-KEY:METHOD=AES-128,URI="{impostor.address}/key"\n#EXTINF:1,\nown.ts\n',
        }
        for name, lines in playlists.items():
            Path(name).write_text(f"#EXTM3U\n{lines}")
        web.moved["/away"] = f"{impostor.address}/mjpeg"
        for path in ("away", *playlists):
            assert is_untrusted(item := first_of(f"{web.address}/{path}", verify=certificate)), (path, item)
    assert impostor.requests == []


def test_a_login_does_not_follow_a_redirect_to_another_server(site):
    with web_camera(site, None) as web, web_camera(site, None) as other:
        web.moved["/away"] = f"http://{other.place}/mjpeg"
        assert "401" in first_of(f"{web.address}/away").cause
    assert {authorization for _, authorization in other.requests} == {None}


def test_whom_each_setting_trusts(site, tmp_path, monkeypatch):
    authority = write_certificate(tmp_path, "authority")
    signed = write_certificate(tmp_path, "signed", signer=authority)
    misnamed = write_certificate(tmp_path, "misnamed", "127.0.0.2", signer=authority)
    factory = write_certificate(tmp_path, "factory", "127.0.0.2")
    text = "-----BEGIN CERT" + factory.read_text().partition("-----BEGIN CERT")[2]
    (der := tmp_path / "factory.cer").write_bytes(ssl.PEM_cert_to_DER_cert(text))
    (windows := tmp_path / "factory.crt").write_text(text, "utf-8-sig", newline="\r\n")
    monkeypatch.setenv("SSL_CERT_FILE", str(authority))
    settings = [False, True, authority, misnamed, factory, der, windows]
    for shown, trusting in {
        signed: [False, True, authority],
        misnamed: [False, misnamed],
        factory: [False, factory, der, windows],
    }.items():
        with web_camera(site, shown) as web:
            items = {verify: first_of(f"{web.address}/still.png", verify=verify) for verify in settings}
        assert [verify for verify, item in items.items() if not is_untrusted(item)] == trusting
        assert all(isinstance(items[verify], Picture) for verify in trusting)


@contextmanager
def rtsp_replies(status_of):
    """A server with no stream. `status_of` gives the start of a reply from a request's method and headers."""

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            while line := self.rfile.readline().decode():
                method, headers = line.split()[0], http.client.parse_headers(self.rfile)
                status = "200 OK" if method == "OPTIONS" else status_of(method, headers)
                self.wfile.write(f"RTSP/1.0 {status}\r\nCSeq: {headers['CSeq']}\r\n\r\n".encode())

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield f"rtsp://admin:{PASSWORD}@127.0.0.1:{server.server_address[1]}/1"
        finally:
            server.shutdown()


@pytest.mark.skipif(not rtsp_camera.MEDIAMTX, reason=rtsp_camera.NO_SERVER)
def test_rtsps_is_checked_too_even_after_a_redirect(certificate, proxy):
    port, tls_port = rtsp_camera.free_port(), rtsp_camera.free_port()
    clip = write_clip("clip.mp4", panning(10), rate=30, options={"g": "5", "preset": "ultrafast"})
    place = f"127.0.0.1:{tls_port}/private"
    with (
        rtsp_camera.rtsp_server(port, PASSWORD, tls=(tls_port, certificate)),
        closing(rtsp_camera.Camera(clip, f"rtsp://127.0.0.1:{port}/private")),
        rtsp_replies(lambda *_: f"302 Found\r\nLocation: rtsps://{place}") as redirecting,
    ):
        for address in (f"rtsps://admin:{PASSWORD}@{place}", redirecting):
            assert is_untrusted(item := first_of(address)), item
            for verify in (False, certificate):
                assert isinstance(item := first_of(address, verify=verify), Picture), item
        assert "401" in first_of(f"rtsps://admin:wrong@{place}", verify=False).cause
    for thread in threading.enumerate():
        if thread.name == "zsl-edge-tunnel":
            thread.join(DEADLINE)
            assert not thread.is_alive()


@pytest.mark.parametrize("algorithm", ["Basic", "MD5", "SHA-256"])
def test_logins_over_http(web, algorithm):
    web.digest = algorithm
    assert isinstance(first_of(f"http://admin:{PASSWORD}@{web.place}/mjpeg?size=1"), Picture)
    wrong = first_of(f"http://admin:wrong@{web.place}/mjpeg")
    assert wrong.cause == "cannot connect: Server returned 401 Unauthorized"


def test_a_digest_is_preferred_and_matches_the_example_of_rfc_2617(monkeypatch):
    monkeypatch.setattr(web_client.secrets, "token_hex", lambda _: "0a4f113b")
    challenges = (
        'Basic realm="a, b", Digest realm="x", algorithm=NEW, Digest realm="testrealm@host.com", domain="", '
        'qop="auth,auth-int", nonce="dcd98b7102dd2f0e8b11d0f600bfb0c093", opaque="5ccc", Basic realm="c"'
    )
    answer = web_client.authorization(challenges, "Mufasa:Circle Of Life", "/dir/index.html")
    assert 'response="6629fae49393a05397450978507c4ef1", opaque="5ccc", nc=00000001' in answer
    assert web_client.authorization("Negotiate", "me:secret", "/") is None


def test_sha_256_over_rtsp_works_or_is_named():
    def status_of(method, headers):
        if is_admin(method, headers["Authorization"], "SHA-256"):
            return "404 Not Found"
        return f"401 Unauthorized\r\nWWW-Authenticate: {challenge('SHA-256')}"

    with rtsp_replies(status_of) as address:
        cause = first_of(address).cause
    assert ("404" if PYAV_VERSION >= (19, 1) else "asks for SHA-256 digest authentication") in cause


def test_a_recording_with_its_index_at_the_end_is_read_by_ranges(web):
    noise = np.random.default_rng(0).integers(0, 255, (6, 240, 320, 3), np.uint8)
    write_clip("clip.mp4", list(noise), rate=30, options={"crf": "0", "preset": "ultrafast"})
    web.takes_ranges = True
    assert {type(item) for item in items_of(f"http://{web.place}/clip.mp4")} == {Picture}
    assert len(web.requests) > 1


@pytest.mark.parametrize(
    "start", [b"HTTP/1.0 200 OK\r\nServer: ", b"HTTP/1.0 200 OK\r\n\r\n\xff\xd8\xff"], ids=["headers", "body"]
)
@pytest.mark.parametrize("polls", [False, True])
def test_a_photo_that_trickles_is_an_outage_and_is_hung_up_on(web, monkeypatch, start, polls):
    monkeypatch.setattr(watchdog, "LONG_STALL_SECONDS", 1)
    monkeypatch.setattr(watchdog, "STALL_SECONDS", 1)
    Image.new("RGB", (8, 8)).save("now.jpg")
    web.trickle = None if polls else start
    with closing(items_of(f"http://{web.place}/now.jpg", polls=polls)) as items:
        for item in items:
            if isinstance(item, Failure) and web.trickle:
                break
            web.trickle = start
        assert item.cause == "no whole picture for 1 seconds"
        assert web.hung_up.wait(DEADLINE)


@pytest.mark.parametrize("path", ["now.jpg", "mjpeg"])
def test_a_frozen_camera_is_one_outage_until_its_picture_changes(web, monkeypatch, quick_retries, path):
    monkeypatch.setattr(watchdog, "FROZEN_SECONDS", 0.3)
    monkeypatch.setattr(watchdog, "_COMPARE_SECONDS", 0)
    web.picture = scene("cat", (322, 242))
    Image.fromarray(web.picture).save("now.jpg")
    with closing(items_of(f"http://{web.place}/{path}", polls=True)) as items:
        assert "it is frozen" in next(item for item in items if isinstance(item, Failure)).cause
        asked, deadline = len(web.requests), time.monotonic() + DEADLINE
        while len(web.requests) < asked + 3 and time.monotonic() < deadline:
            time.sleep(0.02)
        changed, web.picture = datetime.now(timezone.utc) - timedelta(milliseconds=2), scene("rocket")
        Image.fromarray(web.picture).save("next.jpg")
        os.replace("next.jpg", "now.jpg")
        assert isinstance(item := next(items), Picture)
        assert datetime.fromisoformat(item.origin.captured) >= changed


def test_so_is_one_over_rtsp(rtsp, monkeypatch):
    monkeypatch.setattr(watchdog, "FROZEN_SECONDS", 0.3)
    clip = write_clip("clip.mp4", [scene("cat")], rate=30, options={"preset": "ultrafast"})
    with closing(rtsp_camera.Camera(clip, url := f"rtsp://{rtsp}/frozen")), closing(items_of(url)) as items:
        assert "it is frozen" in next(item for item in items if isinstance(item, Failure)).cause


def test_a_still_scene_is_not_frozen_while_one_pixel_changes():
    check, pixels = watchdog.FreezeCheck(), scene("cat").copy()
    for second in range(0, 1000, 10):
        pixels[-1, -1, 2] = second // 200
        check.check(av.VideoFrame.from_ndarray(pixels), second)
    with pytest.raises(VideoError, match="no pixel has changed for 5 minutes"):
        check.check(av.VideoFrame.from_ndarray(pixels), 1101)


def test_the_next_segment_is_fetched_while_one_plays():
    with av.open(write_clip("clip.ts", panning(6))) as clip:
        packets, played = [packet for packet in clip.demux() if packet.size], []
    is_fetched, closed = threading.Event(), threading.Event()

    def fetch():
        yield from packets
        is_fetched.set()
        closed.set()
        raise VideoError("lost")

    def relay(coming):
        played.extend(packet for packet in coming if is_fetched.wait(DEADLINE / 10))

    with pytest.raises(VideoError, match="lost"):
        hls.play_live(fetch(), relay, closed)
    assert played == packets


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
    monkeypatch.setattr(web_client, "MAX_DOWNLOAD_BYTES", 1000)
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
