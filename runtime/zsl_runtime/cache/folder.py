"""The user's cache folder."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from zsl_runtime.core.progress import log


def cache_folder() -> Path:
    base = Path(os.environ.get("XDG_CACHE_HOME", ""))
    home = Path("/", os.path.expanduser("~").removeprefix("~"))  # a container's user may have none
    return (base if base.is_absolute() else home / ".cache") / "zsl-edge"


@contextmanager
def one_run_at_a_time(lock_file: Path, doing: str) -> Iterator[None]:
    """For slow work in the cache. Says so if it has to wait."""
    from filelock import FileLock, Timeout  # a warm start does not need it

    lock_file.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(lock_file)
    try:
        held = lock.acquire(timeout=0)
    except Timeout:
        log.info(f"Waiting for another run to finish {doing}.")
        held = lock.acquire()
    with held:
        yield
