"""SIGHUP, which tells a service to read its files again."""

import os
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue

from zsl_runtime.core.progress import log

_STDERR = 2


class Hangups:
    """While it is open the signal ends nothing. One that comes before `answer` is kept until then.

    The system also sends it when the terminal closes, and that counts as SIGTERM.
    """

    def __init__(self) -> None:
        self._signals = SimpleQueue[bool]()  # unlike an event, it is safe in a signal's handler
        self._had_terminal = os.isatty(_STDERR)
        self._can_listen = sys.platform != "win32" and threading.current_thread() is threading.main_thread()

    def __enter__(self) -> "Hangups":
        if self._can_listen:
            self._usual = signal.signal(signal.SIGHUP, self._on_signal)
        return self

    def __exit__(self, *exception: object) -> None:
        self._signals.put(False)
        if self._can_listen:
            signal.signal(signal.SIGHUP, self._usual)

    def answer(self, reload: Callable[[], str]) -> None:
        """`reload` runs on a thread of its own, and says what is now in use."""
        threading.Thread(target=self._run, args=[reload], name="zsl-edge-reload", daemon=True).start()

    def _on_signal(self, *_: object) -> None:
        if self._had_terminal and not os.isatty(_STDERR):
            signal.raise_signal(signal.SIGTERM)
        else:
            self._signals.put(True)

    def _run(self, reload: Callable[[], str]) -> None:
        while self._signals.get():
            try:
                outcome = f"Reloaded: {reload()}."
            except Exception as error:  # whatever it is, the next signal must find this thread
                outcome = f"Not reloaded, so all goes on as before:\n{error}"
            with suppress(OSError):
                for line in outcome.splitlines():
                    log.warning(line)
