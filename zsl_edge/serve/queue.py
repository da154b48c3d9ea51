"""Counts what the server has taken on, and refuses more than that can hold. Only the event loop uses it."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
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
        self.uploads: dict[Ticket, tuple[float, Callable[[], None]]] = {}  # see `Ticket.awaiting_bytes`

    def make_room(self, resource: Resource, amount: int) -> None:
        """Uploads that have fallen behind give up their bytes. Raises 503 if there is still no room."""

        def is_full() -> bool:
            return self.held[resource] + amount > self.capacity[resource]

        if resource == "bytes" and is_full():
            for ticket, (due, drop) in self.uploads.items():
                if is_full() and due < time.monotonic():
                    drop()
                    ticket.give_back()
        if is_full():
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
            ticket.give_back()


class Ticket:
    """One request's share of the queue."""

    def __init__(self, queue: Queue) -> None:
        self.queue, self.taken = queue, Counter[Resource]()

    def take(self, resource: Resource, amount: int) -> None:
        self.queue.make_room(resource, amount)
        self.queue.held[resource] += amount
        self.taken[resource] += amount

    def give_back(self) -> None:
        self.queue.held.subtract(self.taken)
        self.taken.clear()

    @contextmanager
    def awaiting_bytes(self, due: float, drop: Callable[[], None]) -> Iterator[None]:
        """From the time `due` on, the queue may take back this upload's bytes. It then calls `drop`."""
        self.queue.uploads[self] = due, drop
        try:
            yield
        finally:
            del self.queue.uploads[self]

    def take_texts(self, count: int) -> None:
        """Labels or texts that are about to be encoded."""
        if count > limits.FEW_TEXTS:
            self.take("texts", count)
