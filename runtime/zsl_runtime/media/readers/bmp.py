"""BMP. A large one's rows are read straight from the file."""

from collections.abc import Iterator
from dataclasses import replace
from typing import BinaryIO

from PIL import BmpImagePlugin, Image

from zsl_runtime.media.readers.pillow import from_pillow
from zsl_runtime.media.readers.raster import Raster, crop_strips, is_large, read_exactly, strip_rows


def open_raster(file: BinaryIO) -> Raster:
    image = BmpImagePlugin.BmpImageFile(file)
    decoder, _, start, layout = image.tile[0]
    if not (is_large(image.size) and decoder == "raw" and isinstance(layout, tuple) and image.mode != "P"):
        return from_pillow(image)
    _, row_bytes, direction = layout

    def strips() -> Iterator[Image.Image]:
        for top, bottom in strip_rows(image.size):
            first = top if direction > 0 else image.height - bottom
            rows = read_exactly(file, start + first * row_bytes, (bottom - top) * row_bytes)
            yield Image.frombytes(image.mode, (image.width, bottom - top), rows, "raw", layout)

    return replace(from_pillow(image), read=lambda crop: crop_strips(strips(), image.size, crop))
