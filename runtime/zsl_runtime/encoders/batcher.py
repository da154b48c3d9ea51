"""The one scheduler of the image encoder, for files, cameras and training, from any thread."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from zsl_runtime.core.forks import restart_after_fork, unload_before_fork
from zsl_runtime.core.parallel import allowed_cores
from zsl_runtime.encoders.drafts import DraftBudget, DraftCheck
from zsl_runtime.encoders.image import ImageEncoder
from zsl_runtime.encoders.part import Part

_GPU_THREADS = 2  # one copies while one computes
_BATCHES_AHEAD = 2  # for each thread, so that the next is there when it has finished one
_ALONE_IN_A_ROW = 2  # after so many, a caller is taken to wait for one image at a time


class OnAllCores:
    """A second copy of the image encoder, which shares each image among all cores."""

    def __init__(self, load: Callable[[], ImageEncoder]) -> None:
        self._load = load
        self._loading: threading.Thread | None = None
        self._encoder: ImageEncoder | None = None
        unload_before_fork(self)  # a child would hang as it freed it, waiting for its parent's threads

    def get(self) -> ImageEncoder | None:
        """The first call starts to load it, and no call waits for that."""
        if not self._loading:
            self._loading = threading.Thread(target=self._finish_loading, name="zsl-edge-load")
            self._loading.start()
        return self._encoder

    def unload(self) -> None:
        if (loading := self._loading) and loading.is_alive():
            loading.join()
        self._loading = self._encoder = None

    def _finish_loading(self) -> None:
        with suppress(Exception):  # the bundle has been replaced, or Python is exiting: one core will do
            self._encoder = self._load()


@dataclass
class _Request:
    unfinished: int
    is_abandoned: threading.Event | None
    done: Future[None] = field(default_factory=Future)


class _Job(NamedTuple):
    part: Part
    check: DraftCheck | None
    request: _Request


class Batcher:
    """A free thread takes whatever is waiting, so batches grow with the load and none waits to be filled.

    Threads end when there is no work, which leaves nothing to close.

    Images that come one at a time would leave all cores but one idle. They get a second copy of the encoder
    that uses them all, for as long as that proves quicker: the cores may be busy with other programs.
    """

    def __init__(self, load: Callable[..., ImageEncoder]) -> None:
        """`load` takes the keyword `threads`."""
        self._load = load
        self.loaded: ImageEncoder | None = None
        self.loading_seconds, self._budget = 0.0, DraftBudget()
        self._on_all_cores = OnAllCores(lambda: load(threads=allowed_cores()))
        restart_after_fork(self)

    def restart(self) -> None:
        self._lock = threading.Lock()
        self._waiting: deque[_Job] = deque()
        self._threads = self._running = self._alone_in_a_row = 0
        self._seconds_on_one_core, self._has_cameras = 0.0, False

    def encoder(self) -> ImageEncoder:
        """Loads it on first use."""
        with self._lock:
            if self.loaded is None:
                started, self.loaded = time.perf_counter(), self._load()
                self.loading_seconds = time.perf_counter() - started
                self._most_threads = _GPU_THREADS if self.loaded.checked.gpu else allowed_cores()
            return self.loaded

    def load_for_single_images(self) -> None:
        """Starts to load the copy that uses all cores, without waiting for single images to come."""
        if self._can_share_an_image:
            self._on_all_cores.get()

    @property
    def _can_share_an_image(self) -> bool:
        return not self.encoder().checked.gpu and self._most_threads > 1

    @property
    def depth(self) -> int:
        """How many images a caller should have submitted to keep the device busy."""
        return self.encoder().checked.backend.batch_size * self._most_threads * _BATCHES_AHEAD

    def submit(
        self,
        parts: Sequence[Part],
        checks: Sequence[DraftCheck | None] = (),
        is_live: bool = False,
        is_alone: bool = False,
        is_abandoned: threading.Event | None = None,
    ) -> Future[None]:
        """Done when each part has been through the encoder, or was passed over since `is_abandoned` was set.

        Cameras' frames go before all else, the newest first. The rest go in order. `checks` are called on the
        encoder's thread. `is_alone` says that the caller has no other image.
        """
        request = _Request(len(parts), is_abandoned)
        if not parts:  # which must not load the model
            request.done.set_result(None)
            return request.done
        encoder = self.encoder()
        jobs = [_Job(*pair, request) for pair in zip(parts, checks or [None] * len(parts), strict=True)]
        is_alone = is_alone and len(parts) == 1 and self._can_share_an_image
        with self._lock:
            self._has_cameras |= is_live  # they need the other cores, however long their frames are reused
            is_alone &= not (self._running or self._waiting or self._has_cameras)
            self._alone_in_a_row = self._alone_in_a_row + 1 if is_alone else 0
            self._waiting.extendleft(reversed(jobs)) if is_live else self._waiting.extend(jobs)
            batches = math.ceil(len(jobs) / encoder.checked.backend.batch_size)
            for _ in range(min(self._most_threads - self._threads, batches)):
                threading.Thread(target=self._work, args=[encoder], name="zsl-edge-encode").start()
                self._threads += 1
        return request.done

    def _work(self, encoder: ImageEncoder) -> None:
        while batch := self._take(encoder.checked.backend.batch_size):
            fault = None
            try:
                self._encode(encoder, batch)
            except Exception as error:  # each caller raises it
                fault = error
            with self._lock:
                self._running -= 1
                for job in batch:
                    _finish(job.request, fault)

    def _encode(self, on_one_core: ImageEncoder, batch: list[_Job]) -> None:
        is_alone = self._alone_in_a_row > _ALONE_IN_A_ROW
        encoder = (self._on_all_cores.get() if is_alone else None) or on_one_core
        started = time.perf_counter()
        encoder.encode_parts([job.part for job in batch], [job.check for job in batch], self._budget)
        seconds = time.perf_counter() - started
        if encoder is on_one_core:
            self._seconds_on_one_core = seconds
        elif seconds > self._seconds_on_one_core:
            self._alone_in_a_row = 0

    def _take(self, most: int) -> list[_Job]:
        batch: list[_Job] = []
        with self._lock:
            while self._waiting and len(batch) < most:
                request = (job := self._waiting.popleft()).request
                if request.unfinished <= 0 or (request.is_abandoned and request.is_abandoned.is_set()):
                    _finish(request)
                else:
                    batch.append(job)
            self._running += bool(batch)
            self._threads -= not batch
        return batch


def _finish(request: _Request, fault: Exception | None = None) -> None:
    """Counts one of its images. A fault ends it at once."""
    if request.unfinished > 0:
        request.unfinished = 0 if fault else request.unfinished - 1
        if not request.unfinished:
            request.done.set_exception(fault) if fault else request.done.set_result(None)
