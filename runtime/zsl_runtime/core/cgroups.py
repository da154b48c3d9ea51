"""The CPU quota that Linux's control groups set, as Docker, Kubernetes and systemd use them."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath


@cache
def quota_in_cores(root: Path = Path("/")) -> int | None:
    """The lowest of this process's group and the groups above it, rounded up."""
    quotas = []
    for folder, names in _quota_files(root):
        with suppress(OSError, ValueError):  # no such file, or a quota of "max"
            quota, period = map(int, " ".join((folder / name).read_text() for name in names).split())
            if quota > 0:
                quotas.append(math.ceil(quota / period))
    return min(quotas, default=None)


def _quota_files(root: Path) -> Iterator[tuple[Path, tuple[str, ...]]]:
    """A container may see its own group at the top of the mount, whatever path it is told."""
    try:
        memberships = os.fsdecode((root / "proc/self/cgroup").read_bytes()).splitlines()
    except OSError:
        return
    names: tuple[str, ...]
    for _, controllers, path in (line.split(":", 2) for line in memberships):
        if not controllers:  # version 2
            mount, names = root / "sys/fs/cgroup", ("cpu.max",)
        elif "cpu" in controllers.split(","):
            mount, names = root / "sys/fs/cgroup/cpu", ("cpu.cfs_quota_us", "cpu.cfs_period_us")
        else:
            continue
        group = PurePosixPath(path.lstrip("/"))
        yield from ((mount / level, names) for level in (group, *group.parents))
