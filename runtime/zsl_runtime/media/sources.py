"""Expands what the user points at into single images and files, in a stable order."""

import os
import re
import stat
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from zsl_runtime.core.errors import ImageError, cause_of
from zsl_runtime.media.decode import upright_copy
from zsl_runtime.media.listing import sorted_entries
from zsl_runtime.pipeline.rows import Row, error_row

Source = str | os.PathLike[str] | Image.Image | NDArray[Any]

_IMAGE_ENDING = re.compile(
    r"\.(jpe?g|jpe|jfif|mpo|a?png|gif|webp|bmp|dib|tiff?|hei[cf]s?|hif|avifs?|jp2|j2k|p[bgpn]m)\Z",
    re.IGNORECASE,
)
# For files under other names. TIFF is left out because camera RAW files start the same way.
IMAGE_START = re.compile(
    rb"\xff\xd8\xff|\x89PNG\r\n|GIF8[79]a|RIFF....WEBP|....ftyp(hei[cx]|mif1|avi[fs])", re.DOTALL
)
_VIDEO_ENDING = re.compile(r"\.(mp4|m4v|mov|qt|3gp|mkv|webm|avi)\Z", re.IGNORECASE)
# By brand, because HEIF, AVIF and Canon's RAW photos share MP4's container.
VIDEO_START = re.compile(
    rb"....ftyp(iso.|mp4.|qt  |M4[AV].|3g..|avc1|dash|XAVC|MSNV)|\x1aE\xdf\xa3|RIFF....AVI ", re.DOTALL
)


@dataclass(frozen=True)
class Photo:
    """An image, or the path of a file. Whether that holds a video is settled when it is read."""

    source: str | None
    content: str | Image.Image | NDArray[Any]


class ListedPath(str):
    """A path from a generated list. Like a file in a folder, it is skipped if it is hidden or no image."""


class Finder:
    """Yields photos, and an error row for each folder that cannot be listed. Counts what it skips."""

    def __init__(self, videos: bool = False) -> None:
        self._accepts: Callable[[str], bool] = is_image_or_video_file if videos else is_image_file
        self.skipped = 0
        self._listed_folders: set[Path] = set()

    def find(self, sources: Iterable[Source]) -> Iterator[Photo | Row]:
        for source in sources:
            if isinstance(source, np.ndarray):
                yield Photo(None, source.copy())  # the caller may refill its buffer while we work
            elif isinstance(source, Image.Image):
                yield _snapshot(source)
            elif isinstance(source, ListedPath):
                yield from self._listed(str(source))
            elif os.path.isdir(path := os.fsdecode(source)):
                yield from self._walk(path)
            else:
                yield Photo(path, path)

    def _listed(self, path: str) -> Iterator[Photo | Row]:
        if self._listed_folders and not self._listed_folders.isdisjoint(Path(os.path.abspath(path)).parents):
            return  # `find` lists a folder and then what is in it
        if os.path.isdir(path):
            self._listed_folders.add(Path(os.path.abspath(path)))
            yield from self._walk(path)
        elif os.path.exists(path) and not self._is_wanted(path):
            self.skipped += 1
        else:
            yield Photo(path, path)

    def _walk(self, root: str) -> Iterator[Photo | Row]:
        real_root = Path(root).resolve()
        visited: set[Path] = set()
        pending: list[Iterator[tuple[str, bool]]] = [iter([(root, True)])]
        while pending:
            path, is_folder = next(pending[-1], (None, False))
            if path is None:
                pending.pop()
            elif not is_folder:
                if self._is_wanted(path):
                    yield Photo(path, path)
                else:
                    self.skipped += 1
            elif path != root and (_is_hidden(path) or _leads_back(Path(path), real_root, visited)):
                self.skipped += 1
            else:
                visited.add(Path(path).resolve())
                try:
                    pending.append(sorted_entries(path))
                except OSError as error:
                    yield error_row(path, f"cannot read the folder: {cause_of(error)}")

    def _is_wanted(self, path: str) -> bool:
        return not _is_hidden(path) and self._accepts(path)


def is_image_file(path: str) -> bool:
    """By its ending, so that a broken photo is reported and not skipped; else by its first bytes."""
    if has_image_ending(path):
        return True
    try:
        return bool(IMAGE_START.match(_start_of(path)))
    except PermissionError:
        return not os.path.splitext(path)[1]  # it may be a folder of photos, so let decoding report it
    except (OSError, ValueError):
        return False


def is_image_or_video_file(path: str) -> bool:
    """Sound files start as videos do, so a video's first bytes count only if it has no ending."""
    if has_video_ending(path) or is_image_file(path):
        return True
    return not os.path.splitext(path)[1] and holds_video(path)


def has_image_ending(name: str) -> bool:
    return bool(_IMAGE_ENDING.search(name))


def has_video_ending(name: str) -> bool:
    return bool(_VIDEO_ENDING.search(name))


def holds_video(path: str) -> bool:
    """By its first bytes; else by its ending, so that a broken video is reported as one."""
    try:
        start = _start_of(path)
    except (OSError, ValueError):  # decoding will name the cause
        return False
    return bool(VIDEO_START.match(start) or (has_video_ending(path) and not IMAGE_START.match(start)))


def _start_of(path: str) -> bytes:
    if not stat.S_ISREG(os.stat(path).st_mode):  # opening a pipe would wait for ever
        return b""
    with open(path, "rb", buffering=0) as file:
        return file.read(16)


def _is_hidden(path: str) -> bool:
    return os.path.basename(path).startswith(".")


def _leads_back(folder: Path, root: Path, visited: set[Path]) -> bool:
    """Whether entering `folder` would loop, or repeat photos that the walk reaches by their real path."""
    target = folder.resolve()
    if target in visited:
        return True
    if not folder.is_symlink():
        return False
    if target.is_relative_to(root):
        return not any(map(_is_hidden, target.relative_to(root).parts))
    return root.is_relative_to(target) or folder.parent.resolve().is_relative_to(target)


def _snapshot(image: Image.Image) -> Photo | Row:
    """Copy now: the caller may close or reuse the image before a thread gets to it."""
    source = os.fsdecode(getattr(image, "filename", "")) or None
    try:
        return Photo(source, upright_copy(image))
    except ImageError as error:
        return error_row(source, str(error))
