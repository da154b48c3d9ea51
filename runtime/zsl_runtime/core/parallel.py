"""Ordered, bounded work on threads. Pillow, ONNX Runtime and FAISS release the GIL."""

import os
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from itertools import chain, islice
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from zsl_runtime.core.arrays import Floats, Reals
from zsl_runtime.core.cgroups import quota_in_cores

Item = TypeVar("Item")
Result = TypeVar("Result")

# Enough queued work that one slow item does not leave the other threads idle.
_QUEUED_PER_THREAD = 3
# Work this short is mostly Python, and threads that pass the GIL back and forth only slow it down.
_QUICK_SECONDS = 0.0003
_QUICK_STREAK = 8
_TIMED_ONE_IN = 16  # while work is slow
_MOST_FINISHED_IN_QUEUE = 256


_most_cores: int | None = None


def limit_cores(count: int) -> None:
    """For one of several workers that share a machine."""
    global _most_cores
    _most_cores = count


def allowed_cores() -> int:
    """The cores that this process may use: its affinity, capped by a container's CPU quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, _most_cores or cores, quota_in_cores() or cores)


def map_in_order(
    work: Callable[[Item], Result],
    items: Iterable[Item],
    threads: int | None = None,
    may_be_quick: Callable[[Item], bool] = lambda _: False,
) -> Generator[Result, None, None]:
    """A lazy `map` on `threads`, or one a core. `items` is read on the caller's thread, a few ahead.

    Items that `may_be_quick` are worked on there too, for as long as they prove to be.
    """
    items = iter(items)
    if len(start := list(islice(items, 2))) < 2:  # one item is not worth starting a thread for
        yield from map(work, start)
        return
    items = chain(start, items)
    threads = threads or allowed_cores()
    queue: deque[Future[Result] | tuple[Result]] = deque()
    submitted = streak = 0

    def timed(clock: Callable[[], float], item: Item) -> Result:
        nonlocal streak
        started, result = clock(), work(item)
        streak = streak + 1 if clock() - started < _QUICK_SECONDS else 0
        return result

    def must_yield() -> bool:
        is_full = submitted > threads * _QUEUED_PER_THREAD or len(queue) - submitted > _MOST_FINISHED_IN_QUEUE
        return is_full or isinstance(queue[0], tuple) or queue[0].done()

    def first() -> Result:
        nonlocal submitted
        if isinstance(entry := queue.popleft(), tuple):
            return entry[0]
        submitted -= 1
        return entry.result()

    pool = ThreadPoolExecutor(threads, thread_name_prefix="zsl-edge")
    try:
        for number, item in enumerate(items):
            # Asking for a thread's CPU time may cost the thread its core, while it holds the GIL.
            is_timed = (streak or number % _TIMED_ONE_IN == 0) and may_be_quick(item)
            if is_timed and streak >= _QUICK_STREAK:
                queue.append((timed(time.perf_counter, item),))  # a slow disk must count
            else:  # the wait for the GIL must not
                queue.append(pool.submit(partial(timed, time.thread_time) if is_timed else work, item))
                submitted += 1
            while queue and must_yield():
                yield first()
        while queue:
            yield first()
    finally:
        pool.shutdown(cancel_futures=True)


def map_rows(work: Callable[[Floats], ArrayLike], rows: Floats) -> Reals:
    """Stacks the results of a kernel that takes one vector. If it is slow, all cores share the rows."""
    results = (
        map(work, rows) if len(rows) <= _QUICK_STREAK else map_in_order(work, rows, None, lambda _: True)
    )
    return np.array(list(results))
