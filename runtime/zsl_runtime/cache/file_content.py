"""What a file holds, for finding its vectors in the cache, and an index that spares reading it again."""

import hashlib
import io
import math
import os
import stat
from contextlib import suppress
from dataclasses import dataclass, field

from zsl_runtime.cache.database import INDEX_KEY_BYTES
from zsl_runtime.cache.file_identity import identity_of, will_show_changes
from zsl_runtime.cache.store import Store

_MOST_BYTES_IN_MEMORY, _BLOCK_BYTES = 32 << 20, 1 << 20


def digest_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


@dataclass(frozen=True)
class FileVersion:
    """What was read between two equal versions belongs to their digest."""

    digest: str
    identity: str  # notices a change that was undone
    # Of a small file. Hashing and decoding the same bytes leaves no moment in which the file could change.
    content: bytes | None = field(default=None, compare=False, repr=False)
    may_be_indexed: bool = field(default=False, compare=False)

    @classmethod
    def of(cls, path: str, most_bytes: float = math.inf, keep_content: bool = False) -> "FileVersion | None":
        """Reads it. None if it cannot be read, is empty or over `most_bytes`, or changed meanwhile."""
        with suppress(OSError, ValueError), _open_regular(path) as file:  # decoding will name the cause
            status = os.fstat(descriptor := file.fileno())
            if not 0 < status.st_size <= most_bytes:
                return None
            identity, is_settled = identity_of(descriptor, status), will_show_changes(descriptor, status)
            content = file.readall() if keep_content and status.st_size <= _MOST_BYTES_IN_MEMORY else None
            digest = hashlib.sha256(content or b"")
            while content is None and (block := file.read(_BLOCK_BYTES)):
                digest.update(block)
            if identity == identity_of(descriptor, os.fstat(descriptor)):
                return cls(digest.hexdigest(), identity, content, is_settled)
        return None


def settled_identity(path: str) -> str | None:
    """If it can stand for whatever is read of the file from now on."""
    with suppress(OSError, ValueError), _open_regular(path) as file:
        status = os.fstat(file.fileno())
        return identity_of(file.fileno(), status) if will_show_changes(file.fileno(), status) else None
    return None


class FileIndex:
    """From a file's identity to its digest, as git keeps one. It shares the vectors' store and its bound."""

    def __init__(self, store: Store, kind: str) -> None:
        self._store, self._kind = store, kind

    def find(self, path: str) -> FileVersion | None:
        """Reads nothing. The file is still opened, so that one that may no longer be read is not found."""
        try:
            status = _regular_status(path)
            descriptor = os.open(path, os.O_RDONLY)
            try:
                identity = identity_of(descriptor, status)
            finally:
                os.close(descriptor)
        except (OSError, ValueError):
            return None
        digest = self._store.get(self._key(identity))
        return FileVersion(digest.hex(), identity) if digest else None

    def add(self, version: FileVersion) -> None:
        if version.may_be_indexed:
            self._store.put(self._key(version.identity), bytes.fromhex(version.digest))

    def version_of(self, path: str) -> FileVersion | None:
        """Reads and adds a file that it does not have."""
        if version := self.find(path) or FileVersion.of(path):
            self.add(version)
        return version

    def _key(self, identity: str) -> bytes:
        return hashlib.sha256(f"{self._kind} {identity}".encode()).digest()[:INDEX_KEY_BYTES]


def _open_regular(path: str) -> io.FileIO:
    _regular_status(path)
    return io.FileIO(path)


def _regular_status(path: str) -> os.stat_result:
    if not stat.S_ISREG((status := os.stat(path)).st_mode):  # opening a pipe would wait for ever
        raise ValueError("not a regular file")
    return status
