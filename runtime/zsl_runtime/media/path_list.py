"""Reads a list of paths from a pipe or file."""

import codecs
import os
import re
from collections.abc import Iterator

from zsl_runtime.core.errors import ZslError
from zsl_runtime.media.formats import IMAGE_START, VIDEO_START
from zsl_runtime.media.sources import ListedPath

_READ_BYTES = 1 << 20
_LONGEST_PATH_BYTES = 32_768


def read_path_list(descriptor: int) -> Iterator[list[ListedPath]]:
    """Yield whatever paths have arrived, so that their rows need not wait for a slow producer.

    Paths end in a line break, or in NUL as `find -print0` writes them.
    """
    unfinished = b""
    separator = None
    while arrived := os.read(descriptor, _READ_BYTES):
        unfinished += arrived
        if separator is None:
            if unfinished.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
                raise ZslError("The list of paths on stdin is UTF-16. Save it as UTF-8.")
            if IMAGE_START.match(unfinished):
                raise ZslError("Stdin takes a list of paths, not an image. Name the image's file instead.")
            if VIDEO_START.match(unfinished):
                raise ZslError("Stdin takes a list of paths, not a video. Name the video's file instead.")
            if re.search(rb"[\0\r\n]", unfinished):
                separator = rb"\0" if b"\0" in unfinished else rb"[\r\n]"
        *lines, unfinished = re.split(separator, unfinished) if separator else [unfinished]
        if len(unfinished) > _LONGEST_PATH_BYTES:
            raise ZslError("Stdin does not hold a list of paths, one a line.")
        yield _paths(lines)
    yield _paths([unfinished])


def _paths(lines: list[bytes]) -> list[ListedPath]:
    paths = (os.fsdecode(line.removeprefix(codecs.BOM_UTF8)) for line in lines)
    # Spaces around a path are stray, unless a file really has that name.
    return [ListedPath(path if os.path.lexists(path) else path.strip()) for path in paths if path.strip()]
