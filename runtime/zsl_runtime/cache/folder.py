"""The user's cache folder."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from zsl_runtime.core.progress import log

_GROUP_AND_OTHERS = stat.S_IRWXG | stat.S_IRWXO


def cache_folder() -> Path:
    base = Path(os.environ.get("XDG_CACHE_HOME", ""))
    home = Path("/", os.path.expanduser("~").removeprefix("~"))  # a container's user may have none
    return (base if base.is_absolute() else home / ".cache") / "zsl-edge"


def make_private_folder(folder: Path) -> None:
    """Vectors tell what is in the user's photos. An existing cache is closed to others too."""
    for level in filter(folder.is_relative_to, (cache_folder(), folder)):
        level.mkdir(stat.S_IRWXU, parents=True, exist_ok=True)
        if (mode := stat.S_IMODE(level.stat().st_mode)) & _GROUP_AND_OTHERS:
            with suppress(OSError):  # another user's, or on a read-only disk
                level.chmod(mode & ~_GROUP_AND_OTHERS)


@contextmanager
def one_run_at_a_time(lock_file: Path, doing: str) -> Iterator[None]:
    """Holds a lock for slow work in the cache, and tells the user if it has to wait for another run."""
    from filelock import FileLock, Timeout  # a warm start does not need it

    make_private_folder(lock_file.parent)
    lock = FileLock(lock_file)
    try:
        held = lock.acquire(timeout=0)
    except Timeout:
        log.info(f"Waiting for another run to finish {doing}.")
        held = lock.acquire()
    with held:
        yield
