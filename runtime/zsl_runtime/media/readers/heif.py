"""HEIC and AVIF."""

import io
import math
from dataclasses import replace
from typing import BinaryIO

from PIL import AvifImagePlugin
from pillow_heif import HeifImageFile

from zsl_runtime.media.colour import colour_space
from zsl_runtime.media.hdr import Cicp
from zsl_runtime.media.readers.heif_items import primary_item
from zsl_runtime.media.readers.pillow import from_pillow
from zsl_runtime.media.readers.raster import Raster

_MOST_PIXELS_WHOLE = 52_000_000  # their libraries take up to 12 bytes for each


def open_raster(file: BinaryIO) -> Raster:
    content = file.read()
    item = primary_item(content)
    is_avif = (item.tiles or [item])[0].find(b"av1C") or content[8:11] == b"avi"
    raster = from_pillow((AvifImagePlugin.AvifImageFile if is_avif else HeifImageFile)(io.BytesIO(content)))
    if math.prod(raster.size) > _MOST_PIXELS_WHOLE:
        from zsl_runtime.media.readers.heif_tiles import from_tiles  # PyAV loads slowly

        raster = replace(from_tiles(item), colours=raster.colours, taken=raster.taken)
    codes = Cicp(*item.nclx[:2]) if item.nclx else None
    return replace(raster, colours=colour_space(None, codes) or raster.colours)
