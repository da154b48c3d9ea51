"""Chooses a file's reader by its first bytes.

`Image.open` would apply the host program's limit on pixels, and some of its formats start other programs.
"""

import re
from importlib import import_module
from typing import BinaryIO

from zsl_runtime.core.errors import ImageError
from zsl_runtime.media.readers.raster import Raster

UNKNOWN_FORMAT = "not an image in a supported format, or its header is damaged"

# Each names a module, imported when it is first needed, with an `open_raster`. The first match counts.
_READERS = re.compile(
    rb"(?P<png>\x89PNG\r\n\x1a\n)"
    rb"|(?P<gif>GIF8[79]a)"
    rb"|(?P<bmp>BM)"
    rb"|(?P<pnm>P[1-6f])"
    rb"|(?P<webp>RIFF....WEBPVP8[ LX])"
    rb"|(?P<camera_raw>II\*\0....CR|II(RO|RS|U\0)|MMOR|FUJIFILM|FOVb|\0MRM|II....HEAPCCDR|....ftypcrx )"
    rb"|(?P<tiff>II[*+]\0|MM\0[*+])"
    rb"|(?P<heif>....ftyp(avi[fs]|he[iv][cxms]|mif1|msf1))"
    rb"|(?P<jpeg_2000>\xff\x4f\xff\x51|\0\0\0\x0cjP  )"
    rb"|(?P<jpeg_xl>\xff\x0a|\0\0\0\x0cJXL )",
    re.DOTALL,
)


def open_raster(file: BinaryIO) -> Raster:
    """For any format but JPEG."""
    file.seek(0)
    if not (match := _READERS.match(file.read(16))):
        raise ImageError(UNKNOWN_FORMAT)
    file.seek(0)
    reader = import_module(f"{__package__}.{match.lastgroup}")
    raster: Raster = reader.open_raster(file)
    return raster
