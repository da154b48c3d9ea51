"""What the cache keeps of a picture, and how that is laid out in bytes."""

import struct
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from zsl_runtime.cache.file_content import FileIndex
from zsl_runtime.cache.vectors import VectorCache
from zsl_runtime.core.arrays import Floats
from zsl_runtime.encoders.keys import entry_key, windows_key
from zsl_runtime.encoders.windows import Windows
from zsl_runtime.media.decode import PictureInfo
from zsl_runtime.media.orientation import TURNS
from zsl_runtime.media.readers.raster import Size

# Before the vector: the stamps, whether it is blank, and the whole picture's turn, size and capture time.
_HEADER = struct.Struct("<B?BxII32s")
_SIZE = struct.Struct("<II")
_TURNS = [None, *TURNS.values()]


class Stamps(IntEnum):
    """What the encoder saw of the text that is stamped on a picture."""

    NONE = 0
    SHOWN = 1
    HIDDEN = 2


class Entry(NamedTuple):
    vector: Floats
    windows: Windows | None
    is_blank: bool
    info: PictureInfo


class ImageCache(VectorCache):
    """A picture without stamps has one entry, which serves runs that hide them and runs that do not.

    Windows are twelve times as large as the rest, so they lie apart, and only runs that need them read them.
    """

    @property
    def photos(self) -> FileIndex:
        """Only of files that have been decoded as photos."""
        return FileIndex(self._store, "photo")

    @property
    def videos(self) -> FileIndex:
        return FileIndex(self._store, "video")

    def save_frame_key(self, place: str, key: str, size: Size) -> None:
        """`place` says where in which file the frame is, and `size` is the whole frame's."""
        self.put_bytes(place, _SIZE.pack(*size) + key.encode())

    def find_frame_key(self, place: str) -> tuple[str, PictureInfo] | None:
        content = self.get_bytes(place)
        return (content[_SIZE.size :].decode(), PictureInfo(_SIZE.unpack_from(content))) if content else None

    def save(self, key: str, entry: Entry, stamps: Stamps) -> None:
        key, (size, turn, taken) = entry_key(key, stamps is Stamps.HIDDEN), entry.info
        header = _HEADER.pack(stamps, entry.is_blank, _TURNS.index(turn), *size, (taken or "").encode())
        self.put_bytes(key, header + entry.vector.astype(np.float32, copy=False).tobytes())
        if entry.windows:
            self.put_bytes(windows_key(key), entry.windows.to_bytes())

    def find(self, key: str, hide_stamps: bool, with_windows: bool) -> Entry | None:
        content = self.get_bytes(found_at := entry_key(key, False))
        if hide_stamps and not (content and content[0] == Stamps.NONE):
            content = self.get_bytes(found_at := entry_key(key, True))
        windows = self.get_bytes(windows_key(found_at)) if content and with_windows else None
        if not content or (with_windows and not windows):
            return None
        _, is_blank, turn, width, height, taken = _HEADER.unpack_from(content)
        info = PictureInfo((width, height), _TURNS[turn], taken.rstrip(b"\0").decode() or None)
        vector = np.frombuffer(content, np.float32, -1, _HEADER.size)
        return Entry(vector, Windows.from_bytes(windows) if windows else None, is_blank, info)
