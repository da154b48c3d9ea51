"""The page's endpoints, behind the same rules of access as those of `serve`."""

from collections.abc import Callable
from functools import cache
from typing import Any, get_type_hints

import msgspec
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp

from zsl_edge import pages
from zsl_edge.serve.access import require_token
from zsl_edge.serve.middleware import LingeringClose, LocalOnly, MarkReplies
from zsl_edge.setup_page.page import SetupPage
from zsl_edge.watch.yaml_file import KEYS
from zsl_runtime.core.declarations import respelt
from zsl_runtime.core.errors import ZslError

_REQUEST_BYTES = 1_000_000
_PRIVATE = {"Cache-Control": "no-store"}


def create_app(page: SetupPage, token: str | None) -> ASGIApp:
    """Only the page itself, which holds nothing of the site, needs no token. Only a POST changes anything."""

    def route(method: str, path: str, work: Callable[..., object]) -> Route:
        """The arguments of `work` are the query of a GET, or the JSON of a POST."""
        fields = [field for field in get_type_hints(work).items() if field[0] != "return"]
        arguments = msgspec.defstruct("Arguments", fields)

        async def endpoint(request: Request) -> Response:
            if token:
                require_token(request, token)
            try:
                body = await request.body() if method == "POST" else b""
                given = msgspec.json.decode(body) if body else dict(request.query_params)
                values: dict[str, Any] = msgspec.structs.asdict(msgspec.convert(given, arguments))
            except (ValueError, RecursionError, ClientDisconnect) as error:
                raise HTTPException(400, f"The request cannot be read: {error}.") from None
            try:
                result = await run_in_threadpool(work, **values)
            except (OSError, ZslError) as error:
                raise HTTPException(422, page.redacted(respelt(str(error), KEYS))) from None
            if isinstance(result, bytes):
                return Response(result, headers=_PRIVATE, media_type="image/jpeg")
            return Response(msgspec.json.encode(result), headers=_PRIVATE, media_type="application/json")

        return Route(path, endpoint, methods=[method])

    routes = [
        Route("/", lambda _: HTMLResponse(_html())),
        route("GET", "/cameras", page.cameras),
        route("GET", "/picture", page.picture),
        route("GET", "/frames", page.frames),
        route("GET", "/frame", page.frame),
        route("POST", "/teach", page.teach),
        route("POST", "/try", page.trial),
        route("POST", "/reload", page.reload),
    ]
    app = Starlette(routes=routes, exception_handlers={HTTPException: _refusal}, max_body_size=_REQUEST_BYTES)
    return LingeringClose(MarkReplies(app if token else LocalOnly(app)))


@cache
def _html() -> str:
    return pages.render("setup.html", **pages.inline_script("asking.js", "setup_teaching.js", "setup.js"))


def _refusal(_: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    return JSONResponse({"detail": error.detail}, error.status_code, error.headers)
