"""When a file's status can stand for its content: only if every later change is sure to alter it.

That rests on the change time, which no program can put back, and which a reused inode gets anew.
"""

import ctypes
import os
import signal
import sys
import time
from contextlib import suppress
from functools import cache

# ext4, XFS, Btrfs, F2FS and ZFS, as `statfs` names them. FAT has no change time, tmpfs does not move it for
# writes through a mapping, an overlay may lie on tmpfs, and network and FUSE mounts may report an old one.
_TRUSTED_FILE_SYSTEMS = {0xEF53, 0x58465342, 0x9123683E, 0xF2F52010, 0x2FC12FC1}
_CLOCK_REALTIME_COARSE = 5  # which dates files
_SECOND_NS = 1_000_000_000
_LONGEST_TICK_NS, _LONGEST_WRITE_NS = _SECOND_NS // 50, 2 * _SECOND_NS


def identity_of(descriptor: int, status: os.stat_result) -> str:
    """By the file system's number, since a device's may differ after the next boot or plug."""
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
