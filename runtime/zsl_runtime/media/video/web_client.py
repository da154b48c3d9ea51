"""Every HTTP request to a camera. FFmpeg makes none, since it checks only some of their certificates."""

import base64
import gzip
import hashlib
import http.client
import io
import os
import re
import secrets
import socket
import string
import threading
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from http.cookiejar import CookieJar
from itertools import dropwhile, islice, takewhile
from types import SimpleNamespace
from typing import Any
from urllib.parse import quote, unquote, urljoin, urlsplit
from urllib.request import Request, parse_http_list, parse_keqv_list
from weakref import WeakSet

from zsl_runtime.core.errors import VideoError, cause_of
from zsl_runtime.media.video.tls import Trust, UntrustedError

MAX_DOWNLOAD_BYTES = 256 << 20
MJPEG_TYPE = "multipart/x-mixed-replace"
_MOST_REQUESTS = 16  # for one address, with its redirects and logins
_CHUNK_BYTES = 1 << 16
_MOST_HEADERS, _HEADER = 200, re.compile(rb"[!-9;-~]+:|[ \t]")  # a name, or the rest of a folded line
_PORTS = {"http": 80, "https": 443}
_HEADERS = {"User-Agent": "zsl-edge", "Accept": "*/*", "Connection": "close"}
_DIGEST = re.compile(r"\bDigest\s+(.*?)(?=,\s*(?:Digest|Basic)\s|\Z)", re.IGNORECASE)
_HASHES = {"MD5": "md5", "SHA-256": "sha256", "SHA-512-256": "sha512_256"}


class RefusedError(VideoError):
    """A 4xx reply."""


class SilentError(VideoError):
    """No reply in time."""


class _Reply(http.client.HTTPResponse):
    """Cameras send stray lines, and Python would refuse the reply or drop all the headers below one."""

    def begin(self) -> None:
        body = self.fp
        lines = dropwhile(
            bytes.isspace, islice(iter(partial(body.readline, _CHUNK_BYTES), b""), _MOST_HEADERS)
        )
        head = next(lines, b"")
        head += b"".join(line for line in takewhile(bytes.strip, lines) if _HEADER.match(line))
        self.fp = io.BufferedReader(io.BytesIO(head))
        try:
            super().begin()
        finally:
            self.fp = body
        if self.length == 0 and self.headers.get_content_type() == MJPEG_TYPE:  # it stands for "no end"
            self.length = None


def _inflated(reply: http.client.HTTPResponse) -> http.client.HTTPResponse:
    """Some servers use gzip unasked. Their lengths and ranges then say nothing about the content."""
    if "gzip" not in reply.headers.get("Content-Encoding", "").lower() or reply.peek(1)[:1] != b"\x1f":
        return reply
    source: Any = SimpleNamespace(makefile=lambda _: gzip.GzipFile(fileobj=reply))
    plain = http.client.HTTPResponse(source)
    plain.url, plain.headers, plain.status = reply.url, reply.headers, reply.status
    plain.chunked, plain.length = False, None
    del plain.headers["Content-Range"], plain.headers["Accept-Ranges"]
    return plain


