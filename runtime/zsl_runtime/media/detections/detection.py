"""A box that a detector drew, and the crop that the encoder gets for it."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from zsl_runtime.core.errors import ImageError
from zsl_runtime.core.origin import UnitBox
from zsl_runtime.media.orientation import Turn, turned_size, upright_box
from zsl_runtime.media.readers.raster import Box, Size
from zsl_runtime.media.region import Region, rounded


class CropRule(NamedTuple):
    margin: float  # on each side, as a share of the box
    is_square: bool
    least_pixels: int  # a side


@dataclass(frozen=True, slots=True)
class Detection(Region):
    """Unlike a region's, its pixels need not be whole, and what reaches outside the picture is cut off."""

    in_pixels: bool = False
    drawn_on: Size | None = None  # the picture's size, if the detector's file states it
    confidence: float = 1.0
    frame: int | None = None  # of a video, counted from 0
    is_upright: bool = False  # even if `drawn_on` is the size from before the picture's turn

    CROP: ClassVar[CropRule] = CropRule(0, True, 48)  # chosen with benchmarks/quality/boxes.py

    def box(self, width: int, height: int, turn: Turn = None) -> Box:
        x, y, across, down = self.fractions(width, height, turn)
        sides = [side * (1 + 2 * self.CROP.margin) for side in (across * width, down * height)]
        least = max(self.CROP.least_pixels, max(sides) if self.CROP.is_square else 1)
        left, right = _span_around((x + across / 2) * width, max(sides[0], least), width)
        top, bottom = _span_around((y + down / 2) * height, max(sides[1], least), height)
        return left, top, right, bottom

    def fractions(self, width: int, height: int, turn: Turn = None) -> UnitBox:
        """Raises `ImageError` if it cannot have been drawn on this picture."""
        drawn_on, turn_of_box = self.drawn_on or (width, height), None
        if (drawn_on[0] - drawn_on[1]) * (width - height) < 0:
            if turned_size((width, height), turn) == (width, height):
                raise ImageError(
                    "its boxes were drawn on {} x {} pixels, but the picture has {} x {}".format(
                        *drawn_on, width, height
                    )
                )
            if self.is_upright:
                drawn_on = drawn_on[::-1]
            else:
                turn_of_box = turn  # the detector took no notice of the orientation tag
        across, down = drawn_on if self.in_pixels else (1, 1)
        edges = self.x / across, self.y / down, (self.x + self.width) / across, (self.y + self.height) / down
        edges = upright_box(edges, turn_of_box)
        if min(edges[2:]) < 0 or max(edges[:2]) >= 1:
            raise ImageError(f"the box lies outside the picture's {width} x {height} pixels")
        left, top, right, bottom = (min(max(edge, 0.0), 1.0) for edge in edges)
        return rounded(left, top, right - left, bottom - top)


def _span_around(centre: float, length: float, side: int) -> tuple[int, int]:
    """Moved inwards at the picture's edge."""
    pixels = min(side, round(length))
    start = min(max(0, round(centre - pixels / 2)), side - pixels)
    return start, start + pixels
