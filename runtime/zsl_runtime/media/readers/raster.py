"""An opened picture whose pixels are read on demand, and if it is large, a strip of rows at a time."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from zsl_runtime.core.errors import ImageError
from zsl_runtime.media.colour import ColourSpace
from zsl_runtime.media.orientation import Turn

Size = tuple[int, int]
Box = tuple[int, int, int, int]

MAX_PIXELS = 250_000_000
MAX_SIDE = 100_000
MOST_PIXELS_WHOLE = 128_000_000  # Pillow takes 4 bytes for each
LARGE_PIXELS = 30_000_000
STRIP_PIXELS = 2_000_000

_SHRINKAGE_LEFT = 4  # after averaging over whole pixels, so that the final filter hides its aliasing


class TooManyPixelsError(ImageError):
    """The picture is over the limits."""


class Crop(NamedTuple):
    """The part of a stored picture that is wanted."""

    box: Box
    shrinkage: float = 1  # how many times as many pixels it has as are needed, along its tighter side


@dataclass(frozen=True)
class Raster:
    """`read` gives a crop in 8 bits, not yet turned. It may have shrunk it, by more across than down."""

    size: Size
    read: Callable[[Crop], Image.Image]
    turn: Turn = None
    colours: ColourSpace = None
    taken: str | None = None

    def __post_init__(self) -> None:
        check_size(self.size)


def check_size(size: Size) -> None:
    if math.prod(size) > MAX_PIXELS or max(size) > MAX_SIDE:
        raise TooManyPixelsError(
            f"{size[0]} x {size[1]} pixels is over the limit of {MAX_PIXELS // 10**6} megapixels, "
            f"or {MAX_SIDE:,} pixels a side"
        )
    if 0 in size:
        raise ImageError("the image has no pixels")


def is_large(size: Size) -> bool:
    return math.prod(size) > LARGE_PIXELS


def strip_rows(size: Size) -> Iterator[tuple[int, int]]:
    """The top and bottom of each strip. An even height keeps subsampled colour aligned."""
    width, height = size
    rows = 2 * math.ceil(STRIP_PIXELS / width / 2)
    return ((top, min(top + rows, height)) for top in range(0, height, rows))


def read_exactly(file: BinaryIO, start: int, count: int) -> bytes:
    file.seek(start)
    if len(data := file.read(count)) < count:
        raise ImageError("the image is cut off")
    return data


def array_strips(samples: NDArray[Any]) -> Iterator[NDArray[Any]]:
    return (samples[top:bottom] for top, bottom in strip_rows((samples.shape[1], len(samples))))


def cropped(image: Image.Image, box: Box) -> Image.Image:
    """`Image.crop` would apply the host program's limit on pixels."""
    left, top, right, bottom = box
    if box == (0, 0, *image.size):
        return image
    return image.resize((right - left, bottom - top), Image.Resampling.NEAREST, box)


def crop_image(image: Image.Image, size: Size, crop: Crop) -> Image.Image:
    """From a loaded image that shows a picture of `size`, perhaps at another scale."""
    if image.size != size:
        left, top, right, bottom = np.multiply(crop.box, image.size * 2) / (size * 2)
        box = math.floor(left), math.floor(top), math.ceil(right), math.ceil(bottom)
        crop = Crop(box, crop.shrinkage * image.width / size[0])
    if not is_large(image.size):
        return cropped(image, crop.box)
    strips = (cropped(image, (0, top, image.width, bottom)) for top, bottom in strip_rows(image.size))
    return crop_strips(strips, image.size, crop)


def crop_strips(strips: Iterable[Image.Image], size: Size, crop: Crop) -> Image.Image:
    """A large picture's are narrowed as they come. All are read, so that a cut-off file is noticed."""
    left, top, right, bottom = crop.box
    factor = max(1, int(crop.shrinkage / _SHRINKAGE_LEFT)) if is_large(size) else 1
    page, row = None, 0
    for strip in strips:
        first, last = max(top - row, 0), min(bottom - row, strip.height)
        if first < last:
            part = _averageable(cropped(strip, (left, first, right, last))).reduce((factor, 1))
            page = page or Image.new(part.mode, (part.width, bottom - top))
            page.paste(part, (0, row + first - top))
        row += strip.height
    if page is None or row < size[1]:
        raise ImageError("the image is cut off")
    return page


def _averageable(image: Image.Image) -> Image.Image:
    mode = "RGBA" if image.has_transparency_data else "L" if image.mode == "1" else image.mode
    if mode not in ("RGBA", "L", "CMYK"):
        mode = "RGB"
    return image if image.mode == mode else image.convert(mode)
