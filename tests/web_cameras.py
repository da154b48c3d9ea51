"""MJPEG, HLS and plain files from a real web server on loopback."""

import io
import threading
import time
from contextlib import contextmanager, suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

from PIL import Image


class _Handler(SimpleHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append((self.path, self.headers["Authorization"]))
        with suppress(ConnectionError):
            if self.path.startswith("/mjpeg"):
                self._send_mjpeg()
            else:
                super().do_GET()

    def _send_mjpeg(self):
        self.send_response(200)
        self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
        self.end_headers()
        while not self.server.closing:
            if (picture := self.server.picture) is not None:
                Image.fromarray(picture).save(jpeg := io.BytesIO(), "JPEG", quality=90)
                head = f"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {jpeg.tell()}\r\n\r\n"
                self.wfile.write(head.encode() + jpeg.getvalue() + b"\r\n")
            time.sleep(1 / 30)

    def log_message(self, *_):
        pass


@contextmanager
def web_server(folder):
    """Serves `folder`, and its `picture` at /mjpeg. With None for a picture, that stream stalls."""
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(_Handler, directory=folder)) as server:
        server.picture, server.closing, server.requests = None, False, []
        server.place = f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server
        finally:
            server.closing = True
            server.shutdown()
