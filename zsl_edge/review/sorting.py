"""`--sort-into`: each photo linked or copied into its label's folder. Nothing is moved or overwritten."""

import hashlib
import itertools
import os
import re
import shutil
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from zsl_edge.data.photos import UNKNOWN_FOLDER
from zsl_runtime.bundle.checksummed import FileRecord, record_of
from zsl_runtime.core.errors import ZslError, cause_of
from zsl_runtime.pipeline.rows import Row

_NAME_MAX, _LONGEST_NAME_BYTES = 255, 200  # what file systems take, and what leaves room for a mark
# What file systems forbid or hide gets its full-width twin, which is read back as the same label.
_UNSAFE = re.compile(r'[\\/:*?"<>|]|^\.|\.$|^\((?=unknown\)$)')
_TO_FULL_WIDTH = 0xFEE0


def folder_name(label: str | None) -> str:
    if label is None:
        return UNKNOWN_FOLDER
    name = _UNSAFE.sub(lambda mark: chr(ord(mark[0]) + _TO_FULL_WIDTH), re.sub("[\x00-\x1f\x7f]", " ", label))
    return name if len(os.fsencode(name)) <= _NAME_MAX else _marked(name, label)


class Sorter:
    def __init__(self, folder: Path, sources: Iterable[str]) -> None:
        """Refuses a folder that overlaps one of the `sources` that the run reads."""
        real = Path(os.path.realpath(folder))
        for source in filter(os.path.isdir, sources):
            other = Path(os.path.realpath(source))
            if real.is_relative_to(other) or other.is_relative_to(real):
                raise ZslError(
                    f"--sort-into {folder} overlaps {source}, which is read. Choose a folder beside it."
                )
        nearest = next(path for path in (real, *real.parents) if path.exists())
        if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
            raise ZslError(f"Cannot sort into {folder}: {nearest} is not a folder that you can write to.")
        self._folder = folder
        self.placed = self.already_there = 0
        self.failures, self.first_failure = 0, ""
        # A photo that the user has since moved to the right folder must not come back in the wrong one.
        self._earlier = _Contents(path for path in folder.glob("*/*") if path.is_file())

    def add(self, row: Row) -> None:
        """Frames and error rows have no photo to sort. A failure is counted, and the run goes on."""
        if row.source is None or row.time is not None or row.status == "error":
            return
        try:
            self._place(Path(row.source), self._folder / folder_name(row.label))
        except OSError as error:
            self.failures += 1
            self.first_failure = self.first_failure or f"{row.source}: {cause_of(error)}"

    def _place(self, photo: Path, folder: Path) -> None:
        if self._earlier.include(photo):
            self.already_there += 1
            return
        # A hidden name would be passed over as an example. Marks keep apart the photos that share a name.
        stem, ending = photo.stem.lstrip(".") or "photo", photo.suffix[:20]
        marked = (_marked(stem, f"{photo}\0{attempt}") for attempt in itertools.count())
        targets = (folder / f"{name}{ending}" for name in itertools.chain([stem], marked))
        folder.mkdir(parents=True, exist_ok=True)
        _link_or_copy(photo, next(target for target in targets if not os.path.lexists(target)))
        self.placed += 1


class _Contents:
    """Files, known by what they hold. One is read only when a photo of its size is not a link to any."""

    def __init__(self, paths: Iterable[Path]) -> None:
        self._inodes: set[tuple[int, int]] = set()
        self._unread: dict[int, list[Path]] = defaultdict(list)
        self._records: set[FileRecord] = set()
        for path in paths:
            status = path.stat()
            self._inodes.add((status.st_dev, status.st_ino))
            self._unread[status.st_size].append(path)

    def include(self, photo: Path) -> bool:
        status = photo.stat()
        if (status.st_dev, status.st_ino) in self._inodes:
            return True
        if status.st_size not in self._unread:
            return False
        while unread := self._unread[status.st_size]:
            with suppress(OSError):  # moved or deleted meanwhile
                self._records.add(record_of(unread.pop()))
        return record_of(photo) in self._records


def _marked(name: str, identity: str) -> str:
    shortened = os.fsencode(name)[:_LONGEST_NAME_BYTES].decode(errors="ignore")
    return f"{shortened}-{hashlib.sha256(os.fsencode(identity)).hexdigest()[:8]}"


def _link_or_copy(photo: Path, target: Path) -> None:
    try:
        os.link(os.path.realpath(photo), target)
    except OSError:  # another file system, or one without links
        with photo.open("rb") as source, target.open("xb") as copy:
            try:
                shutil.copyfileobj(source, copy)
                copy.flush()
            except BaseException:
                target.unlink()
                raise
