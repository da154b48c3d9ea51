"""Bounds the memory of the pictures that a process is decoding, however many threads it has."""

import ctypes
import math
import platform
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from zsl_runtime.core.errors import ImageError
from zsl_runtime.core.forks import restart_after_fork
from zsl_runtime.core.parallel import allowed_cores

MAX_BYTES = 2_000_000_000  # for a picture that is read whole, and for all that are decoded together
_BYTES_A_CORE = 250_000_000
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8  # from <malloc.h>
_LARGE_BYTES = 2 << 20


class TooManyPixelsError(ImageError):
    """The picture is over the limits."""


class MemoryBudget:
    """Pictures take turns in the order of their asking. One that needs more than `shared` runs alone."""

    def __init__(self, shared: int) -> None:
        self.shared = shared
        self.limit = math.inf  # a server sets this, to refuse any picture that needs more
        restart_after_fork(self)

    def restart(self) -> None:
        self._first_in_line, self._freed, self._used = threading.Lock(), threading.Condition(), 0

    def check(self, needed: int, most: float = math.inf) -> None:
        if needed > (limit := min(most, self.limit)):
            raise TooManyPixelsError(
                f"decoding the image would take {math.ceil(needed / 10**6):,} MB of memory, over the "
                f"limit of {limit / 10**6:,.0f} MB; save it smaller, or as a baseline JPEG"
            )

    @contextmanager
    def reserved(self, needed: int) -> Iterator[None]:
        """Waits until there is room. A thread must not reserve twice at once."""
        self.check(needed)
        room = max(0, min(self.shared, self.limit) - needed)
        with self._first_in_line, self._freed:
            while self._used > room:
                self._freed.wait()
            self._used += needed
        try:
            yield
        finally:
            with self._freed:
                self._used -= needed
                self._freed.notify()


decoding_memory = MemoryBudget(min(MAX_BYTES, _BYTES_A_CORE * allowed_cores()))


def return_large_blocks() -> None:
    """From now on, freed blocks go back to the system. glibc would keep up to 64 MB for each thread."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, _LARGE_BYTES)
        mallopt(_M_TRIM_THRESHOLD, 2 * _LARGE_BYTES)
        mallopt(_M_ARENA_MAX, allowed_cores())  # each camera's threads would keep a heap of their own


def return_freed_memory() -> None:
    """A model that is loaded for a moment, among a run's other blocks, leaves holes that glibc would keep."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
