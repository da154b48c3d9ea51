"""Runs the slow parts of requests on threads, so that none holds up another."""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from fastapi import Request
from starlette.requests import ClientDisconnect

from zsl_runtime.core.parallel import allowed_cores

Item = TypeVar("Item")
Result = TypeVar("Result")

_IMAGES_PER_CORE = 2  # one is decoded while one is in the model


class Workers:
    def __init__(self, most_requests: int) -> None:
        self._turns_of_a_request = _IMAGES_PER_CORE * allowed_cores()
        # One is spare, as a request's images may all wait for minutes while examples are cropped for them.
        turns = self._turns_of_a_request + 1
        self._turns = asyncio.Semaphore(turns)
        self._for_images = ThreadPoolExecutor(turns, "zsl-edge-image")
        self._for_requests = ThreadPoolExecutor(most_requests, "zsl-edge-request")

    def run(self, work: Callable[[], Result]) -> asyncio.Future[Result]:
        """At once: there is a thread for each request in the queue."""
        return asyncio.wrap_future(self._for_requests.submit(work))

    async def map(
        self, work: Callable[[Item], Result], items: Sequence[Item], request: Request
    ) -> list[Result]:
        """For images. Only a few are decoded at a time, which bounds memory, and requests take turns."""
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
