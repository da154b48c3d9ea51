"""A file whose date shows a health check that a service's loop is turning. It needs no port or token."""

import math
import os
import time
from pathlib import Path

from zsl_runtime.core.errors import cause_of
from zsl_runtime.core.progress import log

HEARTBEAT_VARIABLE = "ZSL_EDGE_HEARTBEAT"
_SECONDS_APART = 5


class Heartbeat:
    def __init__(self) -> None:
        self._path = os.environ.get(HEARTBEAT_VARIABLE)
        self._last, self._has_failed = -math.inf, False

    def beat(self) -> None:
        if not self._path or time.monotonic() < self._last + _SECONDS_APART:
            return
        self._last = time.monotonic()
        try:
            Path(self._path).touch()
        except OSError as error:  # the service itself is sound, so it goes on
            if not self._has_failed:
                log.warning(f"Cannot write {HEARTBEAT_VARIABLE}, {self._path}: {cause_of(error)}.")
            self._has_failed = True
