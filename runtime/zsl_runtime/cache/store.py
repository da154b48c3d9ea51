"""Bytes by key in one SQLite file of bounded size, which runs share. Any fault in it only costs time.

It keeps SQLite's rollback journal. The write-ahead log maps shared memory, which fails in a read-only
folder and between the machines of a network home, and kills the process if its file is cut short.
"""

import math
import sqlite3
import threading
import time
import zlib
from collections.abc import Callable
from contextlib import closing, suppress
from itertools import chain, islice
from pathlib import Path

from zsl_runtime.cache.folder import make_private_folder
from zsl_runtime.core.errors import cause_of
from zsl_runtime.core.forks import restart_after_fork

# `uses` is apart so that a hit does not rewrite its vector. A job that outgrows the store meets its entries
# in the order of their ids, so the last is given up first: each miss would otherwise evict the next hit.
_SCHEMA = """
PRAGMA auto_vacuum = FULL;
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS entries (id INTEGER PRIMARY KEY, key BLOB UNIQUE, value BLOB);
CREATE TABLE IF NOT EXISTS uses (id INTEGER PRIMARY KEY, run INTEGER);
CREATE INDEX IF NOT EXISTS first_to_go ON uses (run, id DESC);
COMMIT;
"""
INDEX_KEY_BYTES = 20  # of the index of files, whose entries are thereby told from vectors
_WRITE_EVERY_SECONDS = 1.0  # what a killed run loses
_LOCK_WAIT_SECONDS, _PAUSE_SECONDS = 5.0, 30.0
_MOST_EVICTED_AT_ONCE = 20_000  # so that a lowered bound does not lock others out for long
_MOST_ADDED_AT_ONCE, _BYTES_FOR_EACH_ADDED = 128, 10_000_000  # a group is a tiny share of the bound
_FAULTS = (sqlite3.Error, OSError, ValueError, MemoryError)  # damage can cause the last two
_NOT_DAMAGE = ("locked", "readonly", "full", "unable to open", "I/O error")
# A forked child must neither use nor close its parent's connections.
_INHERITED: list[sqlite3.Connection] = []


