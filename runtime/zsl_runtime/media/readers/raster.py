"""What a picture's header says, and the reader of its pixels, which is chosen by the file's first bytes.

`Image.open` would apply the host program's limit on pixels, and some of its formats start other programs.
"""

import math
import os
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from importlib import import_module
from typing import BinaryIO

from PIL import Image

from zsl_runtime.core.errors import ImageError
from zsl_runtime.media.colour import ColourSpace
from zsl_runtime.media.memory import MAX_BYTES, TooManyPixelsError, decoding_memory
from zsl_runtime.media.orientation import Turn

Size = tuple[int, int]
Box = tuple[int, int, int, int]

MAX_PIXELS = 250_000_000
MAX_SIDE = 100_000
LARGE_PIXELS = 30_000_000
UNKNOWN_FORMAT = "not an image in a supported format, or its header is damaged"

# Each names a module, imported when it is first needed, with an `open_raster`. The first match counts.
_READERS = re.compile(
    rb"(?P<png>\x89PNG\r\n\x1a\n)"
    rb"|(?P<pillow>GIF8[79]a|BM|RIFF....WEBPVP8[ LX])"
    rb"|(?P<pnm>P[1-6f])"
    rb"|(?P<camera_raw>II\*\0....CR|II(RO|RS|U\0)|MMOR|FUJIFILM|FOVb|\0MRM|II....HEAPCCDR|....ftypcrx )"
    rb"|(?P<tiff>II[*+]\0|MM\0[*+])"
    rb"|(?P<heif>....ftyp(avi[fs]|he[iv][cxms]|mif1|msf1))"
    rb"|(?P<jpeg_2000>\xff\x4f\xff\x51|\0\0\0\x0cjP  )"
    rb"|(?P<jpeg_xl>\xff\x0a|\0\0\0\x0cJXL )",
    re.DOTALL,
)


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


def open_raster(file: BinaryIO) -> Raster:
    """For any format but JPEG. By its header, a picture that would take too much memory is refused."""
    file.seek(0)
    if not (match := _READERS.match(file.read(16))):
        raise ImageError(UNKNOWN_FORMAT)
    reader = import_module(f"{__package__}.{match.lastgroup}")

    def opened() -> Raster:
        file.seek(0)
        raster: Raster = reader.open_raster(file)
        return raster

    held = 2 * file.seek(0, os.SEEK_END)  # most libraries hold the file, and a copy
    file_memory = 0 if match.lastgroup == "tiff" else held  # which may have any number of other pages
    decoding_memory.check(file_memory, MAX_BYTES)
    if match[0].startswith(b"GIF"):
        held += MAX_PIXELS  # Pillow may paint the background as it opens one
    with decoding_memory.reserved(int(min(held, decoding_memory.limit))):
        raster = opened()
        needs_unpacking = raster.unpack_taken is not None
        # It is opened again for its pixels, so that it holds no memory while it waits for its turn.
        raster = replace(
            raster,
            load=lambda shrinkage: opened().load(shrinkage),
            memory=raster.memory + file_memory,
            unpack_taken=None,
        )
    decoding_memory.check(raster.memory, MAX_BYTES)
    if needs_unpacking:
        with decoding_memory.reserved(raster.memory):
            return replace(raster, taken=_unpacked_time(opened()))
    return raster


def _unpacked_time(raster: Raster) -> str | None:
    return raster.unpack_taken() if raster.unpack_taken else None
