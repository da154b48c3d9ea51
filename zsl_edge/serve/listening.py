"""The listening socket, and uvicorn on it, with a limit on connections so that idle ones shut no one out."""

import asyncio
import logging
import socket
import sys

import h11
import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.h11_impl import H11Protocol

from zsl_edge.serve import limits
from zsl_edge.serve.access import TOKEN_VARIABLE, is_loopback
from zsl_runtime.core.errors import ZslError, cause_of

_IDLE_SECONDS = 75  # longer than proxies keep a connection, so that none reuses one that is being closed
# Beside those that are kept, files are needed for the cache, and for connections that are coming or going.
_FILES_PER_CONNECTION = 4


def listen(host: str, port: int, token: str | None) -> socket.socket:
    """Clients that connect before the server runs wait for it."""
    try:
        found = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)
        family, *_, address = min(found)  # IPv4, if the name has both
        if not token and not is_loopback(str(address[0])):
            raise ZslError(
                f"At {host} other machines could use the server. Set {TOKEN_VARIABLE} to a long random "
                'secret first; clients then send it as "Authorization: Bearer TOKEN".'
            )
        listener = socket.create_server(address, family=family, backlog=limits.CONNECTIONS)
    except (OSError, UnicodeError) as error:
        cause = cause_of(error).partition(" (while")[0]
        raise ZslError(f"Cannot listen on {host}, port {port}: {cause}. Check --host and --port.") from None
    # Connections inherit both. Without the first, a reply's body would wait 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    if hasattr(socket, "TCP_USER_TIMEOUT"):  # Linux
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, limits.UNREAD_REPLY_SECONDS * 1000)
    return listener


def url_of(listener: socket.socket) -> str:
    host, port, *_ = listener.getsockname()
    return f"http://[{host}]:{port}" if listener.family == socket.AF_INET6 else f"http://{host}:{port}"


def config_for(app: ASGIApp) -> uvicorn.Config:
    most_connections = room_for_connections()
    logging.getLogger("uvicorn.error").addFilter(_is_fault)
    return uvicorn.Config(
        app,
        http=limited_protocol(most_connections),
        ws="none",
        lifespan="off",
        backlog=most_connections // 2,  # so many are accepted in one go, before any is closed
        timeout_keep_alive=_IDLE_SECONDS,
        log_level="error",
        access_log=False,
    )


def _is_fault(record: logging.LogRecord) -> bool:
    """A second Ctrl-C cancels the requests, and uvicorn would print a traceback for each."""
    return not (record.exc_info and record.exc_info[0] is asyncio.CancelledError)


def room_for_connections() -> int:
    """Raises this process's limit on open files as far as they need, or as far as it may."""
    if sys.platform == "win32":
        return limits.CONNECTIONS
    import resource

    wanted = _FILES_PER_CONNECTION * limits.CONNECTIONS
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    files = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
    if 0 <= soft < files:
        resource.setrlimit(resource.RLIMIT_NOFILE, (files, hard))
    return files // _FILES_PER_CONNECTION


def limited_protocol(most_connections: int) -> type[asyncio.Protocol]:
    """HTTP through h11, since httptools has no limit on the size of headers.

    One connection too many closes the one that has been silent longest, unless that awaits its reply.
    """

    class Connection(H11Protocol):
        def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
            super().connection_made(transport)
            by_silence[self] = None
            if len(by_silence) > most_connections:
                idlest = next(other for other in by_silence if not other.awaits_reply())
                del by_silence[idlest]
                idlest.transport.abort()

        def data_received(self, data: bytes) -> None:
            self.note_activity()
            super().data_received(data)

        def on_response_complete(self) -> None:
            self.note_activity()
            super().on_response_complete()

        def connection_lost(self, exc: Exception | None) -> None:
            by_silence.pop(self, None)
            super().connection_lost(exc)

        def note_activity(self) -> None:
            if self in by_silence:
                by_silence[self] = by_silence.pop(self)

        def awaits_reply(self) -> bool:
            return self.conn.our_state is h11.SEND_RESPONSE and self.conn.their_state is not h11.SEND_BODY

    by_silence: dict[Connection, None] = {}  # the longest first
    return Connection
