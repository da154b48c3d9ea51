"""Chooses a file's reader by its first bytes.

`Image.open` would apply the host program's limit on pixels, and some of its formats start other programs.
"""

import os
import re
from dataclasses import replace
from importlib import import_module
from typing import BinaryIO

from zsl_runtime.core.errors import ImageError
from zsl_runtime.media.memory import MAX_BYTES, decoding_memory
from zsl_runtime.media.readers.raster import MAX_PIXELS, Raster

UNKNOWN_FORMAT = "not an image in a supported format, or its header is damaged"

# Each names a module, imported when it is first needed, with an `open_raster`. The first match counts.
_READERS = re.compile(
    rb"(?P<png>\x89PNG\r\n\x1a\n)"
    rb"|(?P<pillow>GIF8[79]a|BM|RIFF....WEBPVP8[ LX])"
    rb"|(?P<pnm>P[1-6f])"
    rb"|(?P<camera_raw>II\*\0....CR|II(RO|RS|U\0)|MMOR|FUJIFILM|FOVb|\0MRM|II....HEAPCCDR|....ftypcrx )"
    rb"|(?P<tiff>II[*+]\0|MM\0[*+])"
    rb"|(?P<heif>....ftyp(avi[fs]|he[iv][cxms]|mif1|msf1))"
    rb"|(?P<jpeg_2000>\xff\x4f\xff\x51|\0\0\0\x0cjP  )"
    rb"|(?P<jpeg_xl>\xff\x0a|\0\0\0\x0cJXL )",
    re.DOTALL,
)


def open_raster(file: BinaryIO) -> Raster:
    """For any format but JPEG. By its header, a picture that would take too much memory is refused."""
    file.seek(0)
    if not (match := _READERS.match(file.read(16))):
        raise ImageError(UNKNOWN_FORMAT)
    reader = import_module(f"{__package__}.{match.lastgroup}")

    def opened() -> Raster:
        file.seek(0)
        raster: Raster = reader.open_raster(file)
        return raster

    held = 2 * file.seek(0, os.SEEK_END)  # most libraries hold the file, and a copy
    file_memory = 0 if match.lastgroup == "tiff" else held  # which may have any number of other pages
    decoding_memory.check(file_memory, MAX_BYTES)
    if match[0].startswith(b"GIF"):
        held += MAX_PIXELS  # Pillow may paint the background as it opens one
    with decoding_memory.reserved(int(min(held, decoding_memory.limit))):
        raster = opened()
        needs_unpacking = raster.unpack_taken is not None
        # It is opened again for its pixels, so that it holds no memory while it waits for its turn.
        raster = replace(
            raster,
            load=lambda shrinkage: opened().load(shrinkage),
            memory=raster.memory + file_memory,
            unpack_taken=None,
        )
    decoding_memory.check(raster.memory, MAX_BYTES)
    if needs_unpacking:
        with decoding_memory.reserved(raster.memory):
            return replace(raster, taken=_unpacked_time(opened()))
    return raster


def _unpacked_time(raster: Raster) -> str | None:
    return raster.unpack_taken() if raster.unpack_taken else None
