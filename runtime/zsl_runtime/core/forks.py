"""A forked child has its parent's locks and queues, but none of the threads that would release them."""

import os
import threading
import weakref
from typing import Protocol


class Restartable(Protocol):
    def restart(self) -> None:
        """Makes anew whatever threads share."""


_living: weakref.WeakSet[Restartable] = weakref.WeakSet()


def restart_after_fork(shared: Restartable) -> None:
    """Starts it now, and again in each child."""
    shared.restart()
    _living.add(shared)


class ForkSafeLock:
    def __init__(self, holders: int = 1) -> None:
        self._holders = holders
        restart_after_fork(self)

    def restart(self) -> None:
        self.lock = threading.Semaphore(self._holders)


def _restart_all() -> None:
    for shared in _living:
        shared.restart()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_restart_all)
