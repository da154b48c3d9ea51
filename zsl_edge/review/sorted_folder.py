"""The copies in a `--sort-into` folder, and what the user has done with them since.

A hidden log says where each copy was put, and what it held then. It is only ever added to: a later line for
a path replaces the earlier, and a line with nothing but the path withdraws it.
"""

import json
import os
import re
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
from zsl_runtime.media.formats import is_clutter
from zsl_runtime.pipeline.label_folders import UNKNOWN_FOLDER

_PARTIAL = re.compile(r"\.partial-[0-9a-f]{16}")


class _Entry(NamedTuple):
    content: FileRecord
    modified_ns: int
    by_user: bool  # or by a version that kept no log, which cannot be told apart


class History(NamedTuple):
    """What earlier runs and the user have done with the copies of one content."""

    copies: list[Path]  # wherever the user has moved them, and under any name
    is_there: bool  # if only edited
    is_filed_by_user: bool  # they have moved or renamed a copy
    emptied: set[str]  # the labels' folders whose copy they have deleted or edited
    folders: set[str]  # those that have or had a copy


class SortedFolder:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._log = _read_log(root)
        self._logged_paths: dict[FileRecord, list[Path]] = defaultdict(list)
        # Files from before this run. One is read only when a photo has its size or its name.
        self._unread: dict[int, list[Path]] = defaultdict(list)
        self._by_name: dict[str, list[Path]] = defaultdict(list)
        self._by_content: dict[FileRecord, list[Path]] = defaultdict(list)
        self._contents: dict[Path, FileRecord] = {}
        self._links: dict[tuple[int, int], list[Path]] = defaultdict(list)  # by device and inode
        self._partials: list[Path] = []
        self._sidecar_stems: set[Path] = set()
        for path in _files_in(root):
            if _PARTIAL.fullmatch(path.name):
                self._partials.append(path)
            elif not path.name.startswith("."):
                if path not in self._log:
                    self._sidecar_stems.add(path.with_suffix(""))
                with suppress(OSError):
                    self._unread[path.stat().st_size].append(path)
                    self._by_name[path.name].append(path)
                    if (status := path.lstat()).st_nlink > 1:
                        self._links[status.st_dev, status.st_ino].append(path)
        for path, entry in self._log.items():
            # Version 0.2 logged the place that it moved a copy from as the user's.
            if not (entry.by_user and path.is_relative_to(root / UNKNOWN_FOLDER) and not path.exists()):
                self._logged_paths[entry.content].append(path)

    def clear_partials(self) -> None:
        """Those that a killed run left. Any that another run was writing have had their time to finish."""
        while self._partials:
            with suppress(OSError):
                self._partials.pop().unlink()

    def knows(self, content: FileRecord) -> bool:
        return content in self._logged_paths or bool(self._copies_of(content))

    def history(self, content: FileRecord) -> History:
        """To be asked once, before this run adds or moves a copy of it."""
        copies, logged = self._copies_of(content), self._logged_paths.get(content, [])
        for path in copies:
            if not self._is_logged(path, content):
                self._record(path, content, path, by_user=True)  # so that it is still known once it is edited
        if not (copies or self._has_edited_copy(logged)):
            for path in logged:
                if self._is_logged(path, content):
                    self._withdraw(path)
            return History([], False, False, set(), set())
        paths = [path for path in (*logged, *copies) if self._is_logged(path, content)]
        folders = set(map(self.folder_of, (*logged, *copies)))
        emptied = folders - set(map(self.folder_of, copies))
        return History(copies, True, any(self._log[path].by_user for path in paths), emptied, folders)

    def folder_of(self, copy: Path) -> str:
        return copy.relative_to(self._root).parts[0]

    def holds(self, path: Path, content: FileRecord) -> bool:
        """It is read, since an editor may keep a size and a date."""
        return self._is_logged(path, content) and path.is_file() and record_of(path) == content

    def is_untouched(self, copy: Path, content: FileRecord) -> bool:
        """Photo managers and labelling tools keep the user's work beside it, as in a.jpg.xmp or a.txt."""
        return self._sidecar_stems.isdisjoint([copy, copy.with_suffix("")]) and self.holds(copy, content)

    def add(self, photo: Path, content: FileRecord, target: Path) -> None:
        target.parent.mkdir(parents=True, exist_ok=True)
        with _copy_of(photo, target) as copy:
            self._record(target, content, copy, by_user=False)

    def move(self, copy: Path, target: Path) -> None:
        os.renames(copy, target)
        self._record(target, self._log[copy].content, target, by_user=False)
        self._withdraw(copy)

    def remove(self, copy: Path) -> None:
        copy.unlink()
        self._withdraw(copy)
        with suppress(OSError):  # it stops at the first folder that is not empty
            os.removedirs(copy.parent)

    def replace_links(self, photo: Path) -> int:
        """Version 0.1 made hard links, and editing one edits its photo. Returns how many it had."""
        status = photo.stat()
        links = [path for path in self._links.pop((status.st_dev, status.st_ino), []) if path.exists()]
        for link in links:
            with _copy_of(link, link):
                pass
        return len(links)

    def _copies_of(self, content: FileRecord) -> list[Path]:
        for path in self._unread.pop(content.size_bytes, []):
            with suppress(OSError):  # moved or deleted meanwhile
                self._by_content[self._content_of(path)].append(path)
        return self._by_content.get(content, [])

    def _has_edited_copy(self, logged: list[Path]) -> bool:
        """In its place, or moved there under its name: a file that is no copy of any other photo."""
        own = set(logged)
        for path in (path for name in {path.name for path in own} for path in self._by_name.get(name, [])):
            with suppress(OSError):
                if (path in own or path not in self._log) and self._content_of(
                    path
                ) not in self._logged_paths:
                    return True
        return False

    def _is_logged(self, path: Path, content: FileRecord) -> bool:
        return path in self._log and self._log[path].content == content

    def _content_of(self, path: Path) -> FileRecord:
        status, entry = path.stat(), self._log.get(path)
        if entry and (entry.content.size_bytes, entry.modified_ns) == (status.st_size, status.st_mtime_ns):
            return entry.content
        if path not in self._contents:
            self._contents[path] = record_of(path)
        return self._contents[path]

    def _record(self, path: Path, content: FileRecord, file: Path, by_user: bool) -> None:
        entry = _Entry(content, file.stat().st_mtime_ns, by_user)
        self._write(path, content.size_bytes, content.sha256, entry.modified_ns, by_user)
        self._log[path] = entry

    def _withdraw(self, path: Path) -> None:
        """Whatever comes to lie there later is the user's."""
        self._write(path)
        del self._log[path]

    def _write(self, path: Path, *fields: object) -> None:
        line = json.dumps([path.relative_to(self._root).as_posix(), *fields])
        with (self._root / SORT_LOG).open("a", encoding="ascii") as log:
            log.write(f"\n{line}")  # the line before may have been cut


def _read_log(root: Path) -> dict[Path, _Entry]:
    entries: dict[Path, _Entry] = {}
    with suppress(FileNotFoundError), (root / SORT_LOG).open("rb") as log:
        for line in log:
            with suppress(ValueError, TypeError):
                name, *fields = json.loads(line)
                entries.pop(root / name, None)
                size_bytes, sha256, modified_ns, by_user = fields
                entries[root / name] = _Entry(FileRecord(size_bytes, sha256), modified_ns, by_user)
    return entries


def _files_in(root: Path) -> Iterator[Path]:
    for label_folder in (path for path in root.glob("*") if not is_clutter(path.name)):
        for parent, folders, names in os.walk(label_folder):
            folders[:] = (name for name in folders if not is_clutter(name))
            yield from filter(os.path.isfile, (Path(parent, name) for name in names))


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
