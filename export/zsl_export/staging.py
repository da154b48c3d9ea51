"""Puts a finished bundle or checkpoint in place in one step, so that no failure damages the old one."""

import ctypes
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from zsl_runtime.bundle import Bundle
from zsl_runtime.bundle.checksummed import FolderKind
from zsl_runtime.core.errors import BundleError, cause_of

_STAGING_PREFIX = ".zsl-edge-partial-"
_AT_FDCWD, _RENAME_EXCHANGE = -100, 2
_READ_AND_WRITE = 0o666


def check_replaceable(target: Path, kind: FolderKind) -> None:
    """Only nothing, an empty folder, or one of this kind, damaged or not, that holds nothing else."""
    if not target.exists():
        return
    if not target.is_dir():
        raise BundleError(f"{target} is a file, and a {kind.noun} is a folder. Choose another folder.")
    if target.samefile("."):
        raise BundleError(f"A {kind.noun} cannot replace the working directory. Choose another folder.")
    names = set(os.listdir(target))
    if names and len(names & kind.telltale_files) < 2:
        raise BundleError(f"{target} is not a {kind.noun}, so it stays. Choose another folder.")
    own = {*kind.telltale_files, *kind.other_files, kind.record_name}
    names |= {
        f"{name}/{inner}" for name in own if (target / name).is_dir() for inner in os.listdir(target / name)
    }
    if foreign := sorted(name for name in names - own if Path(name).name != ".DS_Store"):
        raise BundleError(
            f"{target} holds {foreign[0]}, which is not part of a {kind.noun} and would be lost. "
            "Move it, or choose another folder."
        )


@contextmanager
def staged_folder(target: Path, kind: FolderKind, source: Bundle | None = None) -> Iterator[Path]:
    """Yield an empty folder beside `target`, which takes its place if the block succeeds.

    It fails if another run has replaced the `source` that it is made from, since that run's work may be lost.
    """
    if source and source.folder.resolve() in target.resolve().parents:
        raise BundleError(f"{target} is inside the bundle {source.folder}. Choose another --output.")
    try:
        check_replaceable(target, kind)
        yield from _stage(Path(os.path.realpath(target)), kind, source)
    except OSError as error:
        raise BundleError(f"Cannot write the {kind.noun} {target}: {cause_of(error)}.") from error


def _stage(target: Path, kind: FolderKind, source: Bundle | None) -> Iterator[Path]:
    target.parent.mkdir(parents=True, exist_ok=True)
    _remove_abandoned(target.parent)
    with (
        tempfile.TemporaryDirectory(prefix=_STAGING_PREFIX, dir=target.parent) as scratch,
        FileLock(Path(scratch, "lock")),
    ):
        staged = Path(scratch, "bundle")
        staged.mkdir()
        yield staged
        # safetensors writes for the owner alone. The new folder shows what the umask allows.
        mode = staged.stat().st_mode & _READ_AND_WRITE
        for path in filter(Path.is_file, staged.rglob("*")):
            with suppress(OSError):  # FAT and some network shares keep no modes
                path.chmod(mode)
            with path.open("rb+") as file:
                os.fsync(file.fileno())
        check_replaceable(target, kind)
        if source:
            source.check_unchanged()
        if target.exists():
            _swap(staged, target)
        else:
            staged.rename(target)


def _remove_abandoned(parent: Path) -> None:
    """A killed export leaves up to a gigabyte behind. A living one still holds its lock."""
    for staged in parent.glob(f"{_STAGING_PREFIX}*/bundle"):
        with suppress(OSError), FileLock(staged.with_name("lock"), timeout=0):  # a time-out is an OSError
            shutil.rmtree(staged.parent)


def _swap(staged: Path, target: Path) -> None:
    exchange = getattr(ctypes.CDLL(None), "renameat2", None) if sys.platform == "linux" else None
    if exchange and exchange(_AT_FDCWD, bytes(staged), _AT_FDCWD, bytes(target), _RENAME_EXCHANGE) == 0:
        return
    previous = staged.with_name("previous")
    try:
        target.rename(previous)
        staged.rename(target)
    finally:
        if not target.exists():
            previous.rename(target)
