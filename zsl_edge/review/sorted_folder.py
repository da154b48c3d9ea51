"""The copies in a `--sort-into` folder, and what the user has done with them since.

A hidden log says where each copy was put, and what it held then. It is only ever added to.
"""

import json
import os
import secrets
import shutil
import stat
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from zsl_edge.data.photos import SORT_LOG
from zsl_runtime.bundle.checksummed import FileRecord, record_of
from zsl_runtime.media.clutter import is_clutter


class _Entry(NamedTuple):
    content: FileRecord
    modified_ns: int
    by_user: bool  # or by a version that kept no log, which cannot be told apart


class SortedFolder:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._log = dict(_read_log(root))
        self._logged_paths: dict[FileRecord, list[Path]] = defaultdict(list)
        for path, entry in self._log.items():
            self._logged_paths[entry.content].append(path)
        self._put_in_this_run: dict[FileRecord, list[Path]] = defaultdict(list)
        # Files from before this run. One is read only when a photo has its size or its name.
        self._unread: dict[int, list[Path]] = defaultdict(list)
        self._by_name: dict[str, list[Path]] = defaultdict(list)
        self._by_content: dict[FileRecord, list[Path]] = defaultdict(list)
        for path in _files_in(root):
            with suppress(OSError):
                self._unread[path.stat().st_size].append(path)
                self._by_name[path.name].append(path)

    def earlier_copies(self, content: FileRecord) -> list[Path]:
        """Wherever the user has moved them, and under any name."""
        for path in self._unread.pop(content.size_bytes, []):
            with suppress(OSError):  # moved or deleted meanwhile
                self._by_content[self._content_of(path)].append(path)
        for path in self._by_content[content]:
            if not self.is_logged(path, content):
                self._record(path, content, path, by_user=True)  # so that it is still known once it is edited
        return list(self._by_content[content])

    def has_edited_copy(self, content: FileRecord) -> bool:
        """In its place, or moved there under its name: a file that is no copy of any other photo."""
        for logged in self._logged_paths.get(content, []):
            for path in self._by_name.get(logged.name, []):
                is_another_photos = path != logged and path in self._log
                with suppress(OSError):
                    if not is_another_photos and self._content_of(path) not in self._logged_paths:
                        return True
        return False

    def is_logged(self, path: Path, content: FileRecord) -> bool:
        return path in self._log and self._log[path].content == content

    def is_where_it_was_put(self, copy: Path) -> bool:
        return not self._log[copy].by_user

    def is_filed_by_user(self, content: FileRecord) -> bool:
        """Whether they have moved or renamed a copy. `earlier_copies` must have been asked."""
        return not all(map(self.is_where_it_was_put, self._by_content[content]))

    def was_ever_in(self, folder: Path, content: FileRecord) -> bool:
        paths = (*self._logged_paths.get(content, ()), *self._put_in_this_run[content])
        return any(path.is_relative_to(folder) for path in paths)

    def add(self, photo: Path, content: FileRecord, target: Path) -> None:
        target.parent.mkdir(parents=True, exist_ok=True)
        with _copy_of(photo, target) as copy:
            self._record(target, content, copy, by_user=False)

    def move(self, copy: Path, target: Path) -> None:
        content = self._log[copy].content
        self._record(target, content, copy, by_user=False)
        os.renames(copy, target)
        self._by_content[content].remove(copy)
        self._by_content[content].append(target)
        self._write(copy, self._log[copy]._replace(by_user=True))  # only the user can put it back there

    def replace_link(self, link: Path) -> None:
        with _copy_of(link, link):
            pass

    def _content_of(self, path: Path) -> FileRecord:
        status, entry = path.stat(), self._log.get(path)
        if entry and (entry.content.size_bytes, entry.modified_ns) == (status.st_size, status.st_mtime_ns):
            return entry.content
        return record_of(path)

    def _record(self, path: Path, content: FileRecord, file: Path, by_user: bool) -> None:
        self._write(path, _Entry(content, file.stat().st_mtime_ns, by_user))

    def _write(self, path: Path, entry: _Entry) -> None:
        name, content = path.relative_to(self._root).as_posix(), entry.content
        fields = [name, content.size_bytes, content.sha256, entry.modified_ns, entry.by_user]
        with (self._root / SORT_LOG).open("a", encoding="ascii") as log:
            log.write(f"\n{json.dumps(fields)}")  # the line before may have been cut
        self._log[path] = entry
        self._put_in_this_run[content].append(path)


def _read_log(root: Path) -> Iterator[tuple[Path, _Entry]]:
    with suppress(FileNotFoundError), (root / SORT_LOG).open("rb") as log:
        for line in log:
            with suppress(ValueError, TypeError):
                name, size_bytes, sha256, modified_ns, by_user = json.loads(line)
                yield root / name, _Entry(FileRecord(size_bytes, sha256), modified_ns, by_user)


def _files_in(root: Path) -> Iterator[Path]:
    for label_folder in (path for path in root.glob("*") if not is_clutter(path.name)):
        for parent, folders, names in os.walk(label_folder):
            folders[:] = (name for name in folders if not is_clutter(name))
            paths = (Path(parent, name) for name in names if not name.startswith("."))
            yield from filter(os.path.isfile, paths)


@contextmanager
def _copy_of(photo: Path, target: Path) -> Iterator[Path]:
    """A whole copy with the photo's dates and permissions, which takes the target's name on leaving."""
    from reflink_copy import reflink

    partial, status = target.with_name(f".partial-{secrets.token_hex(8)}"), photo.stat()
    try:
        try:
            reflink(os.path.realpath(photo), partial)
        except OSError:  # the library's own fallback fails on disks that keep no permissions
            shutil.copyfile(photo, partial)
        with suppress(OSError):  # as on FAT, and on some network shares
            os.utime(partial, ns=(status.st_atime_ns, status.st_mtime_ns))
            partial.chmod(status.st_mode & 0o666 | stat.S_IWUSR)
        with partial.open("r+b") as file:
            os.fsync(file.fileno())
        yield partial
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
