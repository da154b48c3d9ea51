"""The cache's SQLite file: its tables, and how room is made in it.

It keeps SQLite's rollback journal. The write-ahead log maps shared memory, which fails in a read-only
folder and between the machines of a network home, and kills the process if its file is cut short.
"""

import sqlite3
from contextlib import closing, suppress
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from zsl_runtime.cache.folder import make_private_folder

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
# Without spilling, a write keeps readers out only while it commits.
_SETTINGS = "PRAGMA synchronous = NORMAL; PRAGMA secure_delete = OFF; PRAGMA cache_spill = 16000;"
INDEX_KEY_BYTES = 20  # of the index of files, whose entries are thereby told from vectors
LOCK_WAIT_SECONDS = 5.0
FAULTS = (sqlite3.Error, OSError, ValueError, MemoryError)  # the third for a message that is no text
_MOST_EVICTED_AT_ONCE = 20_000  # so that a lowered bound does not lock others out for long
_MOST_ADDED_AT_ONCE, _BYTES_FOR_EACH_ADDED = 128, 10_000_000  # a group is a tiny share of the bound
_SIGNS_OF_A_DAMAGED_SCHEMA = ("no such", "no column", "unsupported file format")


class Changes(NamedTuple):
    new: dict[bytes, bytes]
    used: list[int]  # the ids of the entries that were read


def connect(path: Path) -> sqlite3.Connection:
    make_private_folder(path.parent)
    database = sqlite3.connect(path, timeout=LOCK_WAIT_SECONDS, isolation_level=None, check_same_thread=False)
    try:
        database.executescript(_SETTINGS)
        if not database.execute("SELECT 1 FROM sqlite_master").fetchall():
            database.executescript(_SCHEMA)
    except BaseException:
        database.close()
        raise
    return database


def is_damage(fault: Exception) -> bool:
    """Whether the fault shows that the file's content is wrong. After any other fault the file is kept."""
    if isinstance(fault, sqlite3.OperationalError):
        return any(words in str(fault) for words in _SIGNS_OF_A_DAMAGED_SCHEMA)
    return type(fault) in (sqlite3.DatabaseError, sqlite3.IntegrityError, UnicodeDecodeError)


def next_run(database: sqlite3.Connection) -> int:
    """A number above that of every earlier run."""
    latest = database.execute("SELECT CAST(max(run) AS INTEGER) FROM uses").fetchone()[0] or 0
    if not 0 <= latest < 1 << 40:
        raise sqlite3.DatabaseError("no run has that number")
    return int(latest) + 1


def read(database: sqlite3.Connection, key: bytes) -> tuple[int, bytes] | None:
    """The entry's id and value."""
    rows = database.execute("SELECT id, CAST(value AS BLOB) FROM entries WHERE key = ?", (key,)).fetchall()
    return (rows[0][0], bytes(rows[0][1] or b"")) if rows else None


def write(path: Path, most_bytes: int, run: int, changes: Changes) -> bool:
    """Evicts what earlier runs have used, to stay within `most_bytes`. False if that left too little room."""
    with closing(connect(path)) as database, database:
        database.execute("BEGIN IMMEDIATE")
        used = ",".join(map(str, changes.used))
        database.execute(f"UPDATE uses SET run = :run WHERE id IN ({used}) AND run < :run", {"run": run})
        for _ in range(_MOST_EVICTED_AT_ONCE):  # in case the bound was lowered
            if _bytes_in_use(database) <= most_bytes or not _evict(database, run):
                return _insert(database, most_bytes, run, changes.new)
    return True


def count_entries(path: Path) -> int | None:
    """Counts the entries, apart from the index of files. Gives None if the file cannot be read."""
    if not path.exists():
        return 0
    with suppress(*FAULTS), closing(sqlite3.connect(path, timeout=LOCK_WAIT_SECONDS)) as database:
        query = "SELECT count(*) FROM entries WHERE length(key) != ?"
        return int(database.execute(query, (INDEX_KEY_BYTES,)).fetchone()[0])
    return None


def _insert(database: sqlite3.Connection, most_bytes: int, run: int, new: dict[bytes, bytes]) -> bool:
    pending, size = iter(new.items()), min(_MOST_ADDED_AT_ONCE, 1 + most_bytes // _BYTES_FOR_EACH_ADDED)
    while group := dict(islice(pending, size)):  # each statement hands over the GIL several times
        query = f"SELECT id FROM entries WHERE key IN ({','.join('?' * len(group))})"
        for (earlier,) in database.execute(query, list(group)).fetchall():
            _delete(database, earlier)  # another run has added it, or it was damaged
        while _bytes_in_use(database) + sum(map(len, group.values())) > most_bytes:
            if not _evict(database, run):
                return False
        query = f"INSERT INTO entries (key, value) VALUES {','.join(['(?, ?)'] * len(group))}"
        last = database.execute(query, list(chain(*group.items()))).lastrowid
        database.execute(
            "REPLACE INTO uses SELECT id, ? FROM entries WHERE id > ? - ?", (run, last, len(group))
        )
    return True


def _evict(database: sqlite3.Connection, run: int) -> bool:
    query = "SELECT id FROM uses WHERE run < ? ORDER BY run, id DESC LIMIT 1"
    if stalest := database.execute(query, (run,)).fetchone():
        _delete(database, stalest[0])
    return bool(stalest)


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
