"""Hashes a file to find its vectors in the cache, and keeps an index that spares reading it again.

A file's status stands for its content only if every later change is sure to alter it. That rests on the
change time, which no program can put back, and which a reused inode gets anew.
"""

import ctypes
import hashlib
import io
import math
import os
import signal
import stat
import sys
import time
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache

from zsl_runtime.cache.database import INDEX_KEY_BYTES
from zsl_runtime.cache.store import Store

_MOST_BYTES_IN_MEMORY, _BLOCK_BYTES = 32 << 20, 1 << 20
# ext4, XFS, Btrfs, F2FS and ZFS, as `statfs` names them. FAT has no change time, tmpfs does not move it for
# writes through a mapping, an overlay may lie on tmpfs, and network and FUSE mounts may report an old one.
_TRUSTED_FILE_SYSTEMS = {0xEF53, 0x58465342, 0x9123683E, 0xF2F52010, 0x2FC12FC1}
_CLOCK_REALTIME_COARSE = 5  # which dates files
_SECOND_NS = 1_000_000_000
_LONGEST_TICK_NS, _LONGEST_WRITE_NS = _SECOND_NS // 50, 2 * _SECOND_NS


def digest_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


@dataclass(frozen=True)
class FileVersion:
    """A file's digest and status. If two of these are equal, the file did not change between them."""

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
    """The file's identity, or None unless every later change to the file is sure to alter that."""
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


def identity_of(descriptor: int, status: os.stat_result) -> str:
    """Names this version of a file. It uses the file system's id, since a device's may change at a reboot."""
    system = os.fstatvfs(descriptor).f_fsid if sys.platform == "linux" else status.st_dev
    return f"{system} {status.st_ino} {status.st_size} {status.st_mtime_ns} {change_time_ns(status)}"


def change_time_ns(status: os.stat_result) -> int:
    """`st_ctime` moves even if a tool puts the file's date back, but on Windows it is the creation time."""
    return status.st_mtime_ns if sys.platform == "win32" else status.st_ctime_ns


def will_show_changes(descriptor: int, status: os.stat_result) -> bool:
    """Whether every change from now on will alter `status`. Ask before reading."""
    # Whole seconds come from a coarse file system, or from a tool that builds disk images with equal dates.
    if sys.platform == "linux" and status.st_ctime_ns % _SECOND_NS:
        with suppress(OSError):
            return (
                _file_system(descriptor) in _TRUSTED_FILE_SYSTEMS
                and _clock_has_passed(status.st_ctime_ns)
                and _has_no_writer(descriptor, status)
            )
    return False


def _file_system(descriptor: int) -> int | None:
    fields = (ctypes.c_uint * 64)()  # room for a `struct statfs`, which begins with the type
    return None if _libc().fstatfs(descriptor, fields) else int(fields[0])


@cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None)


def _clock_has_passed(moment_ns: int) -> bool:
    """Two changes within one tick get the same time, so the tick of the last change is waited out."""
    while 0 <= (ahead := moment_ns - time.clock_gettime_ns(_CLOCK_REALTIME_COARSE)) < _LONGEST_TICK_NS:
        time.sleep(0.001)
    return ahead < 0


def _has_no_writer(descriptor: int, status: os.stat_result) -> bool:
    """A write is dated when it begins, and a mapped page when it is first written to, but both may go on.

    The kernel grants a read lease only while nobody has the file open or mapped for writing.
    """
    import fcntl

    fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)  # a writer's arrival would send the fatal SIGIO
    try:
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except BlockingIOError:
        return False
    except OSError:  # only its owner may ask
        if time.time_ns() - status.st_ctime_ns < _LONGEST_WRITE_NS:
            return False
        os.fdatasync(descriptor)  # a mapped page that has been saved is dated anew by the next write
    else:
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_UNLCK)
    return True
