"""The record that carries one region of one photo or frame from decoding to its vector."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from zsl_runtime.core.arrays import Floats, Pixels
from zsl_runtime.core.origin import Origin, UnitBox
from zsl_runtime.encoders.windows import Windows
from zsl_runtime.media.decode import PictureInfo
from zsl_runtime.media.detections.detection import Detection
from zsl_runtime.media.items import Failure
from zsl_runtime.media.region import Region

_NO_VECTOR = np.zeros(0, np.float32)


class Banners(IntEnum):
    """What the encoder saw of a picture's banners, the text that a camera prints on it."""

    NONE = 0
    SHOWN = 1
    HIDDEN = 2


@dataclass(eq=False)
class Part:
    """Each stage fills in its fields. One that leaves an `EmbeddingRun` has a vector, and no pixels."""

    origin: Origin
    vector: Floats = field(default_factory=lambda: _NO_VECTOR)  # finite, and of unit length
    key: str | None = None  # in the cache
    is_blank: bool = False  # whether its pixels have no content
    brightness: int = 255  # of a camera's frame: the level of its highlights
    windows: Windows | None = None  # if the run asked for them, and the bundle has them
    info: PictureInfo | None = None  # of the whole picture
    region: Region | None = None
    pixels: Pixels | None = None  # at the encoder's size, while it waits for a vector
    banners: Banners = Banners.NONE
    is_reused: bool = False  # whether it takes the result of an earlier frame, which looked the same
    is_draft: bool = False  # whether its vector is the quick one of `fast`
    ran_twice: bool = False  # whether its draft was a close call, so that its vector is exact
    frame: Callable[[], Image.Image] | bytes | None = None  # a camera's whole picture, for a snapshot
    closer: "Part | None" = None  # a close look at what moved in it. Neither is then a draft
    change: float | None = None  # in a sequence, the strength of what moved: 0 for nothing, None if unknown

    @classmethod
    def of(cls, origin: Origin, region: Region | None, info: PictureInfo, key: str | None = None) -> "Part":
        """`origin` is the whole picture's."""
        if region or info.taken:
            name, box = (region.name, region.fractions(*info.size, info.turn)) if region else (None, None)
            origin = replace(origin, taken=info.taken or origin.taken, region=name, box=box)
        return cls(origin, _NO_VECTOR, key, info=info, region=region)

    @property
    def looks(self) -> "list[Part]":
        """Each takes a run of the encoder."""
        return [self, self.closer] if self.closer else [self]

    @property
    def needs_encoding(self) -> bool:
        return not (self.vector.size or self.is_reused)

    @property
    def crop(self) -> UnitBox | None:
        """What the encoder saw, where that is more than its origin's box."""
        if not (isinstance(self.region, Detection) and self.info):
            return None
        (width, height), turn = self.info.size, self.info.turn
        left, top, right, bottom = self.region.box(width, height, turn)
        return left / width, top / height, (right - left) / width, (bottom - top) / height

    def take_output(self, output: Floats) -> None:
        """The encoder gives a vector, or one that is followed by those of its windows."""
        if output.ndim > 1:
            self.vector, self.windows = output[0].copy(), Windows.of(output[1:])
        else:
            self.vector = output

    def failed(self, cause: str) -> Failure:
        return Failure(replace(self.origin, box=None), cause)


def stacked(parts: Sequence[Part]) -> tuple[Floats, NDArray[np.bool_]]:
    """Their vectors, and whether each is blank, as heads take them."""
    return np.array([part.vector for part in parts]), np.array([part.is_blank for part in parts])
