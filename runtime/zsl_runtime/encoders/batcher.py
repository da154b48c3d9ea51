"""The one scheduler of the image encoder, for files, cameras and training, from any thread."""

import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from typing import NamedTuple

from zsl_runtime.core.arrays import Floats, Pixels
from zsl_runtime.core.forks import restart_after_fork
from zsl_runtime.core.parallel import allowed_cores
from zsl_runtime.encoders.all_cores import OnAllCores
from zsl_runtime.encoders.image import ImageEncoder, IsSure

_GPU_THREADS = 2  # one copies while one computes
_BATCHES_AHEAD = 3  # for each thread, so that none idles while its caller is busy with rows
_ALONE_IN_A_ROW = 2  # after so many, a caller is taken to wait for one image at a time


class _Job(NamedTuple):
    pixels: Pixels
    check: IsSure | None
    vector: Future[Floats]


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
        self._on_all_cores = OnAllCores(lambda: load(threads=allowed_cores()))
        restart_after_fork(self)

    def restart(self) -> None:
        self._lock = threading.Lock()
        self._waiting: deque[_Job] = deque()
        self._threads = self._running = self._alone_in_a_row = 0
        self._seconds_on_one_core = 0.0

    def encoder(self) -> ImageEncoder:
        """Loads it on first use."""
        with self._lock:
            if self.loaded is None:
                self.loaded = self._load()
                self._most_threads = _GPU_THREADS if self.loaded.checked.gpu else allowed_cores()
            return self.loaded

    def load_for_single_images(self) -> None:
        """In the background, and not only once they come."""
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
        self, pixels: Pixels, check: IsSure | None = None, is_live: bool = False, is_alone: bool = False
    ) -> Future[Floats]:
        """Cameras' frames go before all else, the newest first. The rest go in order.

        `check` is called on the encoder's thread. `is_alone` says that the caller has no other image.
        """
        encoder, job = self.encoder(), _Job(pixels, check, Future())
        is_alone = is_alone and self._can_share_an_image
        with self._lock:
            is_alone &= not (self._running or self._waiting)
            self._alone_in_a_row = self._alone_in_a_row + 1 if is_alone else 0
            self._waiting.insert(0 if is_live else len(self._waiting), job)
            if self._threads < self._most_threads:
                threading.Thread(target=self._work, args=[encoder], name="zsl-edge-encode").start()
                self._threads += 1
        return job.vector

    def _work(self, encoder: ImageEncoder) -> None:
        while batch := self._take(encoder.checked.backend.batch_size):
            vectors: list[Floats] | Exception
            try:
                vectors = self._encode(encoder, batch)
            except Exception as error:  # each caller raises it
                vectors = error
            with self._lock:
                self._running -= 1
            for place, job in enumerate(batch):
                if isinstance(vectors, Exception):
                    job.vector.set_exception(vectors)
                else:
                    job.vector.set_result(vectors[place])

    def _encode(self, on_one_core: ImageEncoder, batch: list[_Job]) -> list[Floats]:
        is_alone = self._alone_in_a_row > _ALONE_IN_A_ROW
        encoder = (self._on_all_cores.get() if is_alone else None) or on_one_core
        started = time.perf_counter()
        vectors = encoder.encode_all([job.pixels for job in batch], [job.check for job in batch])
        seconds = time.perf_counter() - started
        if encoder is on_one_core:
            self._seconds_on_one_core = seconds
        elif seconds > self._seconds_on_one_core:
            self._alone_in_a_row = 0
        return vectors

    def _take(self, most: int) -> list[_Job]:
        batch: list[_Job] = []
        with self._lock:
            while self._waiting and len(batch) < most:
                if (job := self._waiting.popleft()).vector.set_running_or_notify_cancel():
                    batch.append(job)
            self._running += bool(batch)
            self._threads -= not batch
        return batch
