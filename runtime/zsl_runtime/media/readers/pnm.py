"""PBM, PGM and PPM. Pillow would cut deep colour to 8 bits, one sample at a time."""

from typing import BinaryIO

import numpy as np
from PIL import Image, PpmImagePlugin

from zsl_runtime.core.errors import ImageError
from zsl_runtime.media.readers.pillow import from_pillow
from zsl_runtime.media.readers.raster import Raster
from zsl_runtime.media.readers.samples import MODES, Samples


def open_raster(file: BinaryIO) -> Raster:
    image = PpmImagePlugin.PpmImageFile(file)
    decoder, _, start, layout = image.tile[0]
    if decoder == "ppm_plain" or image.mode not in ("L", "I", "RGB"):
        return from_pillow(image)
    full_scale = layout[1] if isinstance(layout, tuple) else 65535 if image.mode == "I" else 255
    dtype, bands = np.dtype(">u2" if full_scale > 255 else "u1"), len(image.getbands())
    samples, length = Samples(MODES[bands], full_scale), image.width * image.height * bands * dtype.itemsize

    def load(shrinkage: float) -> Image.Image:
        file.seek(start)
        if len(data := file.read(length)) < length:
            raise ImageError("the image is cut off")
        return samples.picture_of(np.frombuffer(data, dtype).reshape(image.height, image.width, bands))

    return Raster(image.size, load, samples.memory(image.size))
