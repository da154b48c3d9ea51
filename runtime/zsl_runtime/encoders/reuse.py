"""A frame that has not changed since the last one to be encoded gets that one's result."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from zsl_runtime.bundle.manifest import ImageRecipe
from zsl_runtime.core.arrays import Pixels
from zsl_runtime.core.errors import ImageError
from zsl_runtime.core.origin import Origin
from zsl_runtime.encoders.embedded import Embedded
from zsl_runtime.media.decode import PictureInfo
from zsl_runtime.media.items import Failure, Picture
from zsl_runtime.media.region import Region
from zsl_runtime.media.video.changes import ChangeDetector


@dataclass(frozen=True)
class FramePart:
    """One region of a frame, at the encoder's size."""

    origin: Origin
    region: Region | None
    info: PictureInfo
    pixels: Pixels | ImageError


def frame_parts(frame: Picture, recipe: ImageRecipe) -> Sequence[FramePart | Failure]:
    """One for each region, or a single failure if the frame cannot be read."""
    from zsl_runtime.media.video.pictures import decode_frame  # PyAV is slow to import

    regions = frame.regions or (None,)
    try:
        info, parts = decode_frame(frame.content, recipe, regions)
    except ImageError as error:
        return [Failure(frame.origin, str(error))]
    origin = replace(frame.origin, taken=info.taken) if info.taken else frame.origin
    return [FramePart(origin, region, info, part) for region, part in zip(regions, parts, strict=True)]


class Scene:
    """One region of one video or camera, from frame to frame."""

    def __init__(self) -> None:
        self._detector = ChangeDetector()
        self._info: PictureInfo | None = None

    def has_changed(self, part: FramePart) -> bool:
        if isinstance(part.pixels, ImageError):
            self._info = None
            return True
        if part.info.size != (self._info and self._info.size):  # a result has the size, and a box within it
            self._detector, self._info = ChangeDetector(), part.info
        return self._detector.has_changed(part.pixels, part.origin.time or 0)


def reused(earlier: Embedded | Failure, origin: Origin) -> Embedded | Failure:
    """It keeps the earlier frame's key, so that the cache never takes its vector for this frame's."""
    origin = replace(origin, region=earlier.origin.region, box=earlier.origin.box)
    if isinstance(earlier, Failure):
        return replace(earlier, origin=origin)
    return replace(earlier, origin=origin, is_reused=True)
