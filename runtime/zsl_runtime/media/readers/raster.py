"""What a picture's header says, and the way to its pixels."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from PIL import Image

from zsl_runtime.core.errors import ImageError
from zsl_runtime.media.colour import ColourSpace
from zsl_runtime.media.memory import TooManyPixelsError
from zsl_runtime.media.orientation import Turn

Size = tuple[int, int]
Box = tuple[int, int, int, int]

MAX_PIXELS = 250_000_000
MAX_SIDE = 100_000
LARGE_PIXELS = 30_000_000


@dataclass(frozen=True)
class Raster:
    """`load` gives the whole picture in 8 bits, not yet turned.

    It is told how many times as wide as needed the picture is, and may then give a smaller one.
    """

    size: Size
    load: Callable[[float], Image.Image]
    memory: int  # the most bytes that loading it and making it opaque take
    turn: Turn = None
    colours: ColourSpace = None
    taken: str | None = None
    detail_memory: int = 0  # besides, where half of its width is not enough
    unpack_taken: Callable[[], str | None] | None = None  # for a time that only decoding tells

    def __post_init__(self) -> None:
        width, height = self.size
        if width * height > MAX_PIXELS or max(self.size) > MAX_SIDE:
            raise TooManyPixelsError(
                f"{width} x {height} pixels is over the limit of {MAX_PIXELS // 10**6} megapixels, "
                f"or {MAX_SIDE:,} pixels a side"
            )
        if 0 in self.size:
            raise ImageError("the image has no pixels")


def memory_of(size: Size, mode: str, has_colour_key: bool = False) -> int:
    """Of a picture in Pillow, with the copies that make it opaque RGB, grey or CMYK."""
    bytes_a_pixel = {"L": 1, "RGB": 4, "CMYK": 4, "1": 5, "P": 5, "RGBA": 9}.get(mode, 12)
    return math.prod(size) * (12 if has_colour_key else bytes_a_pixel)


def is_large(size: Size) -> bool:
    return math.prod(size) > LARGE_PIXELS


def cropped(image: Image.Image, box: Box) -> Image.Image:
    """`Image.crop` would apply the host program's limit on pixels."""
    left, top, right, bottom = box
    if box == (0, 0, *image.size):
        return image
    return image.resize((right - left, bottom - top), Image.Resampling.NEAREST, box)
