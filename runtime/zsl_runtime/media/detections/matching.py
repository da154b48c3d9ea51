"""Finds a photo among the paths in a detector's file, which may have been written on another machine."""

import filecmp
import os
import posixpath
import re
import unicodedata
from bisect import bisect_left
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from zsl_runtime.core.errors import ImageError

_COCO_ID = re.compile(r"(?:coco_[a-z]+\d{4}_)?0*(\d+)")


class PathIndex:
    """The path that ends most like a photo's is the photo's, unless it leads to another file.

    Cameras use the same names in every folder, so a name alone must not be trusted where more is known.
    """

    def __init__(self, paths: Iterable[str], folder: str) -> None:
        """`folder` is where the file that lists them lies."""
        listed = sorted((_key(_parts(path)), path) for path in paths)
        self._keys, self._paths = [key for key, _ in listed], [path for _, path in listed]
        self._folder = folder

    def find(self, photo: str) -> str | None:
        """Raises `ImageError` if several paths fit alike."""
        *folders, name = _parts(photo := os.path.abspath(photo))
        stem = posixpath.splitext(name)[0]
        number = _COCO_ID.fullmatch(stem)
        for spelling in dict.fromkeys([name, stem, number[1] if number else stem]):
            if fitting := self._ending_like([*folders, spelling], photo):
                break
        else:
            return None
        if self._is_another_file(fitting[0], photo):
            return None
        if len(fitting) > 1:
            raise ImageError(f"--boxes lists both {fitting[0]} and {fitting[1]}, and it may be either")
        return fitting[0]

    def _ending_like(self, parts: list[str], photo: str) -> list[str]:
        """The one that fits best, or two of those that tie."""
        for start in range(len(parts)):
            first = bisect_left(self._keys, key := _key(parts[start:]))
            places = [
                at for at in range(first, min(first + 2, len(self._keys))) if self._keys[at].startswith(key)
            ]
            whole = [self._paths[at] for at in places if self._keys[at] == key]
            if places:
                in_same_case = [path for path in whole if photo.endswith(with_slashes(path))]
                return in_same_case or whole or [self._paths[at] for at in places]
        return []

    def _is_another_file(self, listed: str, photo: str) -> bool:
        for folder in (self._folder, *map(str, Path(photo).parents)):
            path = os.path.normpath(os.path.join(folder, with_slashes(listed)))
            if path == photo and folder is self._folder:
                return False
            if path != photo and os.path.isfile(path):
                return os.path.exists(photo) and not is_copy(path, photo)  # or it is in a store
        return False


def is_copy(path: str, other: str) -> bool:
    with suppress(OSError, ValueError):
        return filecmp.cmp(path, other, shallow=False)
    return False


def with_slashes(path: str) -> str:
    return posixpath.normpath(path.replace("\\", "/"))


def _parts(path: str) -> list[str]:
    folded = unicodedata.normalize("NFC", with_slashes(path)).casefold()
    return [part for part in folded.split("/") if part not in ("", "..")] or [""]


def _key(parts: list[str]) -> str:
    """Paths that end alike sort together."""
    return "/".join(reversed(parts)) + "/"
