"""Finds a photo among the paths in a detector's file, which may have been written on another machine."""

import filecmp
import os
import posixpath
import re
import unicodedata
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import takewhile
from pathlib import Path

from zsl_runtime.core.errors import ImageError
from zsl_runtime.media.formats import has_video_ending

_COCO_PREFIX = re.compile(r"^coco_[a-z]+\d{4}_(?=\d{12}$)")
_DRIVE = re.compile(r"^[a-z]:/")
_ON_EVERY_CARD = re.compile(r"dcim|[1-9]\d\d\w{5}")  # the folders of the cameras' standard, DCF
_OF_USERS_OR_DISKS = ("home", "users", "media", "mnt", "volumes")


class PathIndex:
    """Cameras use the same names in every folder, so a photo must agree with a path's folders too."""

    def __init__(self, paths: Iterable[str], folder: str) -> None:
        """`folder` is where the file that lists them lies."""
        listed = sorted((_key(_parts(path)), path) for path in paths)
        self._keys, self._paths = [key for key, _ in listed], [path for _, path in listed]
        self._folder_keys = sorted({key.partition("/")[2] for key in self._keys})
        self._common_depth = _shared_start(*(key.split("/")[-2::-1] for key in self._folder_keys))
        self._folder = folder

    def find(self, photo: str) -> str | None:
        """Raises `ImageError` if several paths fit alike."""
        *folders, name = _parts(photo := os.path.abspath(photo))
        stem = name if has_video_ending(name) else posixpath.splitext(name)[0]
        for spelling in dict.fromkeys([name, stem, _COCO_PREFIX.sub("", stem)]):
            if fitting := self._ending_like([*folders, spelling], photo):
                break
        fitting = [path for path in fitting if self._stands_for(path, photo)]
        if len(fitting) > 1:
            raise ImageError(
                f"the detector's file lists both {fitting[0]} and {fitting[1]}, and it may be either"
            )
        return fitting[0] if fitting else None

    def _ending_like(self, parts: list[str], photo: str) -> list[str]:
        """The listed path whose ending fits best, or two of those that tie."""
        for start in range(len(parts)):
            places = _first_two(self._keys, key := _key(parts[start:]))
            whole = [self._paths[at] for at in places if self._keys[at] == key]
            if places:
                in_same_case = [path for path in whole if photo.endswith(path)]
                return in_same_case or whole or [self._paths[at] for at in places]
        return []

    def _stands_for(self, listed: str, photo: str) -> bool:
        """Whether a listed path means this photo: by the file that it leads to, else by its folders."""
        if os.path.normpath(os.path.join(self._folder, listed)) == photo:
            return True
        theirs, ours = _parts(listed)[-2::-1], _parts(photo)[-2::-1]  # the folders, from the innermost
        shared = _shared_start(theirs, ours)
        from_first_difference = "/".join(listed.split("/")[-shared - 2 :])
        for ending in dict.fromkeys([listed, from_first_difference]):
            for folder in (self._folder, *map(str, Path(photo).parents)):
                path = os.path.normpath(os.path.join(folder, ending))
                if path != photo and os.path.isfile(path) and os.path.exists(photo):  # or it is in a store
                    return is_copy(path, photo)
        beside = _parts(self._folder)[::-1]
        went_with_its_photos = any(
            ours == [*theirs[:depth], *beside]
            for depth in range(len(theirs) - self._common_depth, shared + 1)
        )
        return shared == len(theirs) or went_with_its_photos or self._has_moved(theirs, ours, shared)

    def _has_moved(self, theirs: Sequence[str], ours: Sequence[str], shared: int) -> bool:
        """Whether the shared folders name one place, and the folders around them are not two neighbours."""
        parent = theirs[shared + 1 : shared + 2]
        is_on_a_disk = theirs[shared + 2 :] in (["media"], ["media", "run"])  # Linux has them in /media/USER
        return (
            not all(map(_ON_EVERY_CARD.fullmatch, theirs[:shared]))
            and len(_first_two(self._folder_keys, _key(theirs[:shared][::-1]))) == 1
            and not (
                parent
                and parent == ours[shared + 1 : shared + 2]
                and not (parent[0] in _OF_USERS_OR_DISKS or is_on_a_disk)
            )
        )


def is_copy(path: str, other: str) -> bool:
    with suppress(OSError, ValueError):
        return filecmp.cmp(path, other, shallow=False)
    return False


def with_slashes(path: str) -> str:
    return posixpath.normpath(path.replace("\\", "/"))


def _parts(path: str) -> list[str]:
    folded = _DRIVE.sub("", unicodedata.normalize("NFC", with_slashes(path)).casefold())
    return [part for part in folded.split("/") if part not in ("", "..")] or [""]


def _key(parts: Sequence[str]) -> str:
    """Paths that end alike sort together."""
    return "/".join(reversed(parts)) + "/"


def _shared_start(*lists: Sequence[str]) -> int:
    """How many of their first names are the same."""
    return len(list(takewhile(lambda names: len(set(names)) == 1, zip(*lists, strict=False))))


def _first_two(keys: Sequence[str], start: str) -> list[int]:
    """The places of the sorted keys that start so."""
    first = bisect_left(keys, start)
    return [at for at in range(first, min(first + 2, len(keys))) if keys[at].startswith(start)]