class WebClient:
    """A login goes only to the scheme, host and port in whose address it stood, and `headers` only to
    those of the first address that is asked for.
    """

    def __init__(self, trust: Trust, timeout: float, headers: Mapping[str, str] | None = None) -> None:
        self._headers = headers or {}
        self._home: tuple[str, str, int] | None = None
        self.timeout = timeout  # of silence, in seconds
        self.fault: VideoError | None = None  # what `noting_faults` met since the last good reply
        self._trust, self._cookies = trust, CookieJar()
        self._logins: dict[tuple[str, str, int], str] = {}
        self._sockets, self._lock, self._is_closed = WeakSet[socket.socket](), threading.Lock(), False

    def get(self, location: str, start: int = 0, end: int | None = None) -> http.client.HTTPResponse:
        """A good reply, from byte `start` on. Its `url` is where it came from, without the login."""
        with self._as_video_errors("cannot connect"):
            reply = self._follow(location, {"Range": f"bytes={start}-{'' if end is None else end - 1}"})
            if reply.status >= 300:
                reply.close()
                status = f"{reply.status} {http.client.responses.get(reply.status, '')}".strip()
                kind = RefusedError if 400 <= reply.status < 500 else VideoError
                raise kind(f"cannot connect: Server returned {status}")
            reply = _inflated(reply)
            while reply.status != 206 and start and (skipped := reply.read(min(start, _CHUNK_BYTES))):
                start -= len(skipped)
        self.fault = None
        return reply

    def download(self, reply: http.client.HTTPResponse) -> bytes:
        """Reads as much of the reply as arrives. Whoever decodes it will notice if it was cut off."""
        content = bytearray()
        with reply:
            while chunk := self.read(reply, _CHUNK_BYTES):
                content += chunk
                if len(content) > MAX_DOWNLOAD_BYTES:
                    raise VideoError(
                        f"it sends a file that is over the limit of {MAX_DOWNLOAD_BYTES >> 20} MB"
                    )
        return bytes(content)

    def read(self, reply: http.client.HTTPResponse, most: int) -> bytes:
        """What has arrived, or nothing at the end or after a fault."""
        with self.noting_faults():
            return reply.read1(most)
        return b""

    @contextmanager
    def noting_faults(self) -> Iterator[None]:
        """Keeps errors in `fault`, as FFmpeg's callbacks must not raise. An untrusted server closes it."""
        try:
            with self._as_video_errors("the connection was lost"):
                yield
        except VideoError as error:
            if not self._is_closed:
                self.fault = error
            if isinstance(error, UntrustedError):
                self.close()

    def close(self) -> None:
        """Ends the reads that are waiting. Any thread may call it."""
        with self._lock:
            self._is_closed = True
            for link in self._sockets:
                with suppress(OSError):  # a TLS socket's own method would go on without TLS for a moment
                    socket.socket.shutdown(link, socket.SHUT_RDWR)

    def _follow(self, location: str, headers: dict[str, str]) -> http.client.HTTPResponse:
        answer = None
        for _ in range(_MOST_REQUESTS):
            url = urlsplit(quote(os.fsencode(location), safe=string.punctuation))
            if url.scheme not in _PORTS or not url.hostname:
                raise VideoError("it leads to an address that is not http:// or https://")
            origin = url.scheme, url.hostname, url.port or _PORTS[url.scheme]
            login, _, host = url.netloc.rpartition("@")
            if login:
                self._logins[origin] = unquote(login, "latin-1")
            self._home = self._home or origin
            sent = {**_HEADERS, **(self._headers if origin == self._home else {}), **headers}
            request = Request(url._replace(netloc=host, path=url.path or "/").geturl(), None, sent)
            if answer:
                request.add_header("Authorization", answer)
            reply = self._send(origin, request)
            if reply.status == 401 and not answer and origin in self._logins:
                challenges = ", ".join(reply.headers.get_all("WWW-Authenticate", []))
                if not (answer := authorization(challenges, self._logins[origin], request.selector)):
                    return reply
            elif 300 <= reply.status < 400 and (moved := reply.headers["Location"]):
                location, answer = urljoin(reply.url, os.fsdecode(moved.encode("latin-1"))), None
            else:
                return reply
            reply.close()
        raise VideoError("cannot connect: it redirects too often")

    def _send(self, origin: tuple[str, str, int], request: Request) -> http.client.HTTPResponse:
        scheme, host, port = origin
        if self._is_closed:
            raise ConnectionAbortedError
        connection = http.client.HTTPConnection(host, port)
        connection.response_class = _Reply
        with self._trust.connect(host, port, scheme == "https", self.timeout) as connection.sock:
            with self._lock:
                if self._is_closed:
                    raise ConnectionAbortedError
                self._sockets.add(connection.sock)
            self._cookies.add_cookie_header(request)
            connection.request(
                "GET", request.selector, headers={"Host": request.host, **dict(request.header_items())}
            )
            reply = connection.getresponse()  # it keeps the socket open until it is closed itself
        reply.url = request.full_url
        self._cookies.extract_cookies(reply, request)
        return reply

    @contextmanager
    def _as_video_errors(self, fault: str) -> Iterator[None]:
        """Turns network faults into `VideoError`, without a parser's text, which may quote the address."""
        try:
            yield
        except TimeoutError:
            raise SilentError(f"no answer for {self.timeout:g} seconds") from None
        except OSError as error:
            raise VideoError(f"{fault}: {cause_of(error)}") from None
        except (http.client.HTTPException, ValueError, EOFError, zlib.error):
            raise VideoError(f"{fault}: the reply or the address is not valid HTTP") from None


def authorization(challenges: str, login: str, target: str) -> str | None:
    """The header for a GET of `target`, or None if no challenge is known. `login` is user:password.

    As in headers, each character stands for one byte.
    """
    for challenge in _DIGEST.findall(challenges):
        fields = [field for field in parse_http_list(challenge) if field.partition("=")[2]]
        if answer := _digest(
            {name.lower(): value for name, value in parse_keqv_list(fields).items()}, login, target
        ):
            return answer
    is_basic = re.search(r"(?:\A|,)\s*Basic\b", challenges, re.IGNORECASE)
    return f"Basic {base64.b64encode(login.encode('latin-1')).decode()}" if is_basic else None


def _digest(challenge: dict[str, str], login: str, target: str) -> str | None:
    """Answers a challenge of HTTP digest authentication (RFC 7616), if its algorithm is known."""
    algorithm = challenge.get("algorithm", "MD5").upper()
    if not (hash_name := _HASHES.get(algorithm.removesuffix("-SESS"))):
        return None

    def digest(*parts: str) -> str:
        return hashlib.new(hash_name, ":".join(parts).encode("latin-1")).hexdigest()

    user, _, password = login.partition(":")
    realm, nonce, own_nonce = challenge.get("realm", ""), challenge.get("nonce", ""), secrets.token_hex(8)
    secret = digest(user, realm, password)
    if algorithm.endswith("-SESS"):
        secret = digest(secret, nonce, own_nonce)
    counted = ("00000001", own_nonce, "auth") if "qop" in challenge else ()
    response = digest(secret, nonce, *counted, digest("GET", target))
    answer = (
        f'Digest username="{user}", realm="{realm}", nonce="{nonce}", uri="{target}", response="{response}"'
    )
    if "algorithm" in challenge:
        answer += f", algorithm={challenge['algorithm']}"
    if "opaque" in challenge:
        answer += f', opaque="{challenge["opaque"]}"'
    return answer + (', nc={}, cnonce="{}", qop={}'.format(*counted) if counted else "")
