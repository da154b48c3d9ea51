"""PBM, PGM and PPM. Pillow would cut deep colour to 8 bits, one sample at a time."""

import math
from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray
from PIL import PpmImagePlugin

from zsl_runtime.media.readers.pillow import from_pillow
from zsl_runtime.media.readers.raster import Raster, read_exactly, strip_rows
from zsl_runtime.media.readers.samples import MODES, Samples


def open_raster(file: BinaryIO) -> Raster:
    image = PpmImagePlugin.PpmImageFile(file)
    decoder, _, start, layout = image.tile[0]
    if decoder == "ppm_plain" or image.mode not in ("L", "I", "RGB"):
        return from_pillow(image)
    full_scale = layout[1] if isinstance(layout, tuple) else 65535 if image.mode == "I" else 255
    dtype, row = np.dtype(">u2" if full_scale > 255 else "u1"), (image.width, len(image.getbands()))
    row_bytes = math.prod(row) * dtype.itemsize

    def strips() -> Iterator[NDArray[Any]]:
        for top, bottom in strip_rows(image.size):
            rows = read_exactly(file, start + top * row_bytes, (bottom - top) * row_bytes)
            yield np.frombuffer(rows, dtype).reshape(-1, *row)

    return Raster(image.size, Samples(image.size, strips, MODES[row[1]], full_scale).read)
