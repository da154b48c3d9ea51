"""An iPhone saves a Live Photo as a still and a clip. A trail camera's photo and video only share a name."""

import os
import re

from zsl_runtime.core.errors import ZslError

_CLIP_ENDING = re.compile(r"(_HEVC)?\.(mov|mp4)\Z", re.IGNORECASE)  # exports from the cloud rename it
_STILL_ENDINGS = (".HEIC", ".heic", ".JPG", ".jpg", ".JPEG", ".jpeg", ".HEIF", ".heif")
_IDENTIFIER_TAG, _APPLE_MAKER_NOTE = "com.apple.quicktime.content.identifier", b"Apple iOS\0"
_LARGEST_STILL_BYTES = 32 << 20


def is_live_photo_clip(path: str) -> bool:
    """Whether the clip has a Live Photo's identifier, and its still lies beside it."""
    if not (ending := _CLIP_ENDING.search(path)):
        return False
    stills = list(filter(os.path.isfile, (path[: ending.start()] + other for other in _STILL_ENDINGS)))
    if not stills:
        return False
    import av

    from zsl_runtime.media.video.files import open_video

    try:
        with open_video(path) as clip:
            identifier = clip.metadata.get(_IDENTIFIER_TAG, "").encode()
        return bool(identifier) and any(_belongs_to(still, identifier) for still in stills)
    except (OSError, ValueError, ZslError, av.FFmpegError):  # reading it will name the cause
        return False


def _belongs_to(still: str, identifier: bytes) -> bool:
    """The still has the identifier in Apple's maker note, unless a conversion has dropped that."""
    with open(still, "rb") as file:
        content = file.read(_LARGEST_STILL_BYTES)
    return bool(content) and (identifier in content or _APPLE_MAKER_NOTE not in content)
