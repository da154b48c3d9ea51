"""One encoder's vectors in the user's cache, and how large that may grow."""

import hashlib
import os
import weakref
from pathlib import Path

import numpy as np

from zsl_runtime.cache.folder import cache_folder
from zsl_runtime.cache.store import RunWrite, Store
from zsl_runtime.core.arrays import Floats
from zsl_runtime.core.display import parse_size
from zsl_runtime.core.progress import log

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
    def __init__(self, kind: str, encoder: str, run_write: RunWrite = lambda write: write()) -> None:
        """`encoder` spells out everything besides an entry's key that its vector depends on."""
        self._encoder = hashlib.sha256(encoder.encode()).digest()
        self.store = Store(store_path(kind), most_bytes(kind), log.warning, run_write)
        weakref.finalize(self, self.store.close)

    def get(self, key: str) -> Floats | None:
        return np.frombuffer(content, np.float32) if (content := self.get_bytes(key)) else None

    def put(self, key: str, vector: Floats) -> None:
        self.put_bytes(key, vector.astype(np.float32, copy=False).tobytes())

    def get_bytes(self, key: str) -> bytes | None:
        return self.store.get(self._stored(key))

    def put_bytes(self, key: str, content: bytes) -> None:
        self.store.put(self._stored(key), content)

    def close(self) -> None:
        """Writes what is pending. The cache can be used again."""
        self.store.close()

    def _stored(self, key: str) -> bytes:
        return hashlib.sha256(self._encoder + key.encode()).digest()[:16]
