"""The folder of events' pictures, kept within a size.

A snapshot's JPEG comment, its mark, says when and where it was saved, and what it held then. So each file
shows by itself whether it is still as it was saved, and there is no list to lose or repair.
"""

import hashlib
import io
import os
import re
import shutil
import stat
import time
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from zsl_runtime.core.display import parse_size
from zsl_runtime.core.errors import ZslError, cause_of
from zsl_runtime.core.forks import ForkSafeLock
from zsl_runtime.core.progress import log
from zsl_runtime.pipeline.label_folders import (
    JPEG_OPTIONS,
    check_apart,
    check_writable,
    folder_for,
    view_folder,
)
from zsl_runtime.pipeline.rows import Row

DEFAULT_KEEP = "2GB"
KEEP_FILE = ".zsl-edge-keep"  # the size last given, so that a run without one deletes nothing that it allowed
VIEW_FILE = ".zsl-edge-camera"  # marks the folder of a camera or region, which is no label

_LOCK_FILE, _PARTIAL_FILE = ".zsl-edge-lock", ".zsl-edge-partial"
_LOCK_SECONDS = 10
_FREE_BYTES, _FREE_SHARE = 100_000_000, 0.05  # the lesser is left for the rows, which matter more
_FILES_LISTED_A_SAVE = 500  # a larger folder is listed again only after several saves
_MARK = re.compile(rb"zsl-edge snapshot, (frame|crop): (\d{20}) ([0-9a-f]{16}) ([0-9a-f]{16})")
_BLANK = b"0" * 20 + b" " + b"0" * 16 + b" " + b"0" * 16
_HEAD_BYTES = 256


class _File(NamedTuple):
    serial: int
    size_bytes: int
    inode: int


