"""JPEG 2000. Pillow cuts deep colour to 8 bits."""

import io
import math
from dataclasses import replace
from typing import BinaryIO

from PIL import Image, Jpeg2KImagePlugin

from zsl_runtime.media.capture_time import tiff_time
from zsl_runtime.media.readers.boxes import boxes
from zsl_runtime.media.readers.pillow import from_pillow
from zsl_runtime.media.readers.raster import Raster
from zsl_runtime.media.readers.samples import Samples

_CODESTREAM, _DEPTH_OFFSET = b"\xff\x4f\xff\x51", 42
_DECODER_BYTES = 5  # for each sample, besides the sample itself
_EXIF_BOX = b"uuid", b"JpgTiffExif->JP2"


def open_raster(file: BinaryIO) -> Raster:
    content = file.read()
    image = Jpeg2KImagePlugin.Jpeg2KImageFile(io.BytesIO(content))
    depth = 1 + content[content.find(_CODESTREAM) + _DEPTH_OFFSET] % 128

    samples = Samples(image.mode, 2**depth - 1)

    def load(shrinkage: float) -> Image.Image:
        from imagecodecs import jpeg2k_decode

        return samples.picture_of(jpeg2k_decode(content))

    exif = (body[16:] for kind, body in boxes(memoryview(content)) if (kind, bytes(body[:16])) == _EXIF_BOX)
    decoder_bytes = len(image.getbands()) * (_DECODER_BYTES + math.ceil(depth / 8))
    raster = replace(from_pillow(image, decoder_bytes), taken=tiff_time(io.BytesIO(next(exif, b""))))
    return replace(raster, load=load) if depth > 8 and image.mode in ("RGB", "RGBA") else raster
