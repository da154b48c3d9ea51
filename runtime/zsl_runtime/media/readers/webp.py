"""WebP. Pillow holds a picture four times over, and applies the host program's limit on pixels."""

import io
import struct
from typing import BinaryIO

from PIL import Image, WebPImagePlugin

from zsl_runtime.media.capture_time import exif_time
from zsl_runtime.media.colour import colour_space
from zsl_runtime.media.orientation import exif_turn
from zsl_runtime.media.readers.pillow import from_pillow
from zsl_runtime.media.readers.raster import Crop, Raster, Size, array_strips, crop_strips, is_large


def open_raster(file: BinaryIO) -> Raster:
    content = file.read()
    size = _size_of(content)
    if not is_large(size):
        return from_pillow(WebPImagePlugin.WebPImageFile(io.BytesIO(content)))

    def read(crop: Crop) -> Image.Image:
        from imagecodecs import webp_decode

        return crop_strips(map(Image.fromarray, array_strips(webp_decode(content, index=0))), size, crop)

    tagged = Image.Image()
    tagged.info["exif"] = _chunk(content, b"EXIF")
    return Raster(
        size, read, exif_turn(tagged), colour_space(_chunk(content, b"ICCP")), exif_time(tagged.getexif)
    )


def _size_of(content: bytes) -> Size:
    """The first chunk is a lossy picture, a lossless one, or the header of a file with more."""
    start, bits, step, least = {b"VP8 ": (26, 14, 16, 0), b"VP8L": (21, 14, 14, 1)}.get(
        content[12:16], (24, 24, 24, 1)
    )
    sides = int.from_bytes(content[start : start + 6], "little")
    return least + sides % 2**bits, least + (sides >> step) % 2**bits


def _chunk(content: bytes, wanted: bytes) -> bytes | None:
    place = 12
    while place + 8 <= len(content):
        kind, length = struct.unpack_from("<4sI", content, place)
        if kind == wanted:
            return content[place + 8 : place + 8 + length]
        place += 8 + length + length % 2
    return None
