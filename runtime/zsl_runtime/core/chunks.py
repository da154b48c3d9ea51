"""Ordered work on threads, in chunks so large that handing them over costs nothing that counts."""

import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice
from typing import Any, TypeVar

from zsl_runtime.core.parallel import QUICK_SECONDS

Item = TypeVar("Item")
Result = TypeVar("Result")
# Gives a chunk's results, and whether its own thread did all of the work.
Work = Callable[[list[Item]], tuple[list[Result], bool]]

LARGEST_CHUNK = 64
_CHUNK_SECONDS = 0.2  # also about the longest that a finished item waits for its neighbours
_QUEUED_PER_THREAD = 2  # so that one slow chunk does not leave the other threads idle


class ChunkedMap:
    """Sizes each chunk by how fast the latest one went, so slow items go one by one.

    `weight` says for how many items one counts.
    """

    def __init__(self, threads: int, smallest: int = 1, weight: Callable[[Any], int] = lambda _: 1) -> None:
        self._threads, self._smallest, self._weight = threads, min(smallest, LARGEST_CHUNK), weight
        self._size, self._is_quick = self._smallest, False
        self.is_abandoned = threading.Event()  # `work` may then stop early
        self.is_single = False  # whether there was only one item
        self.drawing_seconds = 0.0

    def map(self, work: Work[Item, Result], items: Iterable[Item]) -> Generator[list[Result], None, None]:
        """Yields what is ready, lazily and in order.

        `items` is read on the caller's thread. Work that proves quick is done there too. If `items` raises,
        what it gave before is finished first.
        """
        queue = deque[Future[list[Result]]]()
        pool = ThreadPoolExecutor(self._threads, thread_name_prefix="zsl-edge")

        def finished(most_left: int) -> Iterator[list[Result]]:
            while queue and (len(queue) > most_left or queue[0].done()):
                results = queue.popleft().result()
                while queue and queue[0].done() and not queue[0].exception():
                    results += queue.popleft().result()
                yield results

        try:
            items = _until_it_fails(items, faults := list[Exception]())
            self.is_single = len(start := list(islice(items, 2))) < 2
            for chunk, weight in self._chunks(chain(start, items)):
                if self.is_single or self._is_quick:
                    yield from finished(0)
                    yield self._timed(work, chunk, weight, time.perf_counter)  # a slow disk must count
                else:
                    # On the thread's own clock, so that waiting for the GIL does not count.
                    queue.append(pool.submit(self._timed, work, chunk, weight, time.thread_time))
                    yield from finished(self._threads * _QUEUED_PER_THREAD)
            yield from finished(0)
            if faults:
                raise faults[0]
        finally:
            self.is_abandoned.set()
            pool.shutdown(cancel_futures=True)

    def _chunks(self, items: Iterator[Item]) -> Iterator[tuple[list[Item], int]]:
        while True:
            chunk, weight, started = [], 0, time.perf_counter()
            for item in items:
                chunk.append(item)
                weight += self._weight(item)
                if weight >= self._size or time.perf_counter() - started > _CHUNK_SECONDS:
                    break
            self.drawing_seconds += time.perf_counter() - started
            if not chunk:
                return
            yield chunk, weight

    def _timed(
        self, work: Work[Item, Result], chunk: list[Item], weight: int, clock: Callable[[], float]
    ) -> list[Result]:
        started, on_its_clock = time.perf_counter(), clock()
        results, did_it_all = work(chunk)
        fitting = int(_CHUNK_SECONDS * weight / max(time.perf_counter() - started, 1e-6))
        was_quick = self._is_quick
        self._is_quick = (
            did_it_all and weight >= LARGEST_CHUNK and clock() - on_its_clock < QUICK_SECONDS * weight
        )
        # It grows by steps, and anew after a disappointment, so that a few quick items decide nothing.
        most = self._smallest if was_quick and not self._is_quick else min(2 * weight, LARGEST_CHUNK)
        self._size = max(self._smallest, min(fitting, most))
        return results


def _until_it_fails(items: Iterable[Item], faults: list[Exception]) -> Iterator[Item]:
    try:
        yield from items
    except Exception as fault:
        faults.append(fault)
