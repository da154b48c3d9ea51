"""Adds whole rows to the output file, across restarts, rotation and a full disk, or else prints them."""

import io
import json
import os
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import msgspec

from zsl_edge.watch.sender import Sender
from zsl_runtime.core.files import write_all
from zsl_runtime.pipeline.rows import Row
from zsl_runtime.pipeline.writers import RowWriter, csv_writer, jsonl_writer

HEARTBEAT_SECONDS = 5.0
_MOST_WAITING = 100_000


def encoded(row: Row, columns: Sequence[str] | None = None) -> bytes:
    """Its line in a CSV with these columns, or else in JSON Lines."""
    stream = io.StringIO(newline="")
    write = csv_writer(stream, columns) if columns else jsonl_writer(stream)
    after_header = stream.tell()
    write(row)
    return stream.getvalue()[after_header:].encode()


def hidden_beside(path: Path, ending: str) -> Path:
    """A file that belongs to this one, by whichever link that is reached."""
    target = Path(os.path.realpath(path))
    return target.with_name(f".{target.name}.{ending}")


class RowFile(Sender[Row]):
    """It is opened for each row, so it may be renamed or deleted at any time.

    A hidden file beside it holds the rows that would close the open events now. After a kill they are the
    next run's `left_open`, which must be the first rows that it is given.

    Args:
        prepare: makes it ready for rows to be added: a torn last line gets its end. Gives a CSV's columns.
        seen_until: the time of the latest frame of an open event, by the run's own clock.
    """

    def __init__(
        self, path: Path, prepare: Callable[[], list[str] | None], seen_until: Callable[[Row], float]
    ) -> None:
        super().__init__("the output file", _MOST_WAITING)
        self._path, self._prepare, self._seen_until = path, prepare, seen_until
        self._columns: list[str] | None = None
        self._size: int | None = None  # after the last row
        self._open_path, self._refreshed = hidden_beside(path, "open"), time.monotonic()
        self.left_open: list[Row] = []
        with suppress(FileNotFoundError, ValueError):
            self.left_open = msgspec.convert(json.loads(self._open_path.read_bytes()), list[Row])
        self._closing_rows = {_event_of(row): row for row in self.left_open}

    def _send(self, item: Row | None) -> None:
        if item is None:
            if time.monotonic() - self._refreshed > HEARTBEAT_SECONDS:
                self._refreshed = time.monotonic()
                self._closing_rows = {event: self._closed(row) for event, row in self._closing_rows.items()}
                with suppress(OSError):
                    self._save_closing_rows()
            return
        if not (self._path.exists() and self._path.stat().st_size == self._size):
            self._columns = self._prepare()
        if item.opens_live_event:  # first, so that no kill can leave it open for ever
            self._closing_rows[_event_of(item)] = self._closed(item)
            self._save_closing_rows()
        self._append(encoded(item, self._columns))
        if item.end is not None and _event_of(item) in self._closing_rows:
            del self._closing_rows[_event_of(item)]
            with suppress(OSError):
                self._save_closing_rows()

    def _closed(self, row: Row) -> Row:
        return replace(row, end=max(row.end or row.time or 0, self._seen_until(row)))

    def _save_closing_rows(self) -> None:
        if not self._closing_rows:
            return self._open_path.unlink(missing_ok=True)
        partial = self._open_path.with_suffix(".partial")
        with partial.open("wb", buffering=0) as file:
            self._write(file, json.dumps(list(self._closing_rows.values()), default=vars).encode())
        return os.replace(partial, self._open_path)

    def _append(self, line: bytes) -> None:
        with self._path.open("ab", buffering=0) as file:
            start = file.tell()
            try:
                self._write(file, line)
            except OSError:
                file.truncate(start)
                raise
            self._size = file.tell()

    def _write(self, file: io.FileIO, content: bytes) -> None:
        write_all(file, content)
        if not self._waiting:
            os.fsync(file.fileno())


def _event_of(row: Row) -> tuple[str | None, ...]:
    """The same for the row that opens it and the one that closes it."""
    return row.source, row.region, row.label, row.captured


class Printer(Sender[Row]):
    """Prints the rows when there is no output file. If their reader goes away, it sets `stop` and `error`."""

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
