"""Keeps a process that runs for months from hoarding the memory of the largest photos that it has met."""

import ctypes
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from <malloc.h>
_LARGE_BYTES = 2 << 20


def return_large_blocks() -> None:
    """From now on they go back to the system when freed. glibc would keep up to 64 MB for each thread."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, _LARGE_BYTES)
        mallopt(_M_TRIM_THRESHOLD, 2 * _LARGE_BYTES)
