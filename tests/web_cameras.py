"""MJPEG, HLS and plain files from a real web server on loopback."""

import base64
import gzip
import hashlib
import io
import re
import ssl
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.request import parse_http_list, parse_keqv_list

from PIL import Image

PASSWORD = "s3cret"


def challenge(algorithm):
    if algorithm == "Basic":
        return 'Basic realm="camera"'
    return f'Digest realm="camera", nonce="1234", qop="auth", algorithm={algorithm}'


def is_admin(method, authorization, algorithm):
    """Whether the header answers `challenge` with `PASSWORD`."""

    def digest(*parts):
        return hashlib.new(algorithm.replace("-", ""), ":".join(parts).encode()).hexdigest()

    if algorithm == "Basic":
        return authorization == f"Basic {base64.b64encode(f'admin:{PASSWORD}'.encode()).decode()}"
    if not (authorization or "").startswith("Digest "):
        return False
    given = parse_keqv_list(parse_http_list(authorization[7:]))
    secret, request = digest("admin", "camera", PASSWORD), digest(method, given["uri"])
    return given["response"] == digest(secret, "1234", given["nc"], given["cnonce"], "auth", request)


class _Handler(SimpleHTTPRequestHandler):
    def do_GET(self):
        authorization, algorithm = self.headers["Authorization"], self.server.digest
        self.server.requests.append((self.path, authorization))
        with suppress(OSError):
            if algorithm and not is_admin("GET", authorization, algorithm):
                self._start(401, {"WWW-Authenticate": challenge(algorithm), "Content-Length": "0"})
            elif self.path in self.server.moved:
                self._start(302, {"Location": self.server.moved[self.path], "Content-Length": "0"})
            elif self.path.startswith("/mjpeg"):
                length = {"Content-Length": "0"} if "zero_length" in self.path else {}
                self._start(200, {"Content-Type": "multipart/x-mixed-replace; boundary=frame", **length})
                for jpeg in self._jpegs():
                    head = f"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {len(jpeg)}\r\n\r\n"
                    self.wfile.write(head.encode() + jpeg + b"\r\n")
            elif self.path.startswith("/sloppy"):
                self._send_sloppy_stream()
            elif self.path.startswith("/jpegs"):
                self._start(200, {"Content-Type": "image/jpeg"})
                self.wfile.writelines(self._jpegs())
            elif "?gzip" in self.path:
                packed = gzip.compress(Path(self.translate_path(self.path)).read_bytes())
                self._start(200, {"Content-Encoding": "gzip", "Content-Length": len(packed)})
                self.wfile.write(packed[: 30 if "cut" in self.path else None])
            elif self.server.trickle:
                self._trickle(self.server.trickle)
            elif self.server.takes_ranges:
                self._send_range()
            else:
                super().do_GET()

    def _send_sloppy_stream(self):
        self.wfile.write(b"\r\nHTTP/1.1 200 OK\r\nServer GoAhead\r\nTransfer-Encoding: chunked\r\n")
        self.wfile.write(b"Content-Type: multipart/x-mixed-replace; boundary=frame\r\n\r\n")
        for jpeg in self._jpegs():
            head = b"Content-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n" % len(jpeg)
            for chunk in (b"\r\n", b"--", b"frame\r\n", head, jpeg):
                self.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))

    def _trickle(self, start):
        self.wfile.write(start)
        try:
            while not self.server.closing:
                time.sleep(0.02)
                self.wfile.write(b"0")
        finally:
            self.server.hung_up.set()

    def _send_range(self):
        content = Path(self.translate_path(self.path)).read_bytes()
        first, last = re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers["Range"] or "bytes=0-").groups()
        part = content[int(first) : int(last) + 1 if last else None]
        span = f"bytes {first}-{int(first) + len(part) - 1}/{len(content)}"
        self._start(206, {"Content-Range": span, "Content-Length": len(part)})
        self.wfile.write(part)

    def send_header(self, name, value):
        if name != "Content-Length" or "no_length" not in self.path:
            super().send_header(name, value)

    def _start(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def _jpegs(self):
        while not self.server.closing:
            time.sleep(self.server.frame_seconds)
            if (picture := self.server.picture) is not None:
                Image.fromarray(picture).save(jpeg := io.BytesIO(), "JPEG", quality=90)
                yield jpeg.getvalue()

    def log_message(self, *_):
        pass


def write_certificate(folder, name="camera", address="127.0.0.1", signer=None):
    """In one file with its key. Without a `signer`'s file it is self-signed."""
    path = folder / f"{name}.pem"
    command = f"openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN={name}"
    command += f" -addext subjectAltName=IP:{address}"
    files = ["-keyout", path, "-out", path, *(["-CA", signer, "-CAkey", signer] if signer else [])]
    subprocess.run([*command.split(), *files], check=True, capture_output=True)
    return path


@contextmanager
def web_server(folder, certificate=None):
    """Serves `folder`, and its `picture` at /mjpeg, with stray lines at /sloppy, and as bare JPEGs at /jpegs.

    With None for a picture, those streams stall. `digest` names an algorithm or "Basic", and `moved` holds
    redirects. With `trickle`, a reply starts with those bytes and goes on byte by byte, until `hung_up`.
    A file is compressed if its query is `gzip`.
    """
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(_Handler, directory=folder)) as server:
        server.picture, server.closing, server.requests = None, False, []
        server.frame_seconds, server.digest, server.moved = 1 / 30, None, {}
        server.trickle, server.hung_up, server.takes_ranges = None, threading.Event(), False
        server.place = f"127.0.0.1:{server.server_port}"
        if certificate:
            tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            tls.load_cert_chain(certificate)
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server
        finally:
            server.closing = True
            server.shutdown()
