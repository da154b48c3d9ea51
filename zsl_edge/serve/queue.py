"""The work that the server has taken on: how much it may hold, and the threads that do its slow parts."""

import asyncio
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Literal, TypeVar

from fastapi import HTTPException, Request
from starlette.requests import ClientDisconnect

from zsl_edge.serve import limits
from zsl_runtime.core.parallel import allowed_cores

Resource = Literal["requests", "images", "texts", "bytes"]
Item = TypeVar("Item")
Result = TypeVar("Result")

_IMAGES_PER_CORE = 2  # one is decoded while one is in the model


class Queue:
    """Counts what requests hold, and refuses more than fits. Only the event loop uses it."""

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
        """Takes room for the labels or texts that are about to be encoded."""
        if count > limits.FEW_TEXTS:
            self.take("texts", count)


class Workers:
    def __init__(self, most_requests: int) -> None:
        self._turns_of_a_request = _IMAGES_PER_CORE * allowed_cores()
        # One is spare, as a request's images may all wait for minutes while examples are cropped for them.
        turns = self._turns_of_a_request + 1
        self._turns = asyncio.Semaphore(turns)
        self._for_images = ThreadPoolExecutor(turns, "zsl-edge-image")
        self._for_requests = ThreadPoolExecutor(most_requests, "zsl-edge-request")

    def run(self, work: Callable[[], Result]) -> asyncio.Future[Result]:
        """Starts it at once, since there is a thread for each request in the queue."""
        return asyncio.wrap_future(self._for_requests.submit(work))

    async def map(
        self, work: Callable[[Item], Result], items: Sequence[Item], request: Request
    ) -> list[Result]:
        """Does `work` for each image. Few run at once, which bounds memory, and requests take turns."""
        waiting, results = deque(enumerate(items)), dict[int, Result]()

        async def take_turns() -> None:
            try:
                while waiting:
                    index, item = waiting.popleft()
                    async with self._turns:
                        if await request.is_disconnected():
                            raise ClientDisconnect
                        results[index] = await asyncio.wrap_future(self._for_images.submit(work, item))
            finally:
                waiting.clear()  # after a fault the rest is of no use

        await asyncio.gather(*(take_turns() for _ in items[: self._turns_of_a_request]))
        return [results[index] for index in range(len(items))]
