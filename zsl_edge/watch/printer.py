"""Prints the rows when there is no output file. A reader that pauses holds up nothing else."""

import sys
import threading

from zsl_edge.watch.sender import Sender
from zsl_runtime.pipeline.rows import Row
from zsl_runtime.pipeline.writers import RowWriter


class Printer(Sender[Row]):
    """A reader that has gone will not come back. That sets `stop`, and `error` says why."""

    def __init__(self, write: RowWriter, stop: threading.Event) -> None:
        super().__init__("the standard output")
        self._write, self._stop = write, stop
        self.error: OSError | None = None

    def join(self) -> int:
        """It waits for the reader, as any program does."""
        self._thread.join()
        return super().join()

    def _send(self, item: Row | None) -> None:
        try:
            if item and not self.error:
                self._write(item)
                sys.stdout.flush()
        except OSError as error:
            self.error = error
            self._stop.set()
