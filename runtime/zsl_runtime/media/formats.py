"""Tells photos and videos from other files, by their endings and first bytes."""

import os
import re
import stat

_IMAGE_ENDING = re.compile(
    r"\.(jpe?g|jpe|jfif|mpo|a?png|gif|webp|bmp|dib|tiff?|hei[cf]s?|hif|avifs?|jp2|j2k|jxl|p[bgpn]m)\Z",
    re.IGNORECASE,
)
# For files under other names. TIFF is left out because camera RAW files start the same way.
IMAGE_START = re.compile(
    rb"\xff\xd8\xff|\x89PNG\r\n|GIF8[79]a|RIFF....WEBP|....ftyp(hei[cx]|mif1|avi[fs])"
    rb"|\xff\x0a|\0\0\0\x0cJXL \r\n",  # JPEG XL, bare and in its container
    re.DOTALL,
)
_VIDEO_ENDING = re.compile(r"\.(mp4|m4v|mov|qt|3gp|mkv|webm|avi)\Z", re.IGNORECASE)
# By brand, because HEIF, AVIF and Canon's RAW photos share MP4's container.
VIDEO_START = re.compile(
    rb"....ftyp(iso.|mp4.|qt  |M4[AV].|3g..|avc1|dash|XAVC|MSNV)|\x1aE\xdf\xa3|RIFF....AVI ", re.DOTALL
)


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
