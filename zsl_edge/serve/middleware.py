"""What happens around every request, whatever its path."""

import time
from collections.abc import Callable
from dataclasses import dataclass

import anyio
from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from zsl_edge.serve import limits
from zsl_edge.serve.access import refuse_outsiders

# Swagger UI starts from a script in its page. The page at / adds a stricter policy.
_POLICY = "default-src 'self' 'unsafe-inline'; img-src 'self' data: blob:; frame-ancestors 'none'"


@dataclass
class LocalOnly:
    app: ASGIApp

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self.app
        try:
            refuse_outsiders(Request(scope))
        except HTTPException as refusal:
            app = JSONResponse({"detail": refusal.detail}, refusal.status_code)
        await app(scope, receive, send)


@dataclass
class MarkReplies:
    """Counts each reply, and gives it the headers that restrain a browser."""

    app: ASGIApp
    count: Callable[[str, int, float], None] = lambda path, status, seconds: None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started = time.perf_counter()

        async def marking(message: Message) -> None:
            if message["type"] == "http.response.start":
                self.count(scope["path"], message["status"], time.perf_counter() - started)
                headers = MutableHeaders(scope=message)
                headers.update({"Content-Security-Policy": _POLICY, "X-Content-Type-Options": "nosniff"})
            await send(message)

        await self.app(scope, receive, marking)


@dataclass
class LingeringClose:
    """After a reply that did not wait for the whole body, discards the rest for a while, and then hangs up.

    Many clients read only once they have sent everything, and closing at once would reset their connection.
    """

    app: ASGIApp

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope)
        is_sending = "transfer-encoding" in headers or headers.get("content-length", "0") != "0"

        async def receiving() -> Message:
            nonlocal is_sending
            is_sending = (message := await receive()).get("more_body", False)
            return message

        async def sending(message: Message) -> None:
            if is_sending and message["type"] == "http.response.start":
                MutableHeaders(scope=message)["Connection"] = "close"
            elif is_sending and not message.get("more_body"):
                await send({**message, "more_body": True})  # the client now has all of the reply
                with anyio.move_on_after(limits.PAUSE_SECONDS):
                    while is_sending:
                        await receiving()
                message = {"type": "http.response.body"}
            await send(message)

        await self.app(scope, receiving, sending)
