import json
import threading
import time
from contextlib import ExitStack, closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from mqtt_broker import MOSQUITTO, NO_BROKER, Mosquitto
from zsl_edge.watch import sender
from zsl_runtime.pipeline import live


@pytest.fixture(autouse=True)
def _quick_retries(monkeypatch):
    monkeypatch.setattr(sender, "FIRST_RETRY_SECONDS", 0.02)
    monkeypatch.setattr(sender, "LONGEST_RETRY_SECONDS", 0.05)
    monkeypatch.setattr(live, "GAP_SECONDS", 90)  # the machine may be busy


@pytest.fixture
def until():
    def wait(is_done):
        deadline = time.monotonic() + 90
        while not is_done():
            assert time.monotonic() < deadline
            time.sleep(0.02)

    return wait


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def mosquitto(tmp_path, stack):
    if not MOSQUITTO:
        pytest.skip(NO_BROKER)
    return lambda **options: stack.enter_context(closing(Mosquitto(tmp_path, **options)))


class _Hook(BaseHTTPRequestHandler):
    def do_POST(self):
        row = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.request = self.path, self.headers["Authorization"]
        status = self.server.statuses.pop(0) if self.server.statuses else self.server.status_of(row)
        self.server.rows.append(row)
        self.server.times.append(time.time())
        if status is None:
            self.rfile.read()  # until the client gives up
        else:
            self.send_response(status)
            for header in self.server.headers.items():
                self.send_header(*header)
            self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def hook():
    """It answers with its `statuses`, of which None is silence, and then with `status_of` each row."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Hook) as server:
        server.rows, server.statuses, server.place = [], [], f"127.0.0.1:{server.server_port}"
        server.status_of, server.headers, server.times = lambda _: 200, {}, []
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
        server.shutdown()
