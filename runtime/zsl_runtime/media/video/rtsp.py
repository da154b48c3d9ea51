"""Opens an RTSP camera. For rtsps://, FFmpeg speaks plain RTSP into a tunnel on loopback.

FFmpeg's own TLS would go to the environment's proxy, and cannot know a camera by its certificate alone.
"""

import http.client
import selectors
import socket
import ssl
import threading
from contextlib import suppress
from urllib.parse import SplitResult, urlsplit

import av
from av.container import InputContainer

from zsl_runtime.core.errors import VideoError
from zsl_runtime.media.video.ffmpeg import LIVE_OPTIONS, PYAV_VERSION, Timeouts, open_input
from zsl_runtime.media.video.tls import Trust

_OPTIONS = LIVE_OPTIONS | {
    "protocol_whitelist": "tcp",
    "rtsp_transport": "tcp",
    "allowed_media_types": "video",
}
_PORTS = {"rtsp": 554, "rtsps": 322}
_MOST_REDIRECTS = 8
_CHUNK_BYTES = 1 << 16  # more than a TLS record, so that none is left half read


def open_rtsp(location: str, trust: Trust, timeouts: Timeouts) -> InputContainer:
    url = urlsplit(location)
    login = url.netloc.removesuffix(_host(url))
    for _ in range(_MOST_REDIRECTS):
        plain = url
        if url.scheme == "rtsps":
            port = _start_tunnel(_connect(url, trust, timeouts[0]), timeouts[0])
            plain = url._replace(scheme="rtsp", netloc=f"{login}127.0.0.1:{port}")
        try:
            return open_input(location if plain is url else plain.geturl(), _OPTIONS, timeout=timeouts)
        except av.HTTPUnauthorizedError as error:
            if PYAV_VERSION < (19, 1) and "SHA-256" in str(_reply_headers(url, trust, timeouts[1])).upper():
                raise VideoError(
                    f"cannot connect: {error.strerror}. The camera asks for SHA-256 digest authentication, "
                    "which needs PyAV 19.1 on Python 3.12 or later. Upgrade, or set the camera to MD5"
                ) from None
            raise
        except av.ArgumentError:  # as when it is sent on to TLS, which it may not use
            url = urlsplit(_reply_headers(url, trust, timeouts[1]).get("Location", ""))
            if url.scheme != "rtsps":
                raise
    raise VideoError("cannot connect: it redirects too often")


def _host(url: SplitResult) -> str:
    return url.netloc.rpartition("@")[2]


def _connect(url: SplitResult, trust: Trust, timeout: float) -> socket.socket:
    return trust.connect(url.hostname or "", url.port or _PORTS[url.scheme], url.scheme == "rtsps", timeout)


def _start_tunnel(camera: socket.socket, timeout: float) -> int:
    """The port at which one client is joined to `camera`, until either hangs up."""
    listener = socket.create_server(("127.0.0.1", 0))
    listener.settimeout(timeout)
    camera.setblocking(False)  # TLS has messages of its own, after which there is nothing to read

    def relay() -> None:
        selector = selectors.DefaultSelector()
        with suppress(OSError), selector, camera, listener, listener.accept()[0] as client:
            selector.register(camera, selectors.EVENT_READ, (camera, client))
            selector.register(client, selectors.EVENT_READ, (client, camera))
            while True:
                for source, target in (key.data for key, _ in selector.select()):
                    with suppress(ssl.SSLWantReadError):
                        if not (chunk := source.recv(_CHUNK_BYTES)):
                            return
                        target.sendall(chunk)

    port: int = listener.getsockname()[1]
    threading.Thread(target=relay, name="zsl-edge-tunnel", daemon=True).start()
    return port


def _reply_headers(url: SplitResult, trust: Trust, timeout: float) -> http.client.HTTPMessage:
    """To a request without the login, since FFmpeg shows no headers. Empty if there is no proper reply."""
    request = (
        f"DESCRIBE {url._replace(netloc=_host(url)).geturl()} RTSP/1.0\r\nCSeq: 1\r\nAccept: application/sdp"
    )
    with suppress(OSError, http.client.HTTPException), _connect(url, trust, timeout) as link:
        link.sendall(f"{request}\r\n\r\n".encode())
        with link.makefile("rb") as reply:
            reply.readline(_CHUNK_BYTES)
            return http.client.parse_headers(reply)
    return http.client.HTTPMessage()
