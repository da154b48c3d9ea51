"""One encoder's vectors in the user's cache, and how large that may grow."""

import hashlib
import os
import weakref
from pathlib import Path

import numpy as np

from zsl_runtime.cache.folder import cache_folder
from zsl_runtime.cache.store import Store
from zsl_runtime.core.arrays import Floats
from zsl_runtime.core.progress import log
from zsl_runtime.core.sizes import parse_size

IMAGES, TEXT = "images", "text"
SIZE_VARIABLE = "ZSL_EDGE_CACHE_SIZE"

_IMAGE_SIZE, _TEXT_BYTES = "5GB", 2_000_000_000


def store_path(kind: str) -> Path:
    return cache_folder() / kind / "vectors.sqlite"


def most_bytes(kind: str) -> int:
    if kind == TEXT:
        return _TEXT_BYTES
    return parse_size(os.environ.get(SIZE_VARIABLE) or _IMAGE_SIZE, SIZE_VARIABLE)


class VectorCache:
    def __init__(self, kind: str, encoder: str, earlier_encoder: str = "") -> None:
        """`encoder` spells out everything besides an entry's key that its vector depends on.

        `earlier_encoder` is how an earlier release spelt it.
        """
        self._encoder, self._earlier = (
            hashlib.sha256(text.encode()).digest() for text in (encoder, earlier_encoder)
        )
        self._store = Store(store_path(kind), most_bytes(kind), log.warning)
        weakref.finalize(self, self._store.close)

    def get(self, key: str, of_earlier_encoder: bool = False) -> Floats | None:
        content = self._store.get(_stored_key(self._earlier if of_earlier_encoder else self._encoder, key))
        return np.frombuffer(content, np.float32) if content else None

    def put(self, key: str, vector: Floats) -> None:
        self.put_bytes(key, vector.astype(np.float32, copy=False).tobytes())

    def get_bytes(self, key: str) -> bytes | None:
        return self._store.get(_stored_key(self._encoder, key))

    def put_bytes(self, key: str, content: bytes) -> None:
        self._store.put(_stored_key(self._encoder, key), content)

    def close(self) -> None:
        """Writes what is pending. The cache can be used again."""
        self._store.close()

    def close_soon(self) -> None:
        """Within a second, or when this is freed."""
        self._store.close_soon()


def _stored_key(encoder: bytes, key: str) -> bytes:
    return hashlib.sha256(encoder + key.encode()).digest()[:16]
