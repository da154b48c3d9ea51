"""Runs a `Preparer` in worker processes. Pixels come back through shared memory, and the rest is pickled."""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np

from zsl_runtime.bundle.manifest import ImageRecipe
from zsl_runtime.cache.database import Changes
from zsl_runtime.core import workers as processes
from zsl_runtime.core.arrays import Pixels
from zsl_runtime.core.chunks import LARGEST_CHUNK
from zsl_runtime.core.errors import ZslError
from zsl_runtime.core.parallel import allowed_cores
from zsl_runtime.core.workers import Worker, WorkerCrashError, WorkerLostError, Workers
from zsl_runtime.encoders.part import Part
from zsl_runtime.encoders.preparation import Preparer
from zsl_runtime.media.items import Failure, Picture
from zsl_runtime.media.memory import decoding_memory

WORKERS_VARIABLE = "ZSL_EDGE_WORKERS"

_MOST_WORKERS = 256
_START_SECONDS = 0.25  # about what a worker takes to start, so a shorter run could not gain
_MOST_CRASHES = 2  # of a photo by itself. One may be a coincidence

Prepared = list[list[Part | Failure]]  # for each picture; empty for one that is left to the caller


def _workers_asked_for() -> int | None:
    if not (text := os.environ.get(WORKERS_VARIABLE, "").strip()):
        return None
    if not (text.isdecimal() and len(text) < 4 and int(text) <= _MOST_WORKERS):
        raise ZslError(
            f'{WORKERS_VARIABLE} must be a number of processes from 0 to {_MOST_WORKERS}, not "{text}".'
        )
    return int(text)


def workers_for(recipe: ImageRecipe, on_gpu: bool) -> Workers:
    """None is started yet. On a CPU the model takes so long that threads keep up with it."""
    count = _workers_asked_for()
    if count is None:
        count = allowed_cores() if on_gpu and allowed_cores() > 1 else 0
    return Workers(count, LARGEST_CHUNK * recipe.height * recipe.width * 3, _warm_up)


class HostLoad:
    """Where the threads of one run have spent their time, which tells whether it needs workers."""

    def __init__(self) -> None:
        self.preparing_seconds = self.encoding_seconds = 0.0
        self.always_uses_workers, self._started = bool(_workers_asked_for()), time.perf_counter()

    def add(self, preparing_seconds: float, encoding_seconds: float) -> None:
        self.preparing_seconds += preparing_seconds
        self.encoding_seconds += encoding_seconds

    @property
    def is_too_high(self) -> bool:
        """Whether several threads at a time were preparing, for longer than they waited for the encoder."""
        elapsed = time.perf_counter() - self._started
        return elapsed > _START_SECONDS and self.preparing_seconds > max(self.encoding_seconds, elapsed)


@contextmanager
def prepared_by_worker(
    workers: Workers, load: HostLoad, preparer: Preparer, pictures: Sequence[Picture]
) -> Iterator[Prepared | None]:
    """None if they are left to the calling thread. The parts' pixels last only until the end of the block."""
    # An image that is decoded already would cost as much to send as to prepare.
    if not (workers.count and pictures and all(isinstance(one.content, str | bytes) for one in pictures)):
        yield None
        return
    if load.always_uses_workers:
        workers.any_worker()
    if load.always_uses_workers or load.is_too_high:
        workers.start()
    with workers.free_slot() as slot:
        try:
            prepared = slot and _ask(slot.worker, slot.number, preparer, pictures)
        except WorkerLostError:
            prepared = [_ask_for_one(workers, preparer, picture) for picture in pictures]
        yield prepared


def _ask_for_one(workers: Workers, preparer: Preparer, picture: Picture) -> list[Part | Failure]:
    """Not in this process, which a photo that crashes its decoder would take down with all later rows."""
    crashes = 0
    while crashes < _MOST_CRASHES:
        if not (worker := workers.any_worker()):
            return []
        with suppress(WorkerLostError):
            try:
                return _ask(worker, None, preparer, [picture])[0]
            except WorkerCrashError:
                crashes += 1
    return [Failure(picture.origin, "the decoder crashed on this file, or ran out of memory")]


def _ask(worker: Worker, slot: int | None, preparer: Preparer, pictures: Sequence[Picture]) -> Prepared:
    prepared, changes = worker.call(partial(_prepare, replace(preparer, is_sure=None), pictures, slot))
    if preparer.cache and changes:
        preparer.cache.store.add_changes(changes)
    if slot is not None:
        for part, place in _places(prepared, worker.memory[slot], preparer.recipe):
            part.pixels = place
    return prepared


def _prepare(
    preparer: Preparer, pictures: Sequence[Picture], slot: int | None
) -> tuple[Prepared, Changes | None]:
    """In the worker. The parent has the last word on a failure: it has more memory, and its own `/dev/fd`."""
    results = map(preparer.prepare, pictures)
    prepared = [parts if any(isinstance(part, Part) for part in parts) else [] for parts in results]
    if slot is not None:
        for part, place in _places(prepared, processes.own_memory[slot], preparer.recipe):
            np.copyto(place, cast(Pixels, part.pixels))
            part.pixels = None
    return prepared, preparer.cache.store.take_changes() if preparer.cache else None


def _places(prepared: Prepared, memory: memoryview, recipe: ImageRecipe) -> Iterator[tuple[Part, Pixels]]:
    """Where each part's pixels lie in a slot. Those that it has no room for are pickled."""
    looks = (look for parts in prepared for part in parts if isinstance(part, Part) for look in part.looks)
    waiting = (look for look in looks if look.needs_encoding)
    places = np.frombuffer(memory, np.uint8).reshape(-1, recipe.height, recipe.width, 3)
    return zip(waiting, places, strict=False)


def _warm_up() -> None:
    """Unpickling it imports all that `_prepare` needs. Huge pictures are left to the parent's one budget."""
    decoding_memory.limit = decoding_memory.shared
