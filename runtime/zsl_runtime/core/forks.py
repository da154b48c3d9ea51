"""A forked child has its parent's locks and queues, but none of the threads that would release them."""

import os
import threading
import weakref
from collections.abc import Generator
from contextlib import closing
from typing import Protocol, TypeVar

from zsl_runtime.core.errors import ZslError

Item = TypeVar("Item")


class Restartable(Protocol):
    def restart(self) -> None:
        """Creates the locks and queues that its threads share."""


class Unloadable(Protocol):
    def unload(self) -> None:
        """Frees whatever a forked child could not free by itself."""


_living: weakref.WeakSet[Restartable] = weakref.WeakSet()
_loaded: weakref.WeakSet[Unloadable] = weakref.WeakSet()


def unload_before_fork(loaded: Unloadable) -> None:
    _loaded.add(loaded)


def restart_after_fork(shared: Restartable) -> None:
    """Calls its `restart` now, and again in each forked child."""
    shared.restart()
    _living.add(shared)


class ForkSafeLock:
    def __init__(self) -> None:
        restart_after_fork(self)

    def restart(self) -> None:
        self.lock = threading.Lock()


def in_one_process(run: Generator[Item, None, None]) -> Generator[Item, None, None]:
    """A child cannot go on with a run that its parent began: it would wait for the parent's threads."""
    with closing(run):
        process = os.getpid()
        for item in run:
            yield item
            if os.getpid() != process:
                raise ZslError("This run began before the process forked. Start a new one in the child.")


def _unload_all() -> None:
    for loaded in list(_loaded):
        loaded.unload()


def _restart_all() -> None:
    for shared in _living:
        shared.restart()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_unload_all, after_in_child=_restart_all)