class Store:
    """Safe across threads. It makes room by evicting what this run has not used, and else stops growing."""

    def __init__(self, path: Path, most_bytes: int, note: Callable[[str], None]) -> None:
        self._path, self._most_bytes, self._note = path, most_bytes, note
        self._connection: sqlite3.Connection | None = None
        restart_after_fork(self)

    def restart(self) -> None:
        self._lock = threading.Lock()
        if self._connection:
            _INHERITED.append(self._connection)
        self._connection = None
        self._run = 0  # above that of every earlier run, once connected
        self._new: dict[bytes, bytes] = {}
        self._used: list[int] = []
        self._write_at = time.monotonic() + _WRITE_EVERY_SECONDS
        self._no_reads_until = self._no_writes_until = self._quiet_at = -math.inf
        self._timer: threading.Timer | None = None
        self._has_noted = False

    def get(self, key: bytes) -> bytes | None:
        with self._lock:
            entry = self._new.get(key) or self._read(key)
            self._write_if_due()
        return entry[4:] if entry and entry[:4] == _checksum(key, entry[4:]) else None

    def put(self, key: bytes, value: bytes) -> None:
        with self._lock:
            self._new[key] = _checksum(key, value) + value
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
        if self._lock.acquire(timeout=2 * _LOCK_WAIT_SECONDS):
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
            query = "SELECT id, CAST(value AS BLOB) FROM entries WHERE key = ?"
            for number, entry in self._connect().execute(query, (key,)).fetchall():
                self._used.append(number)
                return bytes(entry or b"")
        except _FAULTS as fault:
            self._no_reads_until = self._no_writes_until = self._recover(fault)
        return None

    def _write_if_due(self) -> None:
        if time.monotonic() >= self._write_at:
            self._write()

    def _write(self) -> None:
        new, used, self._new, self._used = self._new, self._used, {}, []
        if (new or used) and time.monotonic() >= self._no_writes_until:
            try:
                with self._connect() as database:
                    database.execute("BEGIN IMMEDIATE")
                    numbers = ",".join(map(str, used))
                    database.execute(
                        f"UPDATE uses SET run = :run WHERE id IN ({numbers}) AND run < :run",
                        {"run": self._run},
                    )
                    self._insert(database, new)
            except _FAULTS as fault:
                self._no_writes_until = self._recover(fault, is_worth_a_note=bool(new))
        self._write_at = time.monotonic() + _WRITE_EVERY_SECONDS

    def _insert(self, database: sqlite3.Connection, new: dict[bytes, bytes]) -> None:
        for _ in range(_MOST_EVICTED_AT_ONCE):  # in case the bound was lowered
            if _bytes_in_use(database) <= self._most_bytes or not self._evict(database):
                break
        else:
            return
        pending, size = (
            iter(new.items()),
            min(_MOST_ADDED_AT_ONCE, 1 + self._most_bytes // _BYTES_FOR_EACH_ADDED),
        )
        while group := dict(islice(pending, size)):  # each statement hands over the GIL several times
            query = f"SELECT id FROM entries WHERE key IN ({','.join('?' * len(group))})"
            for (earlier,) in database.execute(query, list(group)).fetchall():
                _delete(database, earlier)  # another run has added it, or it was damaged
            while _bytes_in_use(database) + sum(map(len, group.values())) > self._most_bytes:
                if not self._evict(database):
                    self._note_once("This run has filled the cache, so the rest is not kept.")
                    return
            query = f"INSERT INTO entries (key, value) VALUES {','.join(['(?, ?)'] * len(group))}"
            last = database.execute(query, list(chain(*group.items()))).lastrowid
            database.execute(
                "REPLACE INTO uses SELECT id, ? FROM entries WHERE id > ? - ?", (self._run, last, len(group))
            )

    def _evict(self, database: sqlite3.Connection) -> bool:
        query = "SELECT id FROM uses WHERE run < ? ORDER BY run, id DESC LIMIT 1"
        if stalest := database.execute(query, (self._run,)).fetchone():
            _delete(database, stalest[0])
        return bool(stalest)

    def _connect(self) -> sqlite3.Connection:
        if self._connection is None:
            make_private_folder(self._path.parent)
            self._connection = database = sqlite3.connect(
                self._path, timeout=_LOCK_WAIT_SECONDS, isolation_level=None, check_same_thread=False
            )
            database.executescript("PRAGMA synchronous = NORMAL; PRAGMA secure_delete = OFF;")
            if not database.execute("SELECT 1 FROM sqlite_master").fetchall():
                database.executescript(_SCHEMA)
            latest = database.execute("SELECT CAST(max(run) AS INTEGER) FROM uses").fetchone()[0]
            if not 0 <= (latest or 0) < 1 << 40:
                raise sqlite3.DatabaseError("no run has that number")
            self._run = self._run or (latest or 0) + 1
        return self._connection

    def _disconnect(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None

    def _recover(self, fault: Exception, is_worth_a_note: bool = True) -> float:
        """When to try again. That opens the file anew, since another run may have replaced it."""
        self._disconnect()
        is_damaged = not isinstance(fault, OSError) and not any(word in str(fault) for word in _NOT_DAMAGE)
        if is_damaged:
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


def count_entries(path: Path) -> int | None:
    """Apart from the index of files. None if the file cannot be read."""
    if not path.exists():
        return 0
    with suppress(*_FAULTS), closing(sqlite3.connect(path, timeout=_LOCK_WAIT_SECONDS)) as database:
        query = "SELECT count(*) FROM entries WHERE length(key) != ?"
        return int(database.execute(query, (INDEX_KEY_BYTES,)).fetchone()[0])
    return None


def _delete(database: sqlite3.Connection, number: int) -> None:
    for table in ("entries", "uses"):
        if not database.execute(f"DELETE FROM {table} WHERE id = ?", (number,)).rowcount:
            raise sqlite3.DatabaseError("an index disagrees with its table")


def _bytes_in_use(database: sqlite3.Connection) -> int:
    pages, free, size = (
        database.execute(f"PRAGMA {name}").fetchone()[0]
        for name in ("page_count", "freelist_count", "page_size")
    )
    return int((pages - free) * size)


def _checksum(key: bytes, value: bytes) -> bytes:
    """With the key, so that a damaged index cannot serve another entry's value."""
    return zlib.crc32(value, zlib.crc32(key)).to_bytes(4, "little")
