"""Expands what the user points at into single images and files, in a stable order."""

import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from zsl_runtime.core.errors import ImageError, cause_of
from zsl_runtime.core.origin import Origin
from zsl_runtime.media.decode import upright_copy
from zsl_runtime.media.formats import is_image_file, is_image_or_video_file
from zsl_runtime.media.items import Failure, Picture
from zsl_runtime.media.listing import sorted_entries

Source = str | os.PathLike[str] | Image.Image | NDArray[Any]


class ListedPath(str):
    """A path from a generated list. Like a file in a folder, it is skipped if it is hidden or no image."""


class Finder:
    """Yields photos, and a failure for each folder that cannot be listed. Counts what it skips."""

    def __init__(self, videos: bool = False) -> None:
        self._accepts: Callable[[str], bool] = is_image_or_video_file if videos else is_image_file
        self.skipped = 0
        self._listed_folders: set[Path] = set()

    def find(self, sources: Iterable[Source]) -> Iterator[Picture | Failure]:
        for source in sources:
            if isinstance(source, np.ndarray):
                yield Picture(Origin(None), source.copy())  # the caller may refill its buffer while we work
            elif isinstance(source, Image.Image):
                yield _snapshot(source)
            elif isinstance(source, ListedPath):
                yield from self._listed(str(source))
            elif os.path.isdir(path := os.fsdecode(source)):
                yield from self._walk(path)
            else:
                yield Picture(Origin(path), path)

    def _listed(self, path: str) -> Iterator[Picture | Failure]:
        if self._listed_folders and not self._listed_folders.isdisjoint(Path(os.path.abspath(path)).parents):
            return  # `find` lists a folder and then what is in it
        if os.path.isdir(path):
            self._listed_folders.add(Path(os.path.abspath(path)))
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
            elif path != root and (_is_hidden(path) or _leads_back(Path(path), real_root, visited)):
                self.skipped += 1
            else:
                visited.add(Path(path).resolve())
                try:
                    pending.append(sorted_entries(path))
                except OSError as error:
                    yield Failure(Origin(path), f"cannot read the folder: {cause_of(error)}")

    def _is_wanted(self, path: str) -> bool:
        return not _is_hidden(path) and self._accepts(path)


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


def _snapshot(image: Image.Image) -> Picture | Failure:
    """Copy now: the caller may close or reuse the image before a thread gets to it."""
    source = os.fsdecode(getattr(image, "filename", "")) or None
    try:
        return Picture(Origin(source), upright_copy(image))
    except ImageError as error:
        return Failure(Origin(source), str(error))
