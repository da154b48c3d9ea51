"""A bounded queue and the thread that empties it, so that a slow or absent receiver never delays a frame."""

import threading
import time
from abc import ABC, abstractmethod
from collections import deque
from contextlib import suppress
from typing import Generic, TypeVar

from zsl_runtime.core.errors import ZslError, cause_of
from zsl_runtime.core.progress import log

Item = TypeVar("Item")

FIRST_RETRY_SECONDS, LONGEST_RETRY_SECONDS = 0.25, 4.0
MOST_WAITING = 10_000
_IDLE_SECONDS = 1.0


def note(message: str) -> None:
    """Logs a warning, and ignores a failure to do so: the log may be on the disk that is full."""
    with suppress(OSError):
        log.warning(message)


class BusyError(ZslError):
    """The receiver has said for how long it wants to be left alone."""

    def __init__(self, cause: str, seconds: float) -> None:
        super().__init__(cause)
        self.seconds = seconds


class Sender(ABC, Generic[Item]):
    """Items go in order, and each is tried until it has gone. Past the limit, the oldest give way."""

    def __init__(self, receiver: str, most_waiting: int | None = None) -> None:
        self.receiver = receiver  # in messages, which never show its address
        self._waiting: deque[Item] = deque(maxlen=most_waiting or MOST_WAITING)
        self._given = self._sent = self._refused = 0
        self._has_dropped = False
        self._lock, self._wake, self._closing = threading.Lock(), threading.Event(), threading.Event()
        self._deadline = 0.0  # once it is closing
        self._fault: str | None = None
        self._thread = threading.Thread(target=self._run, name="zsl-edge-send", daemon=True)

    @abstractmethod
    def _send(self, item: Item | None) -> None:
        """Also called with None, now and then. `OSError` and `ZslError` mean that it is to be tried again.

        An item that the receiver will never take is counted in `_refused`.
        """

    def _finish(self) -> None:
        """Called after the last item has been sent."""

    def start(self) -> None:
        self._thread.start()

    def put(self, item: Item) -> None:
        with self._lock:
            is_full = len(self._waiting) == self._waiting.maxlen
            self._waiting.append(item)
            self._given += 1
        self._wake.set()
        if is_full and not self._has_dropped:
            self._has_dropped = True
            note(f"{len(self._waiting):,} rows wait for {self.receiver}, so the oldest are being dropped.")

    def close(self, seconds: float) -> None:
        """Goes on trying to send what is queued for this many seconds, and then stops."""
        self._deadline = time.monotonic() + seconds
        self._closing.set()
        self._wake.set()

    def join(self) -> int:
        """How many items never arrived."""
        self._thread.join(max(0, self._deadline - time.monotonic()))
        return self._given - self._sent + self._refused

    def _run(self) -> None:
        item, retry_seconds = None, FIRST_RETRY_SECONDS
        while True:
            self._wake.clear()
            is_closing = self._closing.is_set()
            if item is None and self._waiting:
                with self._lock:
                    item = self._waiting.popleft()
            try:
                self._send(item)
                if item is None and is_closing:
                    return self._finish()
            except (OSError, ZslError) as error:
                self._report(cause_of(error).rstrip("."))
                asked = error.seconds if isinstance(error, BusyError) else 0
                if (item is None and is_closing) or not self._pause(retry_seconds, asked):
                    return None
                retry_seconds = min(2 * retry_seconds, LONGEST_RETRY_SECONDS)
                continue
            self._report(None)
            retry_seconds = FIRST_RETRY_SECONDS
            if item is None:
                self._wake.wait(_IDLE_SECONDS)
            item, self._sent = None, self._sent + (item is not None)

    def _pause(self, seconds: float, asked: float) -> bool:
        """Whether there is time for another try. Closing shortens the pause, but not below what was asked."""
        earliest = time.monotonic() + max(asked, FIRST_RETRY_SECONDS)
        if self._closing.wait(max(seconds, asked)):
            if max(earliest, time.monotonic()) > self._deadline:
                return False
            time.sleep(max(0, earliest - time.monotonic()))
        return True

    def _report(self, fault: str | None) -> None:
        if fault and fault != self._fault:
            note(f"Cannot send to {self.receiver}: {fault}. Rows wait, and it is tried again.")
        elif self._fault and not fault:
            note(f"Sending to {self.receiver} again.")
        self._fault = fault
