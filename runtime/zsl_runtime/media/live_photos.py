"""An iPhone saves a Live Photo as a still and a clip. A trail camera's photo and video only share a name."""

import io
import os
import re
from collections.abc import Callable
from typing import IO

_Opener = Callable[[str], IO[bytes]]

_CLIP_ENDING = re.compile(r"(_HEVC)?\.(mov|mp4)\Z", re.IGNORECASE)  # exports from the cloud rename it
_STILL_ENDINGS = (".HEIC", ".heic", ".JPG", ".jpg", ".JPEG", ".jpeg", ".HEIF", ".heif")
_IDENTIFIER_TAG, _APPLE_MAKER_NOTE = "com.apple.quicktime.content.identifier", b"Apple iOS\0"
_METADATA_BYTES = 1 << 20  # at the start of a still


def is_live_photo_clip(
    path: str, is_file: Callable[[str], bool] = os.path.isfile, open_file: _Opener = io.FileIO
) -> bool:
    """Whether the clip has a Live Photo's identifier, and its still lies beside it."""
    if not (ending := _CLIP_ENDING.search(path)):
        return False
    stills = list(filter(is_file, (path[: ending.start()] + other for other in _STILL_ENDINGS)))
    if not (stills and is_file(path)):
        return False
    import av

    from zsl_runtime.media.video.ffmpeg import open_input

    try:
        with open_file(path) as file, open_input(file, {}, format="mov") as clip:
            identifier = clip.metadata.get(_IDENTIFIER_TAG, "").encode()
        return bool(identifier) and any(_belongs_to(still, identifier, open_file) for still in stills)
    except (OSError, ValueError, av.FFmpegError):  # reading it will name the cause
        return False


def _belongs_to(still: str, identifier: bytes, open_file: _Opener) -> bool:
    """The still has the identifier in Apple's maker note, unless a conversion has dropped that."""
    with open_file(still) as file:
        content = file.read(_METADATA_BYTES)
    return bool(content) and (identifier in content or _APPLE_MAKER_NOTE not in content)
