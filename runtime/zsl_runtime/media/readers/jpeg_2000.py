"""JPEG 2000. Pillow cuts deep colour to 8 bits."""

import io
from dataclasses import replace
from typing import BinaryIO

from PIL import Image, Jpeg2KImagePlugin

from zsl_runtime.media.capture_time import tiff_time
from zsl_runtime.media.readers.boxes import boxes
from zsl_runtime.media.readers.pillow import from_pillow
from zsl_runtime.media.readers.raster import Crop, Raster, array_strips
from zsl_runtime.media.readers.samples import Samples

_CODESTREAM, _DEPTH_OFFSET = b"\xff\x4f\xff\x51", 42
_EXIF_BOX = b"uuid", b"JpgTiffExif->JP2"


def open_raster(file: BinaryIO) -> Raster:
    content = file.read()
    image = Jpeg2KImagePlugin.Jpeg2KImageFile(io.BytesIO(content))
    depth = 1 + content[content.find(_CODESTREAM) + _DEPTH_OFFSET] % 128

    def read(crop: Crop) -> Image.Image:
        from imagecodecs import jpeg2k_decode

        samples = jpeg2k_decode(content)
        return Samples(image.size, lambda: array_strips(samples), image.mode, 2**depth - 1).read(crop)

    exif = (body[16:] for kind, body in boxes(memoryview(content)) if (kind, bytes(body[:16])) == _EXIF_BOX)
    raster = replace(from_pillow(image), taken=tiff_time(io.BytesIO(next(exif, b""))))
    return replace(raster, read=read) if depth > 8 and image.mode in ("RGB", "RGBA") else raster
