"""Expands what the user points at into single images and files, in a stable order."""

import io
import os
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from functools import cache
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from zsl_runtime.core.errors import ImageError, cause_of
from zsl_runtime.core.origin import Origin
from zsl_runtime.media.capture_time import exif_time
from zsl_runtime.media.decode import upright_copy
from zsl_runtime.media.formats import (
    VIDEO_START,
    is_clutter,
    is_image_file,
    is_image_or_video_file,
    is_system_name,
)
from zsl_runtime.media.items import Failure, Picture
from zsl_runtime.media.live_photos import is_live_photo_clip

Source = str | os.PathLike[str] | bytes | bytearray | memoryview | IO[bytes] | Image.Image | NDArray[Any]
PicturesByLabel = Mapping[str, Source | Iterable[Source]]
_MOST_SORTED_IN_MEMORY = 20_000


def is_one_source(sources: object) -> bool:
    """A four-dimensional array is several."""
    if isinstance(sources, np.ndarray):
        return sources.ndim != 4
    is_file = isinstance(sources, io.IOBase) or hasattr(sources, "read")
    return is_file or isinstance(sources, str | bytes | bytearray | memoryview | os.PathLike | Image.Image)


def each_source(sources: Source | Iterable[Source]) -> Iterable[Source]:
    return [sources] if is_one_source(sources) else sources  # type: ignore[list-item,return-value]


class ListedPath(str):
    """A path from a generated list. Like a file in a folder, it is skipped if it is clutter or no image."""


class Finder:
    """Yields photos, and a failure for each folder that cannot be listed. Counts what it skips."""

    def __init__(self, videos: bool = False) -> None:
        self._videos = videos
        self.skipped = 0
        self._listed_folders: set[Path] = set()

    def find(self, sources: Iterable[Source]) -> Iterator[Picture | Failure]:
        for source in sources:
            if isinstance(source, np.ndarray):
                yield Picture(Origin(None), source.copy())  # the caller may refill its buffer while we work
            elif isinstance(source, Image.Image):
                yield _snapshot(source)
            elif isinstance(source, bytes | bytearray | memoryview):
                yield _in_memory(None, bytes(source))
            elif hasattr(source, "read") and not isinstance(source, str | os.PathLike):
                yield _read(source)
            elif isinstance(source, ListedPath):
                yield from self._listed(str(source))
            elif os.path.isdir(path := os.fsdecode(source)):
                yield from self._walk(path)
            else:
                yield Picture(Origin(path), path)

    def _listed(self, path: str) -> Iterator[Picture | Failure]:
        if self._listed_folders and not self._listed_folders.isdisjoint(Path(os.path.abspath(path)).parents):
            return  # `find` lists a folder and then what is in it
        if is_folder := os.path.isdir(path):
            self._listed_folders.add(Path(os.path.abspath(path)))
        if any(map(is_system_name, Path(path).parts)):
            self.skipped += 1
        elif is_folder:
            yield from self._walk(path)
        elif os.path.exists(path) and not self._is_wanted(path):
            self.skipped += 1
        else:
            yield Picture(Origin(path), path)

    def _walk(self, root: str) -> Iterator[Picture | Failure]:
        real_root = Path(root).resolve()
        visited: set[Path] = set()
        pending: list[Iterator[tuple[str, bool]]] = [iter([(root, True)])]
        while pending:
            path, is_folder = next(pending[-1], (None, False))
            if path is None:
                pending.pop()
            elif not is_folder:
                if self._is_wanted(path):
                    yield Picture(Origin(path), path)
                else:
                    self.skipped += 1
            elif path != root and (
                is_clutter(os.path.basename(path)) or _leads_back(Path(path), real_root, visited)
            ):
                self.skipped += 1
            else:
                visited.add(Path(path).resolve())
                try:
                    pending.append(sorted_entries(path))
                except OSError as error:
                    yield Failure(Origin(path), f"cannot read the folder: {cause_of(error)}")

    def _is_wanted(self, path: str) -> bool:
        if is_clutter(os.path.basename(path)):
            return False
        if self._videos:
            return is_image_or_video_file(path) and not is_live_photo_clip(path)
        return is_image_file(path)


