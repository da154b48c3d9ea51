"""What a file holds, for finding its vectors in the cache. Its name, size and times are never the key."""

import hashlib
import math
import os
import stat
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from zsl_runtime.bundle.checksummed import record_of

_MOST_BYTES_IN_MEMORY = 32 << 20


def read_if_small(path: str) -> bytes | None:
    """Hashing and decoding the same bytes leaves no moment in which the file could change."""
    with suppress(OSError, ValueError):  # decoding will name the cause
        status = os.stat(path)
        if stat.S_ISREG(status.st_mode) and 0 < status.st_size <= _MOST_BYTES_IN_MEMORY:
            with open(path, "rb", buffering=0) as file:
                return file.readall() or None
    return None


def digest_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


@dataclass(frozen=True)
class FileVersion:
    """For a file too large to hold. What was read between two equal versions belongs to their digest."""

    digest: str
    stamp: tuple[int, ...]  # notices a change that was undone

    @classmethod
    def of(cls, path: str, most_bytes: float = math.inf) -> "FileVersion | None":
        """None if it cannot be read, is over `most_bytes`, or is being written."""
        with suppress(OSError, ValueError):
            if os.path.isfile(path) and os.path.getsize(path) <= most_bytes:
                stamp, digest = _stamp(path), record_of(Path(path)).sha256
                return cls(digest, stamp) if stamp == _stamp(path) else None
        return None


def change_time_ns(status: os.stat_result) -> int:
    """`st_ctime` moves even if a tool puts the file's date back, but on Windows it is the creation time."""
    return status.st_mtime_ns if sys.platform == "win32" else status.st_ctime_ns


def _stamp(path: str) -> tuple[int, ...]:
    status = os.stat(path)
    return status.st_ino, status.st_size, status.st_mtime_ns, change_time_ns(status)
