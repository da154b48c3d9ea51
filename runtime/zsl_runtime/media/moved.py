"""Where something moved, and the crop that the encoder gets for a close look at it."""

from dataclasses import dataclass

from zsl_runtime.core.origin import UnitBox
from zsl_runtime.media.orientation import Turn
from zsl_runtime.media.readers.raster import Box
from zsl_runtime.media.region import Region, rounded, span_around

_WIDENING = 1.25
_LEAST_PIXELS = 80


@dataclass(frozen=True, slots=True)
class Moved(Region):
    """In fractions of the region that it is `within`, or else of the upright picture.

    Among a picture's regions it stands for two looks: one at all of `within`, and a closer one at itself.
    """

    within: Region | None = None
    least_share: float = 1 / 3  # of the picture's shorter side, since only a part of a thing may have moved

    def box(self, width: int, height: int, turn: Turn = None) -> Box:
        """A square around it, which shows nothing from outside its region."""
        left, top, across, down = self._bounds(width, height)
        own = _WIDENING * max(self.width * across, self.height * down)
        side = max(own, self.least_share * min(width, height), _LEAST_PIXELS)
        x, end_x = span_around((self.x + self.width / 2) * across, side, across)
        y, end_y = span_around((self.y + self.height / 2) * down, side, down)
        return left + x, top + y, left + end_x, top + end_y

    def fractions(self, width: int, height: int, turn: Turn = None) -> UnitBox:
        left, top, across, down = self._bounds(width, height)
        x, y = left + self.x * across, top + self.y * down
        return rounded(x / width, y / height, self.width * across / width, self.height * down / height)

    def _bounds(self, width: int, height: int) -> tuple[int, int, int, int]:
        left, top, right, bottom = self.within.box(width, height) if self.within else (0, 0, width, height)
        return left, top, right - left, bottom - top