def without_swept_up_clutter(paths: Sequence[str]) -> list[str]:
    """A shell's `folder/*` names the recycle bin too. Such paths become listed ones, which are skipped."""
    named: dict[Path, set[Path]] = defaultdict(set)
    for path in map(Path, paths):
        named[path.parent].add(path)

    @cache
    def is_all_named(folder: Path) -> bool:
        names = named[folder]
        is_only_folders = all(path.is_dir() for path in names)  # as `folder/*/` gives them
        others = (path for path in folder.glob("[!.]*") if path not in names)
        return len(names) > 1 and not any(path.is_dir() or not is_only_folders for path in others)

    def is_swept_up(path: str) -> bool:
        return (is_system_name(Path(path).name) or is_live_photo_clip(path)) and is_all_named(
            Path(path).parent
        )

    return [ListedPath(path) if is_swept_up(path) else path for path in paths]


def _leads_back(folder: Path, root: Path, visited: set[Path]) -> bool:
    """Whether entering `folder` would loop, or repeat photos that the walk reaches by their real path."""
    target = folder.resolve()
    if target in visited:
        return True
    if not folder.is_symlink():
        return False
    if target.is_relative_to(root):
        return not any(map(is_clutter, target.relative_to(root).parts))
    return root.is_relative_to(target) or folder.parent.resolve().is_relative_to(target)


def _snapshot(image: Image.Image) -> Picture | Failure:
    """Copy now: the caller may close or reuse the image before a thread gets to it."""
    source = os.fsdecode(getattr(image, "filename", "")) or None
    try:
        copy, taken = upright_copy(image), exif_time(image.getexif)
        return Picture(Origin(source, taken=taken), copy)
    except ImageError as error:
        return Failure(Origin(source), str(error))


def _read(file: IO[bytes]) -> Picture | Failure:
    """Read now, from where it stands: the caller may close the file before a thread gets to it."""
    name = getattr(file, "name", None)  # a number, if it was opened by descriptor
    source = os.fsdecode(name) if isinstance(name, str | bytes | os.PathLike) else None
    if isinstance(file, io.TextIOBase):
        return Failure(Origin(source), 'the file is open as text. Open it with "rb"')
    try:
        if not (content := file.read()) and not (file.seekable() and file.tell() == 0):
            return Failure(Origin(source), "the file is empty, or has already been read to its end")
        return _in_memory(source, content)
    except (OSError, ValueError) as error:  # the second if it is closed
        return Failure(Origin(source), f"cannot read the file: {cause_of(error)}")


def _in_memory(source: str | None, content: bytes) -> Picture | Failure:
    if not content:
        return Failure(Origin(source), "the file is empty")
    if VIDEO_START.match(content):
        return Failure(Origin(source), "this is a video, and only photos are read from bytes or an open file")
    return Picture(Origin(source), content)


def sorted_entries(folder: str) -> Iterator[tuple[str, bool]]:
    """Each entry's path and whether it is a folder, in bounded memory. Any `OSError` is raised at once."""
    prefix = os.path.join(folder, "")
    return ((prefix + name, is_folder) for name, is_folder in _sorted_names(folder))


def _sorted_names(folder: str) -> Iterable[tuple[str, bool]]:
    entries = _names(folder)
    first = list(islice(entries, _MOST_SORTED_IN_MEMORY))
    if len(first) < _MOST_SORTED_IN_MEMORY:
        return sorted(first)
    try:
        return _sorted_on_disk(chain(first, entries))
    except sqlite3.Error:  # no room for temporary files
        return sorted(_names(folder))


def _names(folder: str) -> Iterator[tuple[str, bool]]:
    with os.scandir(folder) as entries:
        for entry in entries:
            is_folder = False
            with suppress(OSError):  # a link that loops
                is_folder = entry.is_dir() and os.path.isdir(entry.path)  # not if it cannot be reached
            yield entry.name, is_folder


def _sorted_on_disk(entries: Iterable[tuple[str, bool]]) -> Iterator[tuple[str, bool]]:
    """Sorts in a temporary database, which not even a kill leaves behind. UTF-8 sorts as strings do."""
    database = sqlite3.connect("", check_same_thread=False)
    database.execute("CREATE TABLE entries (name BLOB, is_folder)")
    encoded = ((name.encode(errors="surrogatepass"), is_folder) for name, is_folder in entries)
    database.executemany("INSERT INTO entries VALUES (?, ?)", encoded)
    rows = database.execute("SELECT * FROM entries ORDER BY name")

    def decoded() -> Iterator[tuple[str, bool]]:
        with closing(database):
            for name, is_folder in rows:
                yield name.decode(errors="surrogatepass"), bool(is_folder)

    return decoded()
