"""A box as a detector's file lists it, and the crop that the encoder gets for it."""

import math
import re
import sys
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from zsl_runtime.core.errors import DataError, ImageError
from zsl_runtime.core.origin import UnitBox
from zsl_runtime.media.orientation import Turn, turned_size, upright_box
from zsl_runtime.media.readers.raster import Box, Size
from zsl_runtime.media.region import Region, rounded, span_around

LARGEST_FRACTION = 2  # a detector's box may overshoot the picture's edge
_USUAL_REACH = 1.05  # but seldom by more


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
        left, right = span_around((x + across / 2) * width, max(sides[0], least), width)
        top, bottom = span_around((y + down / 2) * height, max(sides[1], least), height)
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


class Found(NamedTuple):
    """A box as a file has it, or a picture that has none."""

    picture: str
    box: tuple[float, float, float, float] | None = None  # x, y, width and height
    name: str | None = None
    confidence: float | None = None
    drawn_on: Size | None = None
    place: str = ""  # in the file, for messages
    frame: int | None = None
    is_relative: bool = False  # the file says that this box is in fractions


def picture_of_id(image_id: object) -> str:
    """A bare number may count the pictures in any order. Only COCO's own files are named after theirs."""
    number = re.fullmatch(r"(0|[1-9][0-9]*)([.,]0+)?", str(image_id))
    return number[1].zfill(12) if number else str(image_id)


def by_picture(found: Iterable[Found], min_confidence: float) -> dict[str, list[Detection]]:
    """Groups boxes by picture, in the file's order. Unless the file names a unit, their sizes show it."""
    pictures: dict[str, list[Found]] = defaultdict(list)
    in_pixels = in_fractions = in_percent = None  # the first of each
    scored = above_one = 0
    draws_upright = False  # whatever sizes it states: some tools take those from the stored picture
    for item in found:
        kept, box = pictures[item.picture], item.box
        if box is None:
            continue
        if (confidence := item.confidence) is not None:
            if not 0 <= confidence <= 100:
                raise _not_a_confidence(item)
            scored, above_one = scored + 1, above_one + (confidence > 1)
            in_percent = in_percent or (item if confidence > 1 else None)
            if confidence < min_confidence:
                continue
        if not (math.isfinite(sum(box)) and min(box[2:]) >= 0):
            raise DataError(f"{item.place}: a box of {item.picture} ends before it starts, or is not finite.")
        if max(box) > LARGEST_FRACTION:
            in_pixels = in_pixels or item
        elif not (in_fractions or item.is_relative) and max(box) <= 1 and any(value % 1 for value in box):
            in_fractions = item
        if in_pixels and in_fractions:
            raise DataError(
                f"{in_fractions.place}: a box of {in_fractions.picture} is in fractions, but one of "
                f"{in_pixels.picture} is in pixels. Use one unit for all."
            )
        draws_upright = draws_upright or (_fits(item, crosswise=True) and not _fits(item))
        kept.append(item)
    if in_percent and 2 * above_one <= scored:
        raise _not_a_confidence(in_percent)
    floor, detections = min_confidence * (100 if in_percent else 1), {}
    for picture, kept in pictures.items():
        detections[picture] = [
            _detection(item, bool(in_pixels), draws_upright)
            for item in kept
            if item.confidence is None or item.confidence >= floor
        ]
        kept.clear()  # to save memory
    return detections


def _detection(item: Found, in_pixels: bool, draws_upright: bool) -> Detection:
    assert item.box
    return Detection(
        *item.box,
        name=sys.intern(" ".join(item.name.split())) if item.name else None,
        in_pixels=in_pixels and not item.is_relative,
        drawn_on=item.drawn_on,
        confidence=100 if item.confidence is None else item.confidence,
        frame=item.frame,
        is_upright=draws_upright and _fits(item, crosswise=True),
    )


def _fits(item: Found, crosswise: bool = False) -> bool:
    """Whether the box lies within the size that the file states, or within that size turned."""
    if not (item.box and item.drawn_on):
        return False
    (x, y, width, height), (across, down) = item.box, item.drawn_on[::-1] if crosswise else item.drawn_on
    return x + width <= _USUAL_REACH * across and y + height <= _USUAL_REACH * down


def _not_a_confidence(item: Found) -> DataError:
    return DataError(
        f"{item.place}: a box of {item.picture} has the confidence {item.confidence:g}, not 0 to 1."
    )
