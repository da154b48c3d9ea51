"""What `/metrics` reports. No label's value comes from a client, so the series are few and fixed."""

from functools import partial
from typing import get_args

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from zsl_edge.serve.queue import Queue
from zsl_runtime.pipeline.rows import Status

_PATHS = ("/classify", "/embed", "/health", "/healthz", "/metrics")


class Metrics:
    def __init__(self, queue: Queue) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self._requests = Counter(
            "zsl_edge_requests", "Requests that were answered.", ["path", "status"], registry=registry
        )
        self._seconds = Histogram(
            "zsl_edge_request_seconds", "Time to a successful reply.", ["path"], registry=registry
        )
        self.rows = Counter("zsl_edge_rows", "Rows that /classify gave.", ["status"], registry=registry)
        for status in get_args(Status):
            self.rows.labels(status)
        held = Gauge("zsl_edge_queue_size", "What the queue holds.", ["resource"], registry=registry)
        most = Gauge("zsl_edge_queue_capacity", "What the queue can hold.", ["resource"], registry=registry)
        for resource, capacity in queue.capacity.items():
            held.labels(resource).set_function(partial(queue.held.__getitem__, resource))
            most.labels(resource).set(capacity)

    def count_reply(self, path: str, status: int, seconds: float) -> None:
        path = path if path in _PATHS else "other"
        self._requests.labels(path, status).inc()
        if status == 200:  # refusals are instant, and would make an overloaded server look fast
            self._seconds.labels(path).observe(seconds)
