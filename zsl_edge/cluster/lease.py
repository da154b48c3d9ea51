"""Keeps a second run out of a folder that has no locks, such as one in an object store.

Each run writes a file of its own, and only then looks for those of others. So of two runs that start
together, at least one sees the other. A run keeps changing its file, by which the living are told from the
killed without comparing any clocks.
"""

import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from filelock import Timeout

from zsl_edge.cluster.storage import Location
from zsl_runtime.core.progress import log

RENEWAL_SECONDS = 5.0
_RENEWALS_MISSED = 12  # by a run that counts as dead
_PREFIX = "lease-"


@contextmanager
def leased(folder: Location) -> Iterator[None]:
    """Raises `Timeout`, as a lock would, if another run is alive."""
    own, has_ended = folder / f"{_PREFIX}{secrets.token_hex(8)}", threading.Event()

    def renew() -> None:
        while not has_ended.wait(RENEWAL_SECONDS):
            with suppress(OSError):  # a store that stays down stops the job itself
                own.write(secrets.token_bytes(8))

    own.write(b"")
    renewer = threading.Thread(target=renew, name="zsl-edge-lease", daemon=True)
    renewer.start()
    try:
        for other in (folder / name for name in folder.names() if name.startswith(_PREFIX)):
            if other.path != own.path:
                _outlast(other)
        yield
    finally:
        has_ended.set()
        renewer.join()
        with suppress(OSError):  # it lapses
            own.delete()


def _outlast(lease: Location) -> None:
    with suppress(FileNotFoundError):  # its run has just ended
        first = lease.read()
        log.info("Another run has this output. Waiting up to a minute, to see whether it is still alive.")
        for _ in range(_RENEWALS_MISSED):
            time.sleep(RENEWAL_SECONDS)
            if lease.read() != first:
                raise Timeout(lease.path)
        lease.delete()
