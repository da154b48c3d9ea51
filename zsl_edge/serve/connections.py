"""Keeps the connections within the limit on open files, so that idle ones cannot shut others out."""

import asyncio
import sys

import h11
from uvicorn.protocols.http.h11_impl import H11Protocol

from zsl_edge.serve import limits

# Beside those that are kept, files are needed for the cache, and for connections that are coming or going.
_FILES_PER_CONNECTION = 4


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
