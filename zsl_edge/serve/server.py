"""Runs the endpoints of `serve`."""

import uvicorn

from zsl_edge.serve.app import create_app
from zsl_edge.serve.listening import config_for
from zsl_edge.serve.service import Service
from zsl_runtime.core.heartbeat import Heartbeat


class Server(uvicorn.Server):
    """On Ctrl-C, SIGTERM or the service's `fault` it takes no more connections, and finishes its requests."""

    def __init__(self, service: Service, token: str | None) -> None:
        self._service, self._heartbeat = service, Heartbeat()
        super().__init__(config_for(create_app(service, token)))

    async def on_tick(self, counter: int) -> bool:
        """Whether to stop."""
        self._heartbeat.beat()
        return await super().on_tick(counter) or self._service.fault is not None
