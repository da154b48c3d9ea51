"""JPEG 2000. Pillow cuts deep colour to 8 bits."""

import io
from dataclasses import replace
from typing import BinaryIO

from PIL import Image, Jpeg2KImagePlugin

from zsl_runtime.media.readers.pillow import from_pillow
from zsl_runtime.media.readers.raster import Crop, Raster, array_strips
from zsl_runtime.media.readers.samples import Samples

_CODESTREAM, _DEPTH_OFFSET = b"\xff\x4f\xff\x51", 42


def open_raster(file: BinaryIO) -> Raster:
    content = file.read()
    image = Jpeg2KImagePlugin.Jpeg2KImageFile(io.BytesIO(content))
    depth = 1 + content[content.find(_CODESTREAM) + _DEPTH_OFFSET] % 128

    def read(crop: Crop) -> Image.Image:
        from imagecodecs import jpeg2k_decode

        samples = jpeg2k_decode(content)
        return Samples(image.size, lambda: array_strips(samples), image.mode, 2**depth - 1).read(crop)

    raster = from_pillow(image)
    return replace(raster, read=read) if depth > 8 and image.mode in ("RGB", "RGBA") else raster
