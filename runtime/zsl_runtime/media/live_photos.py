"""An iPhone saves a Live Photo as a still and a clip. A trail camera's photo and video only share a name."""

import io
import os
import re
import struct
from collections.abc import Callable
from typing import IO

from zsl_runtime.media.readers.boxes import boxes

_Opener = Callable[[str], IO[bytes]]

_CLIP_ENDING = re.compile(r"(_HEVC)?\.(mov|mp4)\Z", re.IGNORECASE)  # exports from the cloud rename it
_STILL_ENDINGS = (".HEIC", ".heic", ".JPG", ".jpg", ".JPEG", ".jpeg", ".HEIF", ".heif")
_IDENTIFIER_TAG, _APPLE_MAKER_NOTE = b"com.apple.quicktime.content.identifier", b"Apple iOS\0"
_FIRST_BYTES, _METADATA_BYTES = 1 << 12, 1 << 20
_MOST_BOXES = 16  # a clip has about four


def is_live_photo_clip(
    path: str, is_file: Callable[[str], bool] = os.path.isfile, open_file: _Opener = io.FileIO
) -> bool:
    """Whether the clip has a Live Photo's identifier, and its still lies beside it."""
    if not (ending := _CLIP_ENDING.search(path)):
        return False
    stills = list(filter(is_file, (path[: ending.start()] + other for other in _STILL_ENDINGS)))
    if not (stills and is_file(path)):
        return False
    try:
        with open_file(path) as file:
            identifier = _identifier_of(file)
        return bool(identifier) and any(_belongs_to(still, identifier, open_file) for still in stills)
    except (OSError, ValueError, KeyError, OverflowError, struct.error):  # reading it will name the cause
        return False


def _identifier_of(clip: IO[bytes]) -> bytes:
    """Reads a Live Photo's identifier from the clip's metadata. FFmpeg would read its frames too."""
    movie = _children(_movie_box(clip))
    # Where Apple puts it, or else FFmpeg, whose box begins with a version.
    tags = _children(movie[b"meta"] if b"meta" in movie else _children(movie[b"udta"])[b"meta"][4:])
    names = [name for _, name in boxes(tags[b"keys"][8:])]
    value = _children(tags[b"ilst"])[(names.index(memoryview(_IDENTIFIER_TAG)) + 1).to_bytes(4, "big")]
    return bytes(_children(value)[b"data"][8:])


def _movie_box(clip: IO[bytes]) -> memoryview:
    """The body of the `moov` box, which may come after the frames."""
    start = 0
    for _ in range(_MOST_BOXES):
        clip.seek(start)
        length, kind, long_length = struct.unpack(">I4sQ", clip.read(16))
        if kind == b"moov":
            clip.seek(start + 8)
            return memoryview(clip.read(min(max(length - 8, 0), _METADATA_BYTES)))
        start += long_length if length == 1 else length
    raise ValueError("no movie box")


def _children(body: memoryview) -> dict[bytes, memoryview]:
    return dict(boxes(body))


def _belongs_to(still: str, identifier: bytes, open_file: _Opener) -> bool:
    """The still has the identifier in Apple's maker note, unless a conversion has dropped that."""
    with open_file(still) as file:
        content = file.read(_FIRST_BYTES)
        while identifier not in content and len(content) < _METADATA_BYTES:
            if not (more := file.read(len(content))):
                break
            content += more
    return bool(content) and (identifier in content or _APPLE_MAKER_NOTE not in content)
