"""GIF, which at a byte a pixel can be held whole."""

from typing import BinaryIO

from PIL import GifImagePlugin

from zsl_runtime.media.readers.pillow import from_pillow
from zsl_runtime.media.readers.raster import Raster


def open_raster(file: BinaryIO) -> Raster:
    return from_pillow(GifImagePlugin.GifImageFile(file))
