"""Tells photos and videos from other files, and from the thumbnails and bins that systems keep among them."""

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
_VIDEO_ENDING = re.compile(
    r"\.(mp4|m4v|mov|qt|3g[p2]|mkv|webm|avi|m?ts|m2ts?|mpe?g|vob|m[12]v|h?26[45]|hevc|dav|asf|wmv|flv)\Z",
    re.IGNORECASE,
)
_SHARED_ENDING = re.compile(r"\.(m?ts|26[45])\Z", re.IGNORECASE)  # with TypeScript, and with rotated logs
VIDEO_START = re.compile(
    # By brand, because HEIF, AVIF and Canon's RAW photos share MP4's container.
    rb"....ftyp(iso.|mp4.|qt  |M4[AV].|3g..|avc1|dash|XAVC|MSNV)|\x1aE\xdf\xa3|RIFF....AVI "
    rb"|(....)?G\x40[\0\x11][\x10-\x1f]\0"  # a transport stream's first table, after any camcorder's stamp
    rb"|\0\0\x01[\xba\xb3]|\0\0\0\x01[\x09\x27\x67\x40\x46]"  # MPEG, and bare H.264 and H.265
    rb"|\x30\x26\xb2\x75|FLV\x01|DHAV[\xf0-\xfd]|IMKH\x01"  # ASF, Flash, Dahua and Hikvision
    rb"|HXV[ST]..\0\0",  # network cameras' HXVS and HXVT
    re.DOTALL,
)
_TEXT = re.compile(rb"\xff\xfe|\xfe\xff|[^\0-\x08]*\Z")
START_BYTES = 512  # enough to tell text from a stream that starts in the middle of a packet
_SYSTEM_NAME = re.compile(
    r"""
      @eaDir | \#recycle | \#snapshot | @sharebin                         # Synology, Asustor
    | \.?@__thumb | @Recycle | @Recently-Snapshot | @Transcode            # QNAP
    | \.recycle | \.snapshots? | ~snapshot | \.zfs | \.wdmc | \.stversions  # other servers, Syncthing
    | \$RECYCLE\.BIN | (?-i:RECYCLER) | System\ Volume\ Information       # Windows
    | __MACOSX | \.AppleDouble | Network\ Trash\ Folder | \.Trashes       # macOS
    | \.Trash(-\d+)? | \.thumbnails | lost\+found                         # Linux, Android
    | THMBNL | .+\.THM | .+\.lrdata                                       # camcorders, Lightroom
    """,
    re.IGNORECASE | re.VERBOSE,
)


def is_image_file(path: str) -> bool:
    """Goes by its ending, so that a broken photo is reported and not skipped, and else by its first bytes."""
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
    if has_shared_ending(path):
        return holds_video(path) or not os.access(path, os.R_OK)
    if has_video_ending(path) or is_image_file(path):
        return True
    return not os.path.splitext(path)[1] and holds_video(path)


def has_image_ending(name: str) -> bool:
    return bool(_IMAGE_ENDING.search(name))


def has_video_ending(name: str) -> bool:
    return bool(_VIDEO_ENDING.search(name))


def has_shared_ending(name: str) -> bool:
    """Whether it has an ending that both videos and text files use, such as .ts."""
    return bool(_SHARED_ENDING.search(name))


def holds_video(path: str) -> bool:
    try:
        return is_video(path, _start_of(path))
    except (OSError, ValueError):  # decoding will name the cause
        return False


def is_video(name: str, start: bytes) -> bool:
    """By its first bytes; else by its ending, so that a broken video is reported as one."""
    if VIDEO_START.match(start):
        return True
    is_other = IMAGE_START.match(start) or (has_shared_ending(name) and _TEXT.match(start))
    return has_video_ending(name) and not is_other


def _start_of(path: str) -> bytes:
    if not stat.S_ISREG(os.stat(path).st_mode):  # opening a pipe would wait for ever
        return b""
    with open(path, "rb", buffering=0) as file:
        return file.read(START_BYTES)


def is_clutter(name: str) -> bool:
    """Whether a search for photos passes over the file or folder of this name."""
    return name.startswith(".") or is_system_name(name)


def is_system_name(name: str) -> bool:
    """Whether a system made it. Unlike a hidden folder such as ~/.local, it never holds the user's photos."""
    return bool(_SYSTEM_NAME.fullmatch(name))
