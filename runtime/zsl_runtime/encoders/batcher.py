"""The one scheduler of the image encoder, for files, cameras and training, from any thread."""

import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future

from zsl_runtime.core.arrays import Floats, Pixels
from zsl_runtime.core.forks import restart_after_fork
from zsl_runtime.core.parallel import allowed_cores
from zsl_runtime.encoders.image import ImageEncoder

_GPU_THREADS = 2  # one copies while one computes
_BATCHES_AHEAD = 3  # for each thread, so that none idles while its caller is busy with rows

_Job = tuple[Pixels, Future[Floats]]


class Batcher:
    """A free thread takes whatever is waiting, so batches grow with the load and none waits to be filled.

    Threads end when there is no work, which leaves nothing to close.
    """

    def __init__(self, load: Callable[[], ImageEncoder]) -> None:
        self._load = load
        self.loaded: ImageEncoder | None = None
        restart_after_fork(self)

    def restart(self) -> None:
        self._lock = threading.Lock()
        self._waiting: deque[_Job] = deque()
        self._threads = 0

    def encoder(self) -> ImageEncoder:
        """Loads it on first use."""
        with self._lock:
            if self.loaded is None:
                self.loaded = self._load()
                self._most_threads = _GPU_THREADS if self.loaded.checked.gpu else allowed_cores()
            return self.loaded

    @property
    def depth(self) -> int:
        """How many images a caller should have submitted to keep the device busy."""
        return self.encoder().checked.backend.batch_size * self._most_threads * _BATCHES_AHEAD

    def submit(self, pixels: Pixels, is_live: bool = False) -> Future[Floats]:
        """Cameras' frames go before all else, the newest first. The rest go in order."""
        encoder, vector = self.encoder(), Future[Floats]()
        with self._lock:
            self._waiting.insert(0 if is_live else len(self._waiting), (pixels, vector))
            if self._threads < self._most_threads:
                threading.Thread(target=self._work, args=[encoder], name="zsl-edge-encode").start()
                self._threads += 1
        return vector

    def _work(self, encoder: ImageEncoder) -> None:
        while batch := self._take(encoder.checked.backend.batch_size):
            try:
                vectors = encoder.encode_all([pixels for pixels, _ in batch])
            except Exception as error:  # each caller raises it
                for _, future in batch:
                    future.set_exception(error)
            else:
                for (_, future), vector in zip(batch, vectors, strict=True):
                    future.set_result(vector)

    def _take(self, most: int) -> list[_Job]:
        batch: list[_Job] = []
        with self._lock:
            while self._waiting and len(batch) < most:
                if (job := self._waiting.popleft())[1].set_running_or_notify_cancel():
                    batch.append(job)
            self._threads -= not batch
        return batch
