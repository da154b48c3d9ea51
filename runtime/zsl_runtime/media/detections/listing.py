"""What the readers of every format give."""

import math
import sys
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from zsl_runtime.core.errors import DataError
from zsl_runtime.media.detections.detection import Detection
from zsl_runtime.media.readers.raster import Size

LARGEST_FRACTION = 2  # a detector's box may overshoot the picture's edge


class Found(NamedTuple):
    """A box as a file has it, or a picture that has none."""

    picture: str
    box: tuple[float, float, float, float] | None = None  # x, y, width and height
    name: str | None = None
    confidence: float | None = None
    drawn_on: Size | None = None
    place: str = ""  # in the file, for messages


def by_picture(found: Iterable[Found], min_confidence: float) -> dict[str, list[Detection]]:
    """In the file's order. Its boxes are all in pixels or all in fractions, whichever its numbers show."""
    pictures: dict[str, list[Detection]] = defaultdict(list)
    in_pixels = in_fractions = in_percent = None  # the first of each
    scored = above_one = 0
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
        elif not in_fractions and max(box) <= 1 and any(value % 1 for value in box):
            in_fractions = item
        if in_pixels and in_fractions:
            raise DataError(
                f"{in_fractions.place}: a box of {in_fractions.picture} is in fractions, but one of "
                f"{in_pixels.picture} is in pixels. Use one unit for all."
            )
        name = sys.intern(" ".join(item.name.split())) if item.name else None
        kept.append(
            Detection(*box, name, bool(in_pixels), item.drawn_on, 100 if confidence is None else confidence)
        )
    if in_percent and 2 * above_one <= scored:
        raise _not_a_confidence(in_percent)
    floor = min_confidence * (100 if in_percent else 1)
    for kept in pictures.values():
        kept[:] = (
            replace(box, in_pixels=True) if in_pixels and not box.in_pixels else box
            for box in kept
            if box.confidence >= floor
        )
    return pictures


def _not_a_confidence(item: Found) -> DataError:
    return DataError(
        f"{item.place}: a box of {item.picture} has the confidence {item.confidence:g}, not 0 to 1."
    )
