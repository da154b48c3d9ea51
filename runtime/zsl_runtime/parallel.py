"""Ordered, bounded work on threads. Pillow, ONNX Runtime and FAISS release the GIL."""

import math
import os
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

# Enough queued work that one slow item does not leave the other threads idle.
_QUEUED_PER_THREAD = 3


def allowed_cores() -> int:
    """The cores that this process may use: its affinity, capped by a container's CPU quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    try:
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        return min(cores, math.ceil(int(quota) / int(period)))
    except (OSError, ValueError):  # no cgroup, or a quota of "max"
        return cores


def map_in_order(
    work: Callable[[Item], Result], items: Iterable[Item], threads: int | None = None
) -> Generator[Result, None, None]:
    """A lazy `map` on `threads`, or one a core. `items` is read on the caller's thread, a few ahead."""
    threads = threads or allowed_cores()
    queue: deque[Future[Result]] = deque()
    pool = ThreadPoolExecutor(threads, thread_name_prefix="zsl-edge")
    try:
        for item in items:
            queue.append(pool.submit(work, item))
            while queue and (len(queue) > threads * _QUEUED_PER_THREAD or queue[0].done()):
                yield queue.popleft().result()
        while queue:
            yield queue.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
