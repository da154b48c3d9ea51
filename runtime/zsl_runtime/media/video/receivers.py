"""Threads that wait inside FFmpeg, and that must be out of it before Python ends.

PyAV checks its time-outs by calling into Python, which crashes the process if the interpreter is gone.
Waiting them out would delay the exit by half a minute, and PyAV has no way to cancel a read. So as Python
exits, the clock that PyAV reads is made to race, and every time-out expires.

That clock is no public part of PyAV, hence the cap on its version. FFmpeg's socket time-outs would need no
Python, but they do not end a stalled RTSP session, so each retry would hold another of the camera's few.
"""

import atexit
import itertools
import threading
import time
from collections.abc import Callable
from types import SimpleNamespace

import av.container.core

_NAME = "zsl-edge-receive"
_LEAP_SECONDS = 3600
_MOST_WAIT_SECONDS = 1  # a name look-up or a device read cannot be interrupted


def start_receiver(receive: Callable[[], None]) -> None:
    threading.Thread(target=receive, name=_NAME, daemon=True).start()


@atexit.register
def _end_receivers() -> None:
    now = time.monotonic()
    racing = SimpleNamespace(monotonic=itertools.count(now + _LEAP_SECONDS, _LEAP_SECONDS).__next__)
    for thread in threading.enumerate():
        if thread.name == _NAME:
            vars(av.container.core)["time"] = racing
            thread.join(max(0, now + _MOST_WAIT_SECONDS - time.monotonic()))
