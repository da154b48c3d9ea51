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
from zsl_runtime.pipeline.label_folders import JPEG_OPTIONS, check_apart, check_writable

DEFAULT_KEEP = "2GB"
KEEP_FILE = ".zsl-edge-keep"  # the size last given, so that a run without one deletes nothing that it allowed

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

    Raises:
        ZslError: the size or the folder cannot be used.
    """

    def __init__(self, folder: str | os.PathLike[str], keep: str | None = None) -> None:
        self._shown, self._root = Path(folder), Path(os.path.abspath(folder))
        self._keep = None if keep is None else parse_size(str(keep), "`keep_snapshots`")
        if self._keep == 0:
            raise ZslError(f"`keep_snapshots` takes a size above 0, not {keep}.")
        check_writable(self._shown, "save snapshots in")
        self._lock = ForkSafeLock()
        self._files: dict[str, _File] = {}  # by label's folder and name, oldest first
        self._others: dict[str, int] = {}  # the inodes of the user's files, which need not be read again
        self._used_bytes = self._saves_until_listing = self._serial = 0
        self._faults: set[str] = set()
        self._has_deleted = False

    def check_apart(self, *read: str | os.PathLike[str]) -> None:
        """Raises `ZslError` if it overlaps one of these folders of sources or examples."""
        check_apart(self._shown, read, "`snapshots`")

    def save(self, label_folder: str, name: str, jpeg: bytes) -> str:
        """Returns its path. It replaces an earlier one, unless the user has filed or edited that."""
        from filelock import FileLock  # slow to import

        self._root.mkdir(parents=True, exist_ok=True)
        with self._lock.lock, FileLock(self._root / _LOCK_FILE, _LOCK_SECONDS):
            place, folders = f"{label_folder}/{name}", self._label_folders()
            for earlier in (self._root / folder / name for folder in folders):
                if os.path.lexists(earlier) and not _is_untouched(earlier):
                    return str(self._shown / earlier.parent.name / name)
            if (path := self._root / place).parent.is_symlink():
                raise ZslError(f"{self._shown / label_folder} is a link")
            if len(jpeg) > (keep := self._most_bytes()):
                raise ZslError(f"a picture is larger than the {keep:,} bytes to keep")
            if self._saves_until_listing <= 0:
                self._list(folders)
            self._saves_until_listing -= 1
            self._trim(keep - len(jpeg), place)
            if (disk := shutil.disk_usage(self._root)).free < min(_FREE_BYTES, _FREE_SHARE * disk.total):
                raise ZslError("the disk is nearly full")
            self._serial = max(self._serial + 1, time.time_ns())  # the clock may have been set back
            self._write(path, _marked(jpeg, self._serial, path))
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

    def _label_folders(self) -> list[str]:
        with os.scandir(self._root) as entries:
            return [entry.name for entry in entries if entry.is_dir(follow_symlinks=False)]

    def _list(self, folders: list[str]) -> None:
        """Finds what earlier runs, other processes and the user have done."""
        files, others = {}, {}
        for place, inode in self._jpegs_in(folders):
            if (known := self._files.get(place)) and known.inode == inode:
                files[place] = known
            elif (
                self._others.get(place) != inode
                and (mark := mark_of(path := self._root / place))
                and mark.is_in_place(path)
            ):
                files[place] = _File(mark.serial, mark.file_bytes, inode)
            else:
                others[place] = inode
        self._files, self._others = dict(sorted(files.items(), key=lambda item: item[1])), others
        self._used_bytes = sum(file.size_bytes for file in files.values())
        self._serial = max([self._serial, *(file.serial for file in files.values())])
        self._saves_until_listing = (len(files) + len(others)) // _FILES_LISTED_A_SAVE

    def _jpegs_in(self, folders: list[str]) -> Iterator[tuple[str, int]]:
        for folder in folders:
            with suppress(OSError), os.scandir(self._root / folder) as entries:
                yield from ((f"{folder}/{e.name}", e.inode()) for e in entries if e.name.endswith(".jpg"))

    def _trim(self, most_bytes: int, replaced: str) -> None:
        """The file that is about to be `replaced` stays, in case that fails."""
        while self._used_bytes > most_bytes:
            if not (oldest := next((place for place in self._files if place != replaced), None)):
                return
            self._others[oldest] = self._files[oldest].inode  # in case it stays
            self._forget(oldest)
            with suppress(FileNotFoundError, PermissionError):  # the user has just moved it, or protects it
                if _is_untouched(self._root / oldest):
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

    def is_in_place(self, path: Path) -> bool:
        return self.place == _place_digest(path)


def to_jpeg(picture: Image.Image, is_crop: bool) -> bytes:
    """Encodes the picture with a blank mark in its comment, which is filled in when it is saved."""
    file, kind = io.BytesIO(), b"crop" if is_crop else b"frame"
    picture.save(file, "JPEG", **JPEG_OPTIONS, comment=b"zsl-edge snapshot, %s: %s" % (kind, _BLANK))
    return file.getvalue()


def _marked(jpeg: bytes, serial: int, path: Path) -> bytes:
    return jpeg.replace(_BLANK, b"%020d %s %s" % (serial, _place_digest(path), _digest(jpeg)), 1)


def mark_of(path: Path) -> Mark | None:
    """Reads a snapshot's mark. Gives None for any other file, and for a link."""
    with suppress(OSError):
        if stat.S_ISREG((status := path.lstat()).st_mode):
            with path.open("rb", buffering=0) as file:
                if found := _MARK.search(file.read(_HEAD_BYTES)):
                    return Mark(found[1] == b"crop", int(found[2]), found[3], found[4], status.st_size)
    return None


def _is_untouched(path: Path) -> bool:
    """Whether it is a snapshot that has not been moved, renamed or edited. It is read to its end."""
    if path.parent.is_symlink() or not ((mark := mark_of(path)) and mark.is_in_place(path)):
        return False
    written = b"%020d %s %s" % (mark.serial, mark.place, mark.content)
    return _digest(path.read_bytes().replace(written, _BLANK, 1)) == mark.content


def _place_digest(path: Path) -> bytes:
    """A file system may list a label's folder in another letter case, or with its accents apart."""
    return _digest(os.fsencode(unicodedata.normalize("NFC", f"{path.parent.name.casefold()}/{path.name}")))


def _digest(content: bytes) -> bytes:
    return hashlib.sha256(content).hexdigest()[:16].encode()
