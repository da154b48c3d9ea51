"""How many cores there are, and ordered work on them. Pillow, ONNX Runtime and FAISS release the GIL."""

import math
import os
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from itertools import chain, islice
from pathlib import Path, PurePosixPath
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from zsl_runtime.core.arrays import Floats, Reals

Item = TypeVar("Item")
Result = TypeVar("Result")

# Enough queued work that one slow item does not leave the other threads idle.
_QUEUED_PER_THREAD = 3
# Work this short is mostly Python, and threads that pass the GIL back and forth only slow it down.
QUICK_SECONDS = 0.0003
_ROWS_TIMED = 4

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
    work: Callable[[Item], Result], items: Iterable[Item], threads: int | None = None
) -> Generator[Result, None, None]:
    """A lazy `map` on `threads`, or one a core. `items` is read on the caller's thread, a few ahead."""
    items = iter(items)
    if len(start := list(islice(items, 2))) < 2:  # one item is not worth starting a thread for
        yield from map(work, start)
        return
    threads, queue = threads or allowed_cores(), deque[Future[Result]]()
    pool = ThreadPoolExecutor(threads, thread_name_prefix="zsl-edge")
    try:
        for item in chain(start, items):
            queue.append(pool.submit(work, item))
            while queue and (len(queue) > threads * _QUEUED_PER_THREAD or queue[0].done()):
                yield queue.popleft().result()
        while queue:
            yield queue.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def map_rows(work: Callable[[Floats], ArrayLike], rows: Floats) -> Reals:
    """Stacks the results of a kernel that takes one vector. If it is slow, all cores share the rows."""
    started, results = time.thread_time(), list(map(work, rows[:_ROWS_TIMED]))
    is_quick = time.thread_time() - started < QUICK_SECONDS * _ROWS_TIMED
    return np.array([*results, *(map if is_quick else map_in_order)(work, rows[_ROWS_TIMED:])], like=rows)


@cache
def quota_in_cores(root: Path = Path("/")) -> int | None:
    """The lowest CPU quota of this process's Linux control group and those above it, rounded up."""
    quotas = []
    for folder, names in _quota_files(root):
        with suppress(OSError, ValueError):  # no such file, or a quota of "max"
            quota, period = map(int, " ".join((folder / name).read_text() for name in names).split())
            if quota > 0:
                quotas.append(math.ceil(quota / period))
    return min(quotas, default=None)


def _quota_files(root: Path) -> Iterator[tuple[Path, tuple[str, ...]]]:
    """A container may see its own group at the top of the mount, whatever path it is told."""
    try:
        memberships = os.fsdecode((root / "proc/self/cgroup").read_bytes()).splitlines()
    except OSError:
        return
    names: tuple[str, ...]
    for _, controllers, path in (line.split(":", 2) for line in memberships):
        if not controllers:  # version 2
            mount, names = root / "sys/fs/cgroup", ("cpu.max",)
        elif "cpu" in controllers.split(","):
            mount, names = root / "sys/fs/cgroup/cpu", ("cpu.cfs_quota_us", "cpu.cfs_period_us")
        else:
            continue
        group = PurePosixPath(path.lstrip("/"))
        yield from ((mount / level, names) for level in (group, *group.parents))
