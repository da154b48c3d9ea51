"""What Pillow reads by itself: an image in memory, and any file that needs nothing else."""

import math
from typing import BinaryIO

import numpy as np
from PIL import BmpImagePlugin, GifImagePlugin, Image, WebPImagePlugin

from zsl_runtime.media.capture_time import exif_time
from zsl_runtime.media.colour import colour_space
from zsl_runtime.media.hdr import Cicp
from zsl_runtime.media.orientation import exif_turn
from zsl_runtime.media.readers.raster import Raster, memory_of
from zsl_runtime.media.readers.samples import Samples

# By a file's first byte: its reader, and the bytes for each pixel that this holds besides the picture.
_PLUGINS = {
    b"B": (BmpImagePlugin.BmpImageFile, 2),
    b"G": (GifImagePlugin.GifImageFile, 1),
    b"R": (WebPImagePlugin.WebPImageFile, 13),
}


def open_raster(file: BinaryIO) -> Raster:
    plugin, decoder_bytes = _PLUGINS[file.read(1)]
    file.seek(0)
    return from_pillow(plugin(file), decoder_bytes)


def from_pillow(image: Image.Image, decoder_bytes: int = 0) -> Raster:
    """`decoder_bytes` is what its decoder holds for each pixel."""
    is_deep = image.mode.startswith(("I", "F"))

    def load(shrinkage: float) -> Image.Image:
        image.load()
        if not is_deep:
            return image
        grey = Samples("L", 1 if image.mode == "F" else 65535, transparent=image.info.get("transparency"))
        return grey.picture_of(np.asarray(image))

    memory = memory_of(image.size, image.mode, "transparency" in image.info)
    nclx = image.info.get("nclx_profile")  # from pillow-heif
    codes = nclx and Cicp(nclx["color_primaries"], nclx["transfer_characteristics"])
    return Raster(
        image.size,
        load,
        memory + decoder_bytes * math.prod(image.size),
        None if image.format == "TIFF" else exif_turn(image),  # loading turns a TIFF
        colour_space(image.info.get("icc_profile"), codes),
        None if image.format == "JPEG" and "exif" not in image.info else exif_time(image.getexif),  # quicker
    )