class Snapshots:
    """A folder for the pictures of events. Any number of classifiers, threads and processes can share one.

    Args:
        folder: it gets a folder for each label.
        keep: a size with its unit, such as "500MB". Past it the oldest pictures are deleted. By default
            the size last given for this folder, else 2GB. Other files, and pictures that have been moved,
            renamed or edited, are never deleted.
        by_camera: each source, and each region in it, gets a folder with label folders of its own.

    Raises:
        ZslError: the size or the folder cannot be used.
    """

    def __init__(
        self, folder: str | os.PathLike[str], keep: str | None = None, *, by_camera: bool = False
    ) -> None:
        self._by_camera = by_camera
        self._shown, self._root = Path(folder), Path(os.path.abspath(folder))
        self._keep = None if keep is None else parse_size(str(keep), "`keep_snapshots`")
        if self._keep == 0:
            raise ZslError(f"`keep_snapshots` takes a size above 0, not {keep}.")
        check_writable(self._shown, "save snapshots in")
        self._lock = ForkSafeLock()
        self._files: dict[str, _File] = {}  # by their paths in the folder, oldest first
        self._others: dict[str, int] = {}  # the inodes of the user's files, which need not be read again
        self._used_bytes = self._saves_until_listing = self._serial = 0
        self._faults: set[str] = set()
        self._has_deleted = False

    def check_apart(self, *read: str | os.PathLike[str]) -> None:
        """Raises `ZslError` if it overlaps one of these folders of sources or examples."""
        check_apart(self._shown, read, "`snapshots`")

    def save(self, row: Row, name: str, jpeg: bytes) -> str:
        """Returns its path. It replaces an earlier one, unless the user has filed or edited that."""
        from filelock import FileLock  # slow to import

        self._root.mkdir(parents=True, exist_ok=True)
        with self._lock.lock, FileLock(self._root / _LOCK_FILE, _LOCK_SECONDS):
            view = view_folder(str(row.source), row.region) if self._by_camera else Path()
            path = self._root / (place := (view / folder_for(row) / name).as_posix())
            for earlier in ((folder / name).as_posix() for folder in self._folders_in(view)):
                if os.path.lexists(self._root / earlier) and not self._is_untouched(earlier):
                    return str(self._shown / earlier)
            if link := self._link_above(place):
                raise ZslError(f"{self._shown / link} is a link")
            if len(jpeg) > (keep := self._most_bytes()):
                raise ZslError(f"a picture is larger than the {keep:,} bytes to keep")
            if self._saves_until_listing <= 0:
                self._list()
            self._saves_until_listing -= 1
            self._trim(keep - len(jpeg), place)
            if (disk := shutil.disk_usage(self._root)).free < min(_FREE_BYTES, _FREE_SHARE * disk.total):
                raise ZslError("the disk is nearly full")
            for folder in (view, *view.parents)[:-1]:
                (self._root / folder).mkdir(parents=True, exist_ok=True)
                (self._root / folder / VIEW_FILE).touch()
            self._serial = max(self._serial + 1, time.time_ns())  # the clock may have been set back
            self._write(path, _marked(jpeg, self._serial, place))
            self._forget(place)
            self._files[place] = _File(self._serial, len(jpeg), path.stat().st_ino)
            self._used_bytes += len(jpeg)
            self._faults.clear()
        return str(self._shown / place)

    def report_failure(self, error: Exception) -> None:
        """Warns once for each cause, until a save succeeds."""
        if (cause := cause_of(error)) not in self._faults:
            self._faults.add(cause)
            log.warning(f"Cannot save a snapshot in {self._shown}: {cause}. The events go on.")

    def _most_bytes(self) -> int:
        path = self._root / KEEP_FILE
        stored = path.read_text("ascii", "replace") if path.is_file() else None
        keep = self._keep or parse_size(stored or DEFAULT_KEEP, KEEP_FILE)
        if stored != (written := f"{keep} bytes\n"):
            with suppress(OSError):  # on a full disk, a smaller size is what makes room
                self._write(path, written.encode())
        return keep

    def _folders_in(self, folder: Path) -> Iterator[Path]:
        with suppress(OSError), os.scandir(self._root / folder) as entries:
            yield from (folder / entry.name for entry in entries if entry.is_dir(follow_symlinks=False))

    def _link_above(self, place: str) -> Path | None:
        return next((one for one in Path(place).parents[:-1] if (self._root / one).is_symlink()), None)

    def _is_untouched(self, place: str) -> bool:
        """Whether it is a snapshot that has not been moved, renamed or edited. It is read to its end."""
        path = self._root / place
        if self._link_above(place) or not ((mark := mark_of(path)) and mark.is_in_place(place)):
            return False
        written = b"%020d %s %s" % (mark.serial, mark.place, mark.content)
        return _digest(path.read_bytes().replace(written, _BLANK, 1)) == mark.content

    def _list(self) -> None:
        """Finds what earlier runs, other processes and the user have done."""
        files, others = {}, {}
        for place, inode in self._jpegs_in(Path()):
            if (known := self._files.get(place)) and known.inode == inode:
                files[place] = known
            elif (
                self._others.get(place) != inode
                and (mark := mark_of(self._root / place))
                and mark.is_in_place(place)
            ):
                files[place] = _File(mark.serial, mark.file_bytes, inode)
            else:
                others[place] = inode
        self._files, self._others = dict(sorted(files.items(), key=lambda item: item[1])), others
        self._used_bytes = sum(file.size_bytes for file in files.values())
        self._serial = max([self._serial, *(file.serial for file in files.values())])
        self._saves_until_listing = (len(files) + len(others)) // _FILES_LISTED_A_SAVE

    def _jpegs_in(self, view: Path) -> Iterator[tuple[str, int]]:
        for folder in self._folders_in(view):
            with suppress(OSError), os.scandir(self._root / folder) as entries:
                start = folder.as_posix()
                yield from ((f"{start}/{e.name}", e.inode()) for e in entries if e.name.endswith(".jpg"))
            if os.path.exists(self._root / folder / VIEW_FILE):
                yield from self._jpegs_in(folder)

    def _trim(self, most_bytes: int, replaced: str) -> None:
        """The file that is about to be `replaced` stays, in case that fails."""
        while self._used_bytes > most_bytes:
            if not (oldest := next((place for place in self._files if place != replaced), None)):
                return
            self._others[oldest] = self._files[oldest].inode  # in case it stays
            self._forget(oldest)
            with suppress(FileNotFoundError, PermissionError):  # the user has just moved it, or protects it
                if self._is_untouched(oldest):
                    (self._root / oldest).unlink()
                    del self._others[oldest]
                    self._note_deleting()

    def _note_deleting(self) -> None:
        if not self._has_deleted:
            log.info(f"{self._shown} has reached its size, so its oldest snapshots are being deleted.")
        self._has_deleted = True

    def _forget(self, place: str) -> None:
        if file := self._files.pop(place, None):
            self._used_bytes -= file.size_bytes

    def _write(self, path: Path, content: bytes) -> None:
        partial = self._root / _PARTIAL_FILE
        partial.unlink(missing_ok=True)  # left by a kill
        try:
            with partial.open("xb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            path.parent.mkdir(exist_ok=True)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


class Mark(NamedTuple):
    is_crop: bool
    serial: int  # it grows with each picture of a folder
    place: bytes
    content: bytes
    file_bytes: int

    def is_in_place(self, place: str) -> bool:
        return self.place == _place_digest(place)


def to_jpeg(picture: Image.Image, is_crop: bool) -> bytes:
    """Encodes the picture with a blank mark in its comment, which is filled in when it is saved."""
    file, kind = io.BytesIO(), b"crop" if is_crop else b"frame"
    picture.save(file, "JPEG", **JPEG_OPTIONS, comment=b"zsl-edge snapshot, %s: %s" % (kind, _BLANK))
    return file.getvalue()


def _marked(jpeg: bytes, serial: int, place: str) -> bytes:
    return jpeg.replace(_BLANK, b"%020d %s %s" % (serial, _place_digest(place), _digest(jpeg)), 1)


def mark_of(path: Path) -> Mark | None:
    """Reads a snapshot's mark. Gives None for any other file, and for a link."""
    with suppress(OSError):
        if stat.S_ISREG((status := path.lstat()).st_mode):
            with path.open("rb", buffering=0) as file:
                if found := _MARK.search(file.read(_HEAD_BYTES)):
                    return Mark(found[1] == b"crop", int(found[2]), found[3], found[4], status.st_size)
    return None


def _place_digest(place: str) -> bytes:
    """A file system may list a label's folder in another letter case, or with its accents apart."""
    folder, _, name = place.rpartition("/")
    return _digest(os.fsencode(unicodedata.normalize("NFC", f"{folder.casefold()}/{name}")))


def _digest(content: bytes) -> bytes:
    return hashlib.sha256(content).hexdigest()[:16].encode()
