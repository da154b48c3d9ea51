"""Opens a camera's address: directly, whoever signed its certificate, and with a cause if it refuses."""

import http.client
import io
import os
import socket
import ssl
from contextlib import suppress
from functools import partial
from urllib.parse import urljoin, urlsplit, urlunsplit

import av
from av.container import InputContainer

from zsl_runtime.core.errors import VideoError
from zsl_runtime.media.video.ffmpeg import PYAV_VERSION, open_input

Timeouts = tuple[float, float]  # seconds to open, and to read a packet

MAX_DOWNLOAD_BYTES = 256 << 20
_MOST_REDIRECTS = 8
_PORTS = {"http": 80, "https": 443, "rtsp": 554, "rtsps": 322}
_OPTIONS = {
    "protocol_whitelist": "http,https,tcp,tls,crypto",  # no proxy, and a playlist must not name local files
    "http_proxy": "none",  # a proxy would see the password. HLS would not pass an empty value on
    "tls_verify": "0",  # most cameras sign their own certificates
    "rtsp_transport": "tcp",
    "allowed_media_types": "video",
    "live_start_index": "-1",
    # What is read while FFmpeg studies the stream is stale by the time that it is handed over.
    "analyzeduration": "500000",
    "fpsprobesize": "0",
}


def open_stream(location: str, timeouts: Timeouts) -> InputContainer:
    if location.startswith("rtsps:") and os.environ.get("http_proxy"):
        _exempt_from_proxy(urlsplit(location).hostname or "")
    if PYAV_VERSION >= (19, 0) and location.startswith("https:") and ".m3u8" in location.lower():
        # Its FFmpeg checks certificates by default, and HLS does not pass `tls_verify` on to its segments.
        return open_input(
            _after_redirects(location, timeouts[0]),
            _OPTIONS | {"http_persistent": "0", "http_multiple": "0"},
            format="hls",
            timeout=timeouts,
            io_open=partial(_open_part, timeouts),
        )
    return open_input(location, _OPTIONS, timeout=timeouts)


def download(location: str, timeouts: Timeouts, options: dict[str, str] | None = None) -> bytes:
    """As much as arrives: whoever decodes it will notice a cut."""
    options = (options or {}) | _OPTIONS | {"raw_packet_size": str(1 << 16)}
    content = bytearray()
    with open_input(location, options, format="data", timeout=timeouts) as reply, suppress(av.FFmpegError):
        for packet in reply.demux():
            content += bytes(packet)
            if len(content) > MAX_DOWNLOAD_BYTES:
                raise VideoError(f"it sends a file that is over the limit of {MAX_DOWNLOAD_BYTES >> 20} MB")
    return bytes(content)


def cause_of_refusal(location: str, error: av.FFmpegError, timeout: float) -> str:
    """Never `str(error)`, which holds the password."""
    if isinstance(error, av.HTTPUnauthorizedError) and PYAV_VERSION < (19, 1):
        challenges = _reply_headers(location, timeout).get_all("WWW-Authenticate", [])
        if "SHA-256" in "".join(challenges).upper():
            return (
                f"{error.strerror}. The camera asks for SHA-256 digest authentication, which needs PyAV 19.1 "
                "on Python 3.12 or later. Upgrade, or set the camera's digest algorithm to MD5"
            )
    return str(error.strerror)


def _exempt_from_proxy(host: str) -> None:
    """FFmpeg's RTSP does not pass `http_proxy` on to its TLS, which heeds only the environment."""
    exempt = os.environ.get("no_proxy") or os.environ.get("NO_PROXY", "")
    hosts = dict.fromkeys(name for name in (*exempt.split(","), host) if name)
    os.environ["no_proxy"] = ",".join(hosts)


def _open_part(timeouts: Timeouts, location: str, _flags: int, options: dict[str, str]) -> io.BytesIO:
    return io.BytesIO(download(location, timeouts, options))


def _after_redirects(location: str, timeout: float) -> str:
    """A playlist's names start from where it really is, which FFmpeg is not told through `io_open`."""
    for _ in range(_MOST_REDIRECTS):
        moved = urljoin(location, _reply_headers(location, timeout).get("Location", ""))
        if moved == location or not moved.startswith(("http:", "https:")):
            break
        location = moved
    return location


def _reply_headers(location: str, timeout: float) -> http.client.HTTPMessage:
    """To a request without the login, since FFmpeg shows no headers. Empty if there is no proper reply."""
    with suppress(OSError, ValueError, http.client.HTTPException):
        url = urlsplit(location)
        host, path = url.netloc.rpartition("@")[2], urlunsplit(("", "", url.path or "/", url.query, ""))
        if url.scheme.startswith("rtsp"):
            request = f"DESCRIBE {url.scheme}://{host}{path} RTSP/1.0\r\nCSeq: 1\r\nAccept: application/sdp"
        else:
            request = f"GET {path} HTTP/1.1\r\nHost: {host}\r\nConnection: close"
        link = socket.create_connection((url.hostname, url.port or _PORTS[url.scheme]), timeout)
        if url.scheme.endswith("s"):
            tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
            link = tls.wrap_socket(link, server_hostname=url.hostname)
        with link, link.makefile("rb") as reply:
            link.sendall(f"{request}\r\n\r\n".encode())
            reply.readline(1 << 16)
            return http.client.parse_headers(reply)
    return http.client.HTTPMessage()
