"""The output file. It grows by whole rows, across restarts, rotation and a full disk."""

import csv
import io
import os
import re
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path

import msgspec

from zsl_edge.watch.sender import Sender
from zsl_runtime.core.raw_files import write_all
from zsl_runtime.pipeline.rows import Row
from zsl_runtime.pipeline.writers import COLUMNS, WRITERS

_MOST_WAITING = 100_000
_HEARTBEAT_SECONDS = 5.0
_TAIL_BYTES = 32 << 20
_JSON_CELLS = ("top", "box", "tags")


def encoded(row: Row, ending: str = ".jsonl") -> bytes:
    """Its line in such a file."""
    write = WRITERS[ending](stream := io.StringIO(newline=""))
    after_header = stream.tell()
    write(row)
    return stream.getvalue()[after_header:].encode()


class RowFile(Sender[Row]):
    """It is opened for each row, so it may be renamed or deleted at any time.

    `prepare` makes it ready for rows to be added: a CSV gets its header, and a torn last line its end.
    Its modification time is kept current, which tells the next run when this one was killed.
    """

    def __init__(self, path: Path, prepare: Callable[[], None]) -> None:
        super().__init__("the output file", _MOST_WAITING)
        self._path, self._prepare = path, prepare
        self._size: int | None = None  # after the last row
        self._touched = time.monotonic()

    def _send(self, item: Row | None) -> None:
        if item:
            self._append(encoded(item, self._path.suffix.lower()))
        elif time.monotonic() - self._touched > _HEARTBEAT_SECONDS:
            self._touched = time.monotonic()
            with suppress(OSError):
                os.utime(self._path)

    def _append(self, line: bytes) -> None:
        if not (self._path.exists() and self._path.stat().st_size == self._size):
            self._prepare()
        with self._path.open("ab", buffering=0) as file:
            start = file.tell()
            try:
                write_all(file, line)
                if not self._waiting:
                    os.fsync(file.fileno())
            except OSError:
                file.truncate(start)
                raise
            self._size = file.tell()


def unclosed_events(path: Path, cameras: Collection[str]) -> list[Row]:
    """The closing rows that a killed run never wrote. They end when the file last changed."""
    if not path.exists():
        return []
    last_alive, unclosed = path.stat().st_mtime, {}
    for row in _last_rows(path):
        event = row.source, row.region, row.label, row.captured
        if row.opens_live_event and row.source in cameras:
            unclosed[event] = row
        elif row.end is not None:
            unclosed.pop(event, None)
    closing = []
    for row in unclosed.values():
        with suppress(ValueError):
            seconds = max(0, last_alive - datetime.fromisoformat(str(row.captured)).timestamp())
            closing.append(replace(row, end=round((row.time or 0) + seconds, 3)))
    return closing


def _last_rows(path: Path) -> Iterator[Row]:
    """Torn lines are passed over."""
    parse = _from_csv if path.suffix.lower() == ".csv" else msgspec.json.Decoder(Row).decode
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - _TAIL_BYTES))
        for line in file:
            with suppress(msgspec.MsgspecError, ValueError, csv.Error):
                yield parse(line)


def _from_csv(line: bytes) -> Row:
    cells = dict(zip(COLUMNS, next(csv.reader([line.decode()])), strict=True))
    values = {
        name: msgspec.json.decode(cell) if name in _JSON_CELLS else re.sub(r"^'(?=[-=+@])", "", cell)
        for name, cell in cells.items()
        if cell
    }
    return msgspec.convert(values, Row, strict=False)
