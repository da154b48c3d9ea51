"""The endpoints, and how each kind of failure is answered."""

from collections.abc import Awaitable
from dataclasses import dataclass
from importlib import metadata
from typing import Any, Literal

from fastapi import APIRouter, Depends, FastAPI, HTTPException, Request, Response
from fastapi.openapi.docs import get_swagger_ui_html
from fastapi.responses import HTMLResponse, PlainTextResponse
from fastapi.security import HTTPBearer
from fastapi_offline import FastAPIOffline
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.requests import ClientDisconnect

from zsl_edge import pages
from zsl_edge.api.encoder import embedder_of
from zsl_edge.serve import limits
from zsl_edge.serve.access import require_token
from zsl_edge.serve.forms import ClassifyForm, EmbedForm, for_clients
from zsl_edge.serve.middleware import LingeringClose, LocalOnly, MarkReplies
from zsl_edge.serve.service import EmbedResult, Service
from zsl_runtime.core.errors import DamagedBundleError, DeviceError, ZslError
from zsl_runtime.pipeline.decide import Policy
from zsl_runtime.pipeline.rows import Row

_CLIENT_LEFT = 499  # as nginx counts it
_SWAGGER_FILES = "static-offline-docs"
_DESCRIPTION = f"""Gives each photo one of your labels, or "unknown". [Try it](./) with your own.

A request's body may also be one image by itself, with the other fields in the query.

A request may have {limits.REQUEST_BYTES // 10**6} MB, {limits.REQUEST_PIXELS // 10**6} megapixels,
{limits.IMAGES} images, and {limits.TEXTS:,} labels or texts of {limits.TEXT_CHARACTERS} characters."""


@dataclass
class Refusal:
    detail: str


@dataclass
class Health:
    """The model, how many labels the server has, and the settings of a request that gives none."""

    status: Literal["ok", "failing"]
    model: str
    labels: int
    threshold: float
    min_confidence: float
    closed_set: bool
    multi_label: bool


_REFUSALS: dict[int | str, dict[str, Any]] = {
    status: {"model": Refusal, "description": meaning}
    for status, meaning in {
        413: "Too many bytes or pixels.",
        422: "A field, a label or an option cannot be used, or there are too many.",
        503: "The queue is full. Wait for `Retry-After` seconds.",
    }.items()
}


def create_app(service: Service, token: str | None) -> FastAPI:
    """Its pages use only relative addresses, so that they work under any path that a proxy gives them."""
    app = FastAPIOffline(
        title="zsl-edge",
        version=metadata.version("zsl-edge"),
        description=_DESCRIPTION,
        servers=[{"url": "."}],
        docs_url=None,
        redoc_url=None,
        static_url=f"/{_SWAGGER_FILES}",
        telemetry={"auto_configure": False, "tracing": False, "metrics": False, "logs": False},
    )
    script = pages.inline_script("asking.js", "serve_cards.js", "serve_files.js", "serve.js")
    page = pages.render("serve.html", most_bytes=limits.REQUEST_BYTES, **script)

    async def authorize(request: Request) -> None:
        if token:
            require_token(request, token)

    async def reply(work: Awaitable[bytes]) -> Response:
        try:
            content = await work
        except ClientDisconnect:
            return Response(status_code=_CLIENT_LEFT)
        except (DeviceError, DamagedBundleError) as error:
            service.fault = service.fault or error
            raise HTTPException(500, for_clients(str(error))) from None
        except ZslError as error:
            raise HTTPException(422, for_clients(str(error))) from None
        return Response(content, media_type="application/json")

    documented = [Depends(HTTPBearer(auto_error=False))] if token else []
    api = APIRouter(dependencies=[*documented, Depends(authorize)])

    @api.post(
        "/classify", response_model=list[Row], responses=_REFUSALS, openapi_extra=ClassifyForm.request_body()
    )
    async def classify(request: Request) -> Response:
        """A row for each image, or for each of its regions, in order. A bad image gives an error row."""
        return await reply(service.classify(request))

    @api.post(
        "/embed",
        response_model=list[EmbedResult],
        responses=_REFUSALS,
        openapi_extra=EmbedForm.request_body(),
    )
    async def embed(request: Request) -> Response:
        """A vector of unit length, or else an error, for each image and text, in the order they were sent."""
        return await reply(service.embed(request))

    @api.get("/metrics", response_class=PlainTextResponse)
    async def metrics() -> Response:
        """For Prometheus."""
        return Response(generate_latest(service.metrics.registry), media_type=CONTENT_TYPE_LATEST)

    @api.head("/health", include_in_schema=False)
    @api.get("/health")
    async def health(response: Response) -> Health:
        """It answers 503 once the device or the bundle has failed, and the server is about to exit."""
        response.status_code = 503 if service.fault else 200
        classifiers = service.classifiers
        policy = Policy.of(embedder_of(classifiers.encoder).bundle.manifest, classifiers.defaults)
        return Health(
            "failing" if service.fault else "ok",
            classifiers.encoder.description,
            len(classifiers.default.labels) if classifiers.default else 0,
            policy.threshold,
            policy.min_confidence,
            policy.closed_set,
            classifiers.defaults.multi_label,
        )

    app.include_router(api)

    @app.head("/healthz", include_in_schema=False)
    @app.get("/healthz", response_class=Response)
    async def probe() -> Response:
        """The status code of `/health` and nothing else, for probes. It needs no token."""
        return Response(status_code=503 if service.fault else 200)

    @app.get("/docs", include_in_schema=False)
    async def docs() -> HTMLResponse:
        return get_swagger_ui_html(
            openapi_url="openapi.json",
            title="zsl-edge API",
            swagger_js_url=f"{_SWAGGER_FILES}/swagger-ui-bundle.js",
            swagger_css_url=f"{_SWAGGER_FILES}/swagger-ui.css",
            swagger_favicon_url="data:,",
        )

    @app.get("/", include_in_schema=False)
    async def try_it() -> HTMLResponse:
        return HTMLResponse(page)

    if not token:
        app.add_middleware(LocalOnly)
    app.add_middleware(MarkReplies, service.metrics.count_reply)
    app.add_middleware(LingeringClose)
    return app
