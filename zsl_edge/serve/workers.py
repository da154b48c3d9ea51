"""Runs the slow parts of requests on threads, so that none holds up another."""

import asyncio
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
        self._images_at_once = _IMAGES_PER_CORE * allowed_cores()
        self._turns = asyncio.Semaphore(self._images_at_once)
        self._for_images = ThreadPoolExecutor(self._images_at_once, "zsl-edge-image")
        self._for_requests = ThreadPoolExecutor(most_requests, "zsl-edge-request")

    def run(self, work: Callable[[], Result]) -> asyncio.Future[Result]:
        """At once: there is a thread for each request in the queue."""
        return asyncio.get_running_loop().run_in_executor(self._for_requests, work)

    async def map(
        self, work: Callable[[Item], Result], items: Sequence[Item], request: Request
    ) -> list[Result]:
        """For images. Only a few are decoded at a time, which bounds memory, and requests take turns."""
        share, loop = asyncio.Semaphore(self._images_at_once), asyncio.get_running_loop()

        async def in_turn(item: Item) -> Result:
            async with share, self._turns:
                if await request.is_disconnected():
                    raise ClientDisconnect
                return await loop.run_in_executor(self._for_images, work, item)

        tasks = [asyncio.create_task(in_turn(item)) for item in items]
        await asyncio.gather(
            *tasks, return_exceptions=True
        )  # the request keeps its place until all have ended
        return [task.result() for task in tasks]
