"""The real server on loopback, in the test's process."""

import io
import socket
import struct
import threading
import time
import zlib
from contextlib import contextmanager
from pathlib import Path

import httpx2
from PIL import Image

from zsl_edge.serve.classifiers import Classifiers
from zsl_edge.serve.listening import listen, url_of
from zsl_edge.serve.server import Server
from zsl_edge.serve.service import Service
from zsl_runtime.pipeline.options import Options

MULTIPART = "multipart/form-data; boundary=edge"


class Client(httpx2.Client):
    def __init__(self, url, service=None):
        super().__init__(base_url=url, trust_env=False, verify=False, timeout=120)
        self.service = service

    def send_form(self, *images, path="/classify", headers=None, **fields):
        """An image is a path, or a name and its bytes."""
        pairs = [(image.name, image.read_bytes()) if isinstance(image, Path) else image for image in images]
        return self.post(path, files=[("image", pair) for pair in pairs], data=fields, headers=headers)

    def rows(self, *images, **fields):
        reply = self.send_form(*images, **fields)
        assert reply.status_code == 200, reply.text
        return reply.json()

    def connect(self):
        return socket.create_connection((self.base_url.host, self.base_url.port), timeout=120)

    def begin(self, length, *headers):
        """A connection that has sent only the headers of a request."""
        connection = self.connect()
        lines = ["POST /classify HTTP/1.1", "Host: localhost", f"Content-Type: {MULTIPART}", *headers]
        connection.sendall("\r\n".join([*lines, f"Content-Length: {length}", "", ""]).encode())
        return connection


def multipart(image):
    head = b'--edge\r\nContent-Disposition: form-data; name="image"; filename="photo"\r\n\r\n'
    return head + image + b"\r\n--edge--\r\n"


def png_that_claims(width, height, mode="L"):
    Image.new(mode, (1, 1)).save(file := io.BytesIO(), "PNG")
    png = file.getvalue()
    header = b"IHDR" + struct.pack(">II", width, height) + png[24:29]
    return "large.png", png[:12] + header + zlib.crc32(header).to_bytes(4, "big") + png[33:]


def status_on(connection):
    with connection.makefile("rb") as reply:
        return int(reply.readline().split()[1])


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


@contextmanager
def serving(encoder, token=None, queue=16, port=0, **defaults):
    defaults = {name: tuple(one) if isinstance(one, list) else one for name, one in defaults.items()}
    service = Service(Classifiers(encoder, Options(**defaults)), queue)
    with listen("127.0.0.1", port, token) as listener, Client(url_of(listener), service) as client:
        server = Server(service, token)
        (thread := threading.Thread(target=server.run, args=[[listener]], daemon=True)).start()
        try:
            yield client
        finally:
            server.should_exit = True
            thread.join(120)
    assert service.queue.held.total() == 0
