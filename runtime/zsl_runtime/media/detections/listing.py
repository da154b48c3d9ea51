"""What the readers of every format give."""

import math
import re
import sys
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from zsl_runtime.core.errors import DataError
from zsl_runtime.media.detections.detection import Detection
from zsl_runtime.media.readers.raster import Size

LARGEST_FRACTION = 2  # a detector's box may overshoot the picture's edge
_USUAL_REACH = 1.05  # but seldom by more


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
    """In the file's order. Unless it names a box's unit, its numbers show whether they are pixels."""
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
