"""What the cache keeps of a picture, under which keys, and how that is laid out in bytes."""

import struct

import numpy as np

from zsl_runtime.cache.file_content import FileIndex
from zsl_runtime.cache.vectors import VectorCache
from zsl_runtime.core.origin import Origin
from zsl_runtime.encoders.part import Banners, Part
from zsl_runtime.encoders.windows import Windows
from zsl_runtime.media.decode import PictureInfo
from zsl_runtime.media.detections.detection import Detection
from zsl_runtime.media.moved import Moved
from zsl_runtime.media.orientation import TURNS
from zsl_runtime.media.readers.raster import Size
from zsl_runtime.media.region import Region

# Before the vector: the banners, whether it is blank, and the whole picture's turn, size and capture time.
_HEADER = struct.Struct("<B?BxII32s")
_SIZE = struct.Struct("<II")
_TURNS = [None, *TURNS.values()]
FRAME_PREFIX = "frame "


class ImageCache(VectorCache):
    """A picture without banners has one entry, which serves runs that hide them and runs that do not.

    Windows are twelve times as large as the rest, so they lie apart, and only runs that need them read them.
    """

    @property
    def photos(self) -> FileIndex:
        """The index of the files that have been decoded as photos."""
        return FileIndex(self.store, "photo")

    @property
    def videos(self) -> FileIndex:
        return FileIndex(self.store, "video")

    def save_frame_key(self, place: str, key: str, size: Size) -> None:
        """`place` says where in which file the frame is, and `size` is the whole frame's."""
        self.put_bytes(place, _SIZE.pack(*size) + key.encode())

    def find_frame_key(self, place: str) -> tuple[str, PictureInfo] | None:
        content = self.get_bytes(place)
        return (content[_SIZE.size :].decode(), PictureInfo(_SIZE.unpack_from(content))) if content else None

    def save(self, key: str, part: Part) -> None:
        assert part.info
        key, (size, turn, taken) = entry_key(key, part.banners is Banners.HIDDEN), part.info
        header = _HEADER.pack(part.banners, part.is_blank, _TURNS.index(turn), *size, (taken or "").encode())
        self.put_bytes(key, header + part.vector.astype(np.float32, copy=False).tobytes())
        if part.windows:
            self.put_bytes(windows_key(key), part.windows.to_bytes())

    def find(self, key: str, hide_banners: bool, with_windows: bool) -> tuple[bytes, bytes | None] | None:
        """The entry and its windows, for `part_of`."""
        content = self.get_bytes(found_at := entry_key(key, False))
        if hide_banners and not (content and content[0] == Banners.NONE):
            content = self.get_bytes(found_at := entry_key(key, True))
        windows = self.get_bytes(windows_key(found_at)) if content and with_windows else None
        return (content, windows) if content and (windows or not with_windows) else None


def part_of(
    content: bytes, windows: bytes | None, origin: Origin, region: Region | None, info: PictureInfo | None
) -> Part:
    """A frame's entry serves any video that has those pixels, so its `info` must be given."""
    _, is_blank, turn, width, height, taken = _HEADER.unpack_from(content)
    stored = PictureInfo((width, height), _TURNS[turn], taken.rstrip(b"\0").decode() or None)
    part = Part.of(origin, region, info or stored)
    part.vector, part.is_blank = np.frombuffer(content, np.float32, -1, _HEADER.size), is_blank
    part.windows = Windows.from_bytes(windows) if windows else None
    return part


def photo_key(digest: str, region: Region | None) -> str:
    return f"{digest} {_region(region)}" if region else digest


def video_key(digest: str, fps: float, region: Region | None, reuse: bool, motion: bool) -> str:
    """The key of a video's list of frames. Raise its number when their pixels, reuse or crops change."""
    return f"video 3 {digest} {float(fps)} {region and _region(region)} {reuse} {motion}"


def frame_key(digest: str) -> str:
    return f"{FRAME_PREFIX}{digest[:32]}"


def entry_key(key: str, without_banners: bool) -> str:
    """The key of a photo's or a frame's entry. Raise its number when the entry's layout changes."""
    return f"{key} entry 2{' without banners' if without_banners else ''}"


def draft_key(key: str, encoder_digest: str) -> str:
    return f"{key} draft {encoder_digest}"


def windows_key(key: str) -> str:
    """Raise its number when export changes how windows are pooled."""
    return f"{key} windows 1"


def _region(region: Region) -> str:
    if isinstance(region, Moved):
        moved = region.x, region.y, region.width, region.height, region.least_share
        return f"Moved{moved} {region.within and _region(region.within)}"
    if isinstance(region, Detection):
        place = region.x, region.y, region.width, region.height, region.in_pixels, region.drawn_on
        return f"Detection{place} {region.CROP}{' upright' * region.is_upright}"
    return f"Region(x={region.x}, y={region.y}, width={region.width}, height={region.height})"
