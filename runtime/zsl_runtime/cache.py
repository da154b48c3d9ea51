"""The user's cache folder, and the vectors kept in it."""

import hashlib
import os
import tempfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np

from zsl_runtime.arrays import Floats
from zsl_runtime.progress import Progress


def cache_folder() -> Path:
    base = Path(os.environ.get("XDG_CACHE_HOME", ""))
    return (base if base.is_absolute() else Path.home() / ".cache") / "zsl-edge"


@contextmanager
def one_run_at_a_time(lock_file: Path, doing: str, progress: Progress) -> Iterator[None]:
    """For slow work in the cache. Says so if it has to wait."""
    from filelock import FileLock, Timeout  # a warm start does not need it

    lock_file.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(lock_file)
    try:
        held = lock.acquire(timeout=0)
    except Timeout:
        progress.note(f"Waiting for another run to finish {doing}.")
        held = lock.acquire()
    with held:
        yield


class VectorCache:
    """One small file an entry, so that runs share it without locks. Any fault in it only costs time."""

    def __init__(self, kind: str, encoder: Sequence[object]) -> None:
        """`encoder` lists everything besides an entry's key that its vector depends on."""
        self._folder = cache_folder() / kind / hashlib.sha256(repr(list(encoder)).encode()).hexdigest()[:16]

    def get(self, key: str) -> Floats | None:
        try:
            entry = self._path(key).read_bytes()
        except OSError:
            return None
        vector = entry[4:]
        return np.frombuffer(vector, np.float32) if vector and entry[:4] == _checksum(vector) else None

    def put(self, key: str, vector: Floats) -> None:
        with suppress(OSError):
            self._folder.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=self._folder) as scratch:
                entry = Path(scratch, "entry")
                entry.write_bytes(_checksum(vector.tobytes()) + vector.tobytes())
                entry.replace(self._path(key))

    def _path(self, key: str) -> Path:
        return self._folder / hashlib.sha256(key.encode()).hexdigest()[:32]


def _checksum(content: bytes) -> bytes:
    return zlib.crc32(content).to_bytes(4, "little")
