"""A picture once it has its vector, and the counts of how it got it."""

import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from zsl_runtime.cache.vectors import VectorCache
from zsl_runtime.core.arrays import Floats
from zsl_runtime.core.origin import Origin

Item = TypeVar("Item")


@dataclass(frozen=True)
class Embedded:
    origin: Origin
    vector: Floats  # finite, and of unit length
    key: str | None = None  # in the cache
    is_blank: bool = False  # whether its pixels have no content

    def to_cache(self) -> bytes:
        return self.vector.astype(np.float32, copy=False).tobytes() + bytes([self.is_blank])

    @classmethod
    def from_cache(cls, cache: VectorCache, key: str, origin: Origin) -> "Embedded | None":
        if not (content := cache.get_bytes(key)):
            return None
        return cls(origin, np.frombuffer(content, np.float32, len(content) // 4), key, bool(content[-1]))


@dataclass
class EmbeddingStats:
    cached: int = 0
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
