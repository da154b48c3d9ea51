"""Bytes by key in one file of bounded size, which runs share. Any fault in it only costs time."""

import math
import sqlite3
import threading
import time
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

from zsl_runtime.cache import database
from zsl_runtime.cache.database import FAULTS, Changes
from zsl_runtime.core.errors import cause_of
from zsl_runtime.core.forks import restart_after_fork

_WRITE_EVERY_SECONDS = 1.0  # what a killed run loses
_PAUSE_SECONDS = 30.0  # after a fault
# A forked child must neither use nor close its parent's connections.
_INHERITED: list[sqlite3.Connection] = []

RunWrite = Callable[[Callable[[], bool]], bool]


class Store:
    """Safe across threads. It makes room by evicting what this run has not used, and else stops growing.

    A copy that is pickled to a worker process only reads the file. The worker gives its changes back, so
    that a run's processes do not queue for SQLite's lock. `run_write` may carry out a write in one of them.
    """

    def __init__(
        self,
        path: Path,
        most_bytes: int,
        note: Callable[[str], None],
        run_write: RunWrite | None = lambda write: write(),
    ) -> None:
        self._path, self._most_bytes, self._note, self._run_write = path, most_bytes, note, run_write
        self._connection: sqlite3.Connection | None = None
        restart_after_fork(self)

    def __reduce__(self) -> tuple[Callable[[Path], "Store"], tuple[Path]]:
        return _reader_of, (self._path,)

    def restart(self) -> None:
        self._lock = threading.Lock()
        if self._connection:
            _INHERITED.append(self._connection)
        self._connection = None
        self._run = 0  # above that of every earlier run, once connected
        self._changes = Changes({}, [])
        self._write_at = time.monotonic() + _WRITE_EVERY_SECONDS
        self._no_reads_until = self._no_writes_until = self._quiet_at = -math.inf
        self._timer: threading.Timer | None = None
        self._has_noted = False

    def get(self, key: bytes) -> bytes | None:
        with self._lock:
            entry = self._changes.new.get(key) or self._read(key)
            self._write_if_due()
        return entry[4:] if entry and entry[:4] == _checksum(key, entry[4:]) else None

    def put(self, key: bytes, value: bytes) -> None:
        with self._lock:
            self._changes.new[key] = _checksum(key, value) + value
            self._write_if_due()

    def take_changes(self) -> Changes:
        """Removes and returns what is unwritten. Only a worker's copy may call it without the lock."""
        changes, self._changes = self._changes, Changes({}, [])
        return changes

    def add_changes(self, changes: Changes) -> None:
        with self._lock:
            self._changes.new.update(changes.new)
            self._changes.used.extend(changes.used)
            self._write_if_due()

    def close_soon(self) -> None:
        """As `close`, but calls in quick succession share a write, since each waits for the disk."""
        now = time.monotonic()
        is_first, self._quiet_at = now >= self._quiet_at, now + _WRITE_EVERY_SECONDS
        if is_first or not threading.main_thread().is_alive():  # starting a thread as Python exits would hang
            self.close()
        elif not self._timer:
            self._timer = timer = threading.Timer(_WRITE_EVERY_SECONDS, self.close)
            timer.daemon = True
            timer.start()

    def close(self) -> None:
        """Writes what is pending. The store can be used again."""
        # The garbage collector may close an abandoned run on a thread that holds the lock.
        if self._lock.acquire(timeout=2 * database.LOCK_WAIT_SECONDS):
            try:
                if self._timer:
                    self._timer.cancel()
                self._timer = None
                self._write()
                self._disconnect()
            finally:
                self._lock.release()

    def _read(self, key: bytes) -> bytes | None:
        if time.monotonic() < self._no_reads_until:
            return None
        try:
            if found := database.read(self._connect(), key):
                self._changes.used.append(found[0])
                return found[1]
        except FAULTS as fault:
            self._no_reads_until = self._no_writes_until = self._recover(fault)
        return None

    def _write_if_due(self) -> None:
        if time.monotonic() >= self._write_at:
            self._write()

    def _write(self) -> None:
        if not self._run_write:
            return
        if any(changes := self.take_changes()) and time.monotonic() >= self._no_writes_until:
            try:
                self._connect()
                if not self._run_write(
                    partial(database.write, self._path, self._most_bytes, self._run, changes)
                ):
                    self._note_once("This run has filled the cache, so the rest is not kept.")
            except FAULTS as fault:
                self._no_writes_until = self._recover(fault, is_worth_a_note=bool(changes.new))
        self._write_at = time.monotonic() + _WRITE_EVERY_SECONDS

    def _connect(self) -> sqlite3.Connection:
        if self._connection is None:
            self._connection = database.connect(self._path)
            run = database.next_run(self._connection)
            self._run = self._run or run
        return self._connection

    def _disconnect(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None

    def _recover(self, fault: Exception, is_worth_a_note: bool = True) -> float:
        """Handles a fault, and returns when to try again. The file is then reopened, in case it is new."""
        self._disconnect()
        if database.is_damage(fault):
            with suppress(OSError):
                self._path.unlink(missing_ok=True)
                self._note_once(f"The cache {self._path} was damaged, so it starts afresh.")
                return -math.inf
        if is_worth_a_note:
            self._note_once(f"Cannot write the cache {self._path}: {cause_of(fault)}. The run goes on.")
        return time.monotonic() + _PAUSE_SECONDS

    def _note_once(self, message: str) -> None:
        if not self._has_noted:
            self._has_noted = True
            self._note(message)


@cache
def _reader_of(path: Path) -> Store:
    return Store(path, 0, lambda _: None, run_write=None)


def _checksum(key: bytes, value: bytes) -> bytes:
    """It covers the key too, so that a damaged index cannot serve another entry's value."""
    return zlib.crc32(value, zlib.crc32(key)).to_bytes(4, "little")
