"""A picture once it has its vector, and the counts of how it got it."""

import struct
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import Enum, auto
from typing import TypeVar

import numpy as np

from zsl_runtime.cache.vectors import VectorCache
from zsl_runtime.core.arrays import Floats
from zsl_runtime.core.origin import Origin, UnitBox
from zsl_runtime.encoders.keys import FRAME_PREFIX, hidden_stamps_key, windows_key, with_info_key
from zsl_runtime.encoders.windows import Windows
from zsl_runtime.media.decode import PictureInfo
from zsl_runtime.media.orientation import TURNS

Item = TypeVar("Item")

# A cached value is the vector, for a photo this, and two flags. Its length modulo 4 tells its form.
_INFO = struct.Struct("<IIB32s")
_TURNS = [None, *TURNS.values()]


class Stamps(Enum):
    """What the encoder saw of the text that is stamped on a picture."""

    NONE = auto()
    SHOWN = auto()
    HIDDEN = auto()


@dataclass(frozen=True)
class Embedded:
    origin: Origin
    vector: Floats  # finite, and of unit length
    key: str | None = None  # in the cache
    is_blank: bool = False  # whether its pixels have no content
    windows: Windows | None = None  # if the run asked for them, and the bundle has them
    info: PictureInfo | None = None  # of the whole picture. Older entries of the cache lack it
    crop: UnitBox | None = None  # what the encoder saw, where that is more than its origin's box

    def save(self, cache: VectorCache, stamps: Stamps) -> None:
        """A picture without stamps has one entry, which serves runs that hide them and runs that do not."""
        assert self.key and self.info
        key, info = self.key, b""
        if not key.startswith(FRAME_PREFIX):
            size, turn, taken = self.info
            key, info = with_info_key(key), _INFO.pack(*size, _TURNS.index(turn), (taken or "").encode())
        flags = bytes([stamps is not Stamps.SHOWN, self.is_blank])
        key = hidden_stamps_key(key) if stamps is Stamps.HIDDEN else key
        cache.put_bytes(key, self.vector.astype(np.float32, copy=False).tobytes() + info + flags)
        if self.windows:
            cache.put_bytes(windows_key(key), self.windows.to_bytes())

    @classmethod
    def from_cache(
        cls, cache: VectorCache, key: str, origin: Origin, hide_stamps: bool, with_windows: bool
    ) -> "Embedded | None":
        content = cache.get_bytes(stored_key := key)
        if hide_stamps and not (content and len(content) % 4 >= 2 and content[-2]):
            content = cache.get_bytes(stored_key := hidden_stamps_key(key))
        windows = cache.get_bytes(windows_key(stored_key)) if content and with_windows else None
        if not content or (with_windows and not windows):
            return None
        end, info = len(content), None
        if end % 4 == 3:
            end -= _INFO.size + 2
            width, height, turn, taken = _INFO.unpack_from(content, end)
            info = PictureInfo((width, height), _TURNS[turn], taken.rstrip(b"\0").decode() or None)
        vector = np.frombuffer(content, np.float32, end // 4)
        is_blank = bool(content[-1] & 1)
        return cls(origin, vector, key, is_blank, Windows.from_bytes(windows) if windows else None, info)


@dataclass
class EmbeddingStats:
    cached: int = 0
    encoded: int = 0
    loading_seconds: float = 0.0
    # How long the caller's thread has waited for each stage. It waits for the slower one.
    decoding_seconds: float = 0.0
    model_seconds: float = 0.0

    def timing_decoding(self, items: Iterable[Item]) -> Iterator[Item]:
        asked = time.perf_counter()
        for item in items:
            self.decoding_seconds += time.perf_counter() - asked
            yield item
            asked = time.perf_counter()

    @property
    def bottleneck(self) -> str | None:
        if not self.model_seconds:
            return None
        return "decoding" if self.decoding_seconds > self.model_seconds else "model"
