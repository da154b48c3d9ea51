"""Examples show what a run's rows do: whole frames are cut like the images, and crops stay as they are."""

import math
import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from zsl_edge.data.photos import LabelledPhoto
from zsl_runtime.core.errors import ImageError
from zsl_runtime.core.parallel import map_in_order
from zsl_runtime.encoders.preparation import picture_info
from zsl_runtime.labels.label import name_key
from zsl_runtime.media.decode import PictureInfo
from zsl_runtime.media.detections.detection import Detection
from zsl_runtime.media.detections.file import Detections
from zsl_runtime.media.items import Picture
from zsl_runtime.media.readers.raster import Size
from zsl_runtime.media.region import Region
from zsl_runtime.pipeline.snapshot_folder import mark_of

_SHAPE_TOLERANCE = 0.02
# What cameras' streams measure. A crop hardly ever has just such a size.
_STREAM_SIZES = {
    *[(320, 240), (352, 240), (352, 288), (640, 360), (640, 480), (704, 480), (704, 576), (720, 480)],
    *[(720, 576), (800, 600), (896, 512), (1024, 576), (1024, 768), (1280, 720), (1280, 960), (1280, 1024)],
    *[(1600, 1200), (1920, 1080), (2048, 1536), (2304, 1296), (2560, 1440), (2560, 1920), (2592, 1944)],
    *[(2688, 1520), (2880, 1620), (3072, 1728), (3072, 2048), (3840, 2160)],
}
_MOST_STREAMS = 3  # a size that a smaller share of the examples has is there by chance, among assorted photos


class RegionExamples:
    """Each method gives the same photos in the same order, some of them with a box."""

    def __init__(
        self, photos: Sequence[LabelledPhoto], info_of: Callable[[Picture], PictureInfo] = picture_info
    ) -> None:
        self.photos, self._info_of = photos, info_of

    def for_region(self, region: Region, regions: Sequence[Region], frame: Size) -> Iterator[LabelledPhoto]:
        """For one of a run's `regions`, in images of the size `frame`.

        A whole frame that names its region, by a column or a folder, is cut to that one for them all.
        """
        sizes = self._sizes_of_frames(regions, frame)
        by_name = {name_key(one.name or ""): one for one in regions}
        for photo, info in zip(self.photos, self._infos, strict=True):
            if info and info.size in sizes:
                names = map(name_key, [photo.region] if photo.region else _inner_folders(photo))
                named = next((by_name[name] for name in names if name in by_name), None)
                photo = photo._replace(box=(named or region).fractions(*frame))
            yield photo

    def for_boxes(self, detections: Detections) -> Iterator[LabelledPhoto]:
        """A photo that the detector's file lists is cut to its surest box."""
        for photo, info in zip(self.photos, self._infos, strict=True):
            if info and photo.time is None and (found := detections.best_box(photo.path)):
                with suppress(ImageError):
                    photo = photo._replace(box=found.fractions(*info.size, info.turn))
            yield photo._replace(crop=Detection) if photo.box else photo

    @cached_property
    def _infos(self) -> list[PictureInfo | None]:
        """Of those that may be whole frames."""

        def read(photo: LabelledPhoto) -> PictureInfo | None:
            if photo.box or ((mark := mark_of(Path(os.path.realpath(photo.path)))) and mark.is_crop):
                return None
            with suppress(ImageError):
                return self._info_of(photo.picture())
            return None

        return list(map_in_order(read, self.photos))

    def _sizes_of_frames(self, regions: Sequence[Region], frame: Size) -> set[Size]:
        """The images' own size. And those of the camera's other streams, whose shape may differ."""
        crops = []
        for region in regions:
            with suppress(ImageError):
                left, top, right, bottom = region.box(*frame)
                crops.append((right - left, bottom - top))
        sizes = Counter(info.size for info in self._infos if info and info.size not in (frame, *crops))
        upright = 1 if frame[0] >= frame[1] else -1  # a camera may be mounted on its side
        streams = {
            size
            for size, count in sizes.items()
            if size[::upright] in _STREAM_SIZES and count * _MOST_STREAMS >= sizes.total()
        }
        # Any other size must be the only one, and have the images' shape.
        others = {size for size in sizes if not any(_is_alike(size, crop) for crop in crops)}
        if len(others) == 1 and _is_alike(max(others), frame):
            return {frame, *streams, *others}
        # A crop with the frame's shape is smaller than the frame.
        if len(sizes) == 1 and _is_alike(max(sizes), frame) and max(sizes) > frame:
            return {frame, *sizes}
        return {frame, *streams}


def _is_alike(size: Size, other: Size) -> bool:
    return math.isclose(size[0] * other[1], size[1] * other[0], rel_tol=_SHAPE_TOLERANCE)


def _inner_folders(photo: LabelledPhoto) -> Sequence[str]:
    """Below its class's folder, which is a label's origin unless a table gave it."""
    folder = Path(photo.path).parent
    return folder.relative_to(photo.label.origin).parts if folder.is_relative_to(photo.label.origin) else ()
