"""Serves the page on a thread of its own, beside the cameras."""

import asyncio
import threading
from collections.abc import Callable

import uvicorn

from zsl_edge.serve.access import configured_token
from zsl_edge.serve.listening import config_for, listen, url_of
from zsl_edge.setup_page.app import create_app
from zsl_edge.setup_page.page import SetupPage
from zsl_edge.watch.service import Service

_LAST_REPLY_SECONDS = 2


class PageServer:
    """It takes its port at once, and answers from `start` until its context ends."""

    def __init__(self, host: str, port: int) -> None:
        self._token = configured_token()
        self._listener, self._stop = listen(host, port, self._token), threading.Event()
        self._thread: threading.Thread | None = None

    def start(self, service: Service, reload: Callable[[], object]) -> str:
        """Returns a sentence that says where the page is."""
        server = _Server(config_for(create_app(SetupPage(service, reload), self._token)), self._stop)
        self._thread = threading.Thread(None, server.run, "zsl-edge-page", [[self._listener]], daemon=True)
        self._thread.start()
        return (
            f"The page is at {url_of(self._listener)}{', for those with the token' if self._token else ''}."
        )

    def __enter__(self) -> "PageServer":
        return self

    def __exit__(self, *exception: object) -> None:
        self._stop.set()
        if self._thread:
            self._thread.join(_LAST_REPLY_SECONDS)
        self._listener.close()


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, stop: threading.Event) -> None:
        super().__init__(config)
        self._stop = stop

    async def main_loop(self) -> None:
        """uvicorn's own wakes ten times a second, even while nobody has the page open."""
        await asyncio.to_thread(self._stop.wait)
