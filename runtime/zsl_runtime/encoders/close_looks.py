"""`motion` for a video or camera: a frame in which something moved gets a close look at that too."""

from collections import defaultdict
from dataclasses import replace

from zsl_runtime.bundle.manifest import ImageRecipe
from zsl_runtime.core.origin import UnitBox
from zsl_runtime.encoders.part import Part
from zsl_runtime.encoders.preparation import with_closer
from zsl_runtime.encoders.reuse import frame_parts
from zsl_runtime.media.decode import centre_box
from zsl_runtime.media.items import Failure, Picture
from zsl_runtime.media.motion import Scene, small_grey
from zsl_runtime.media.moved import Moved
from zsl_runtime.media.readers.raster import Size
from zsl_runtime.media.region import Region
from zsl_runtime.media.video.following import Follower

_LEAST_SHARE = 1 / 8  # of the shorter side. Less than a photo's, as frames in a row outline a thing better


class CloseLooks:
    """For one video or camera. It must get the frames in order, after `Reuse` has compared them."""

    def __init__(self, recipe: ImageRecipe) -> None:
        self._recipe = recipe
        self._followers = defaultdict[tuple[str | None, Size], Follower](Follower)
        self._scenes: dict[Follower, Scene] = {}  # of the last frame that was not reused

    def add(self, part: Part | Failure, frame: Picture) -> None:
        """A reused part is left as it is, since it gets the earlier frame's close look with its result."""
        if isinstance(part, Failure) or not part.info:
            return
        follower, time = self._followers[part.origin.region, part.info.size], part.origin.time or 0
        if part.pixels is not None:
            self._scenes[follower] = Scene(small_grey(part.pixels))
            if box := follower.find(self._scenes[follower], time):
                moved = self._moved(box, part.region, part.info.size)
                with_closer(part, *frame_parts(replace(frame, regions=(moved,)), self._recipe))
        follower.remember(self._scenes[follower], time)

    def _moved(self, box: UnitBox, region: Region | None, size: Size) -> Moved:
        """`box` is in the part's pixels, which for some encoders show only the middle of its region."""
        left, top, right, bottom = region.box(*size) if region else (0, 0, *size)
        width, height = right - left, bottom - top
        x, y, end_x, end_y = centre_box((width, height), self._recipe)
        across, down = (end_x - x) / width, (end_y - y) / height
        start = x / width + box[0] * across, y / height + box[1] * down
        return Moved(*start, box[2] * across, box[3] * down, within=region, least_share=_LEAST_SHARE)
