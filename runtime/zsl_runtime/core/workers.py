"""Processes that take work off a main process whose lock would hold up a GPU. Linux only.

They are plain children, so they never import the caller's `__main__`, and the memory that they share has no
name, so not even a kill leaves any behind. One ends when its parent does, or after a few idle seconds.
"""

import atexit
import mmap
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection, Pipe
from typing import NamedTuple, TypeVar

from zsl_runtime.core.forks import restart_after_fork
from zsl_runtime.core.parallel import limit_cores

Result = TypeVar("Result")

SLOTS_EACH = 2  # a worker fills one while the other waits for the encoder
_IDLE_SECONDS = 5.0
_PROGRAM = "import sys; sys.path[:] = sys.argv[3:]; from zsl_runtime.core.workers import serve; serve()"
_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
_WORKING_FOLDER = "/proc/self/cwd"  # unlike `getcwd`, it answers for one that was deleted

own_memory: list[memoryview] = []  # in a worker: that of each of its slots


class WorkerLostError(Exception):
    """The process had ended before it was asked."""


class WorkerCrashError(WorkerLostError):
    """The process ended during this very call."""


class Worker:
    def __init__(self, slot_bytes: int) -> None:
        self._connection, theirs = Pipe()
        self._lock, self._parent = threading.Lock(), os.getpid()
        with theirs, open(os.memfd_create("zsl-edge"), "r+b") as shared:
            shared.truncate(SLOTS_EACH * slot_bytes)
            descriptors, self.memory = (theirs.fileno(), shared.fileno()), _slots_in(shared.fileno())
            self.process = subprocess.Popen(
                [sys.executable, "-c", _PROGRAM, *map(str, (*descriptors, *sys.path))],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,  # Ctrl-C reaches it too
                pass_fds=descriptors,
                env=os.environ | _ONE_THREAD,
            )

    def call(self, function: Callable[[], Result]) -> Result:
        """The function, and its result or exception, are pickled."""
        result: Result
        with self._lock:
            if self.process.returncode is not None:
                raise WorkerLostError
            try:
                self._connection.send((function, os.readlink(_WORKING_FOLDER)))
                result, error = self._connection.recv()
            except (EOFError, OSError) as cause:
                self.end()
                raise WorkerCrashError from cause
            except BaseException:  # after an interrupt, its answer would go to the next call
                self.end()
                raise
        if error:
            raise error
        return result

    def end(self) -> None:
        if os.getpid() == self._parent:  # a forked child inherits this call for its exit
            self.process.kill()
            self.process.wait()


class Slot(NamedTuple):
    """One of a worker's blocks of shared memory."""

    worker: Worker
    number: int


class Workers:
    def __init__(self, count: int, slot_bytes: int, warm_up: Callable[[], object]) -> None:
        """A worker is ready once it has run `warm_up`, and so has imported that function's module."""
        self.count = count if sys.platform == "linux" else 0
        self._slot_bytes, self._warm_up = slot_bytes, warm_up
        restart_after_fork(self)

    def restart(self) -> None:
        self._changed = threading.Condition()
        self._started = 0
        self._ready: list[Worker] = []
        self._free: list[Slot] = []

    def start(self) -> None:
        """Starts those that are not running, and does not wait for them."""
        with self._changed:
            while self._started < self.count:
                threading.Thread(target=self._keep_one, name="zsl-edge-worker", daemon=True).start()
                self._started += 1

    def any_worker(self) -> Worker | None:
        """Starts them and waits for one, if none is ready. None if they cannot be started."""
        with self._changed:
            while self.count and not self._ready:
                self.start()
                self._changed.wait()
            return self._ready[0] if self._ready else None

    @contextmanager
    def free_slot(self) -> Iterator[Slot | None]:
        """Lends a free slot, or None. It never waits, since a slot's holder may be waiting for the caller."""
        with self._changed:
            slot = self._free.pop(0) if self._free else None
        try:
            yield slot
        finally:
            with self._changed:
                if slot and slot.worker in self._ready:
                    self._free.append(slot)

    def run_if_ready(self, function: Callable[[], Result]) -> Result:
        """Runs it in a worker if one is ready, and else in this process. It must be safe to run twice."""
        for worker in self._ready[-1:]:
            with suppress(WorkerLostError):
                return worker.call(function)
        return function()

    def _keep_one(self) -> None:
        """Runs for as long as its worker does."""
        worker = None
        try:
            worker = Worker(self._slot_bytes)
            atexit.register(worker.end)
            worker.call(self._warm_up)
            with self._changed:
                self._ready.append(worker)
                self._free += [Slot(worker, number) for number in range(SLOTS_EACH)]
                self._changed.notify_all()
            worker.process.wait()
        except Exception:  # as in a frozen program, or without memory: threads will do the work
            if not (worker and worker.process.returncode == -signal.SIGINT):
                self.count = 0
        finally:
            if worker:
                worker.end()
                atexit.unregister(worker.end)
            with self._changed:
                self._ready = [other for other in self._ready if other is not worker]
                self._free = [slot for slot in self._free if slot.worker is not worker]
                self._started -= 1
                self._changed.notify_all()


def serve() -> None:
    """A worker process's main loop: it runs the functions that it is sent, until it has been idle a while."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    connection, own_memory[:] = Connection(int(sys.argv[1])), _slots_in(int(sys.argv[2]))
    limit_cores(1)
    while connection.poll(_IDLE_SECONDS):
        function, folder = connection.recv()
        try:
            if folder != os.readlink(_WORKING_FOLDER):
                os.chdir(folder)
            connection.send((function(), None))
        except Exception as error:
            connection.send((None, error))


def _slots_in(descriptor: int) -> list[memoryview]:
    memory = memoryview(mmap.mmap(descriptor, 0))
    size = len(memory) // SLOTS_EACH
    return [memory[start : start + size] for start in range(0, len(memory), size)]
