import threading
from contextlib import closing

import pytest
from PIL import Image

from zsl_runtime.core.errors import VideoError
from zsl_runtime.media.video import connection
from zsl_runtime.media.video.connection import Connection


def polling(address):
    return closing(Connection(f"http://{address}", None, False, lambda *_: False, poll_fps=30))


class Replies:
    """In place of a server's redirects: a request gets a 404 if `is_refused` says so of its number."""

    def __init__(self, server, is_refused):
        self._server, self._is_refused = server, is_refused

    def __contains__(self, path):
        return path == "/now.jpg" and self._is_refused(len(self._server.requests))

    def __getitem__(self, _):
        return "/missing"


@pytest.fixture
def photo(web, tmp_path):
    Image.new("RGB", (8, 8)).save(tmp_path / "now.jpg")
    return f"{web.place}/now.jpg"


def test_one_refusal_is_no_outage_but_two_in_a_row_are(web, photo):
    web.moved = Replies(web, lambda number: number == 3 or number > 7)
    with polling(photo) as camera, pytest.raises(VideoError, match="404"):
        list(camera.frames())
    assert [path for path, _ in web.requests].count("/missing") == 3


def test_a_camera_that_stops_answering_says_so(web, photo, monkeypatch):
    monkeypatch.setattr(connection, "CONNECT_SECONDS", 0.3)
    has_failed = threading.Event()
    web.moved = Replies(web, lambda number: number > 2 and has_failed.wait(60))
    with polling(photo) as camera, pytest.raises(VideoError, match=r"^no answer for 0\.3 seconds$"):
        list(camera.frames())
    has_failed.set()


def test_a_web_page_is_named_as_the_likely_slip(web, tmp_path):
    (tmp_path / "index.html").write_text("<html>Log in</html>")
    with polling(f"{web.place}/") as camera, pytest.raises(VideoError, match="address of a web page"):
        next(camera.frames())
