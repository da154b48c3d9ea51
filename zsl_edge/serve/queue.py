"""Counts what the server has taken on, and refuses more than that can hold. Only the event loop uses it."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

from fastapi import HTTPException

from zsl_edge.serve import limits

Resource = Literal["requests", "images", "texts", "bytes"]


class Queue:
    def __init__(self, most_requests: int) -> None:
        self.capacity: dict[Resource, int] = {
            "requests": most_requests,
            "images": max(limits.QUEUED_IMAGES, most_requests),
            "texts": limits.QUEUED_TEXTS,
            "bytes": limits.QUEUED_BYTES,
        }
        self.held = Counter[Resource]()

    def check_room(self, resource: Resource, amount: int) -> None:
        if self.held[resource] + amount > self.capacity[resource]:
            raise HTTPException(
                503,
                f"The queue is full: it holds {self.capacity[resource]:,} {resource}. Try again shortly.",
                {"Retry-After": "1"},
            )

    @contextmanager
    def ticket(self) -> Iterator["Ticket"]:
        """All that is taken with it is given back at the end."""
        ticket = Ticket(self)
        try:
            yield ticket
        finally:
            self.held.subtract(ticket.taken)


class Ticket:
    """One request's share of the queue."""

    def __init__(self, queue: Queue) -> None:
        self.queue, self.taken = queue, Counter[Resource]()

    def take(self, resource: Resource, amount: int) -> None:
        self.queue.check_room(resource, amount)
        self.queue.held[resource] += amount
        self.taken[resource] += amount

    def take_texts(self, count: int) -> None:
        """Labels or texts that are about to be encoded."""
        if count > limits.FEW_TEXTS:
            self.take("texts", count)
