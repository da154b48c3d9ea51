"""A picture once it has its vector, and the counts of how it got it."""

import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import TypeVar

from PIL import Image

from zsl_runtime.core.arrays import Floats
from zsl_runtime.core.origin import Origin, UnitBox
from zsl_runtime.encoders.windows import Windows
from zsl_runtime.media.decode import PictureInfo

Item = TypeVar("Item")


@dataclass(frozen=True)
class Embedded:
    origin: Origin
    vector: Floats  # finite, and of unit length
    key: str | None = None  # in the cache
    is_blank: bool = False  # whether its pixels have no content
    windows: Windows | None = None  # if the run asked for them, and the bundle has them
    info: PictureInfo | None = None  # of the whole picture
    crop: UnitBox | None = None  # what the encoder saw, where that is more than its origin's box
    is_reused: bool = False  # from an earlier frame, which looked the same
    ran_twice: bool = False  # whether its draft was a close call, so that this vector is exact
    frame: Callable[[], Image.Image] | bytes | None = None  # a camera's whole picture, for a snapshot


@dataclass
class EmbeddingStats:
    cached: int = 0
    encoded: int = 0
    reused: int = 0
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
