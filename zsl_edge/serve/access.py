"""Who may ask: whoever has the token or, without one, this machine's programs and the server's own pages."""

import ipaddress
import os
import secrets
from contextlib import suppress
from urllib.parse import urlsplit

from starlette.exceptions import HTTPException
from starlette.requests import Request

TOKEN_VARIABLE = "ZSL_EDGE_TOKEN"

_SET_BY_PROXIES = ("forwarded", "x-forwarded-for", "x-forwarded-host", "x-real-ip")


def configured_token() -> str | None:
    return os.environ.get(TOKEN_VARIABLE, "").strip() or None


def is_loopback(host: str) -> bool:
    """Goes by the spelling alone, since any other name may be made to resolve to this machine."""
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host.removesuffix(".").rpartition(".")[2] == "localhost"


def require_token(request: Request, token: str) -> None:
    scheme, _, given = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() != "bearer" or not secrets.compare_digest(
        given.encode("latin-1").strip(), token.encode(errors="surrogateescape")
    ):
        raise HTTPException(
            401,
            f'Send the header "Authorization: Bearer TOKEN", with the server\'s {TOKEN_VARIABLE}.',
            {"WWW-Authenticate": "Bearer"},
        )


def refuse_outsiders(request: Request) -> None:
    """For a server without a token. Any page that the user has open can make the browser call loopback."""
    headers = request.headers
    host = headers.get("host", "localhost")  # browsers always send it
    if not is_loopback(_name_in(host)) or any(name in headers for name in _SET_BY_PROXIES):
        raise HTTPException(
            403,
            "This server answers only at localhost. For another name, or behind a proxy, "
            f"start it with {TOKEN_VARIABLE} set.",
        )
    is_followed_link = request.method == "GET" and headers.get("sec-fetch-dest") == "document"
    is_other_site = headers.get("sec-fetch-site", "none") not in ("none", "same-origin")
    is_other_origin = "origin" in headers and headers["origin"].lower() != f"http://{host.lower()}"
    if (is_other_site and not is_followed_link) or is_other_origin:
        raise HTTPException(403, "Requests from other web pages are refused.")


def _name_in(host: str) -> str:
    try:
        return urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""
