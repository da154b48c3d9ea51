"""HEIC and AVIF. Their libraries do not always tell the depth, or that a picture is HDR."""

import io
import struct
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import BinaryIO

from PIL import AvifImagePlugin

from zsl_runtime.core.errors import ImageError
from zsl_runtime.media.colour import colour_space
from zsl_runtime.media.hdr import Cicp
from zsl_runtime.media.readers.boxes import Fields, boxes
from zsl_runtime.media.readers.pillow import from_pillow
from zsl_runtime.media.readers.raster import Raster

_DECODER_BYTES, _DEEP_DECODER_BYTES = 2, 4  # for each sample, as benchmarks/performance/large_photos.py finds
_PHONE_DECODER_BYTES = 3  # for each pixel of an opaque HEIC in 8 bits and 4:2:0
_MOST_PROPERTIES = 0x7FFF  # that the format can number
_AV1_IS_DEEP = 0x40


def open_raster(file: BinaryIO) -> Raster:
    content = file.read()
    if b"avi" in bytes(_child(memoryview(content), b"ftyp")):
        image = AvifImagePlugin.AvifImageFile(io.BytesIO(content))
    else:
        from pillow_heif import HeifImageFile  # which loads a library under the GPL

        image = HeifImageFile(io.BytesIO(content))
        _check_whole(content)
    meta = _child(memoryview(content), b"meta")[4:]
    properties = list(islice(boxes(_child(_child(meta, b"iprp"), b"ipco")), _MOST_PROPERTIES))
    is_deep = image.info.get("bit_depth", 8) > 8 or any(
        kind == b"av1C" and body[2] & _AV1_IS_DEEP for kind, body in properties
    )
    bands = 4 if image.has_transparency_data else 3
    usual = _PHONE_DECODER_BYTES if (bands, image.info.get("chroma")) == (3, 420) else bands * _DECODER_BYTES
    raster = from_pillow(image, bands * _DEEP_DECODER_BYTES if is_deep else usual)
    for kind, body in (properties[place - 1] for place in _primary_places(meta) if place):
        if (kind, bytes(body[:4])) == (b"colr", b"nclx"):
            return replace(raster, colours=colour_space(None, Cicp(body[5], body[7])) or raster.colours)
    return raster


def _check_whole(content: bytes) -> None:
    """libheif would leave the missing tiles of a cut-off file blank."""
    start = 0
    for kind, body in boxes(memoryview(content)):
        length, long_length = struct.unpack(">I4xQ", content[start : start + 16].ljust(16))
        if kind == b"mdat" and start + (long_length if length == 1 else length) > len(content):
            raise ImageError("the image is cut off")
        start += (16 if length == 1 else 8) + len(body)


def _child(parent: memoryview, wanted: bytes) -> memoryview:
    return next((body for kind, body in boxes(parent) if kind == wanted), parent[:0])


def _primary_places(meta: memoryview) -> Iterator[int]:
    """Which properties are the main picture's, counted from 1. A gain map has a colour space of its own."""
    primary = int.from_bytes(_child(meta, b"pitm")[4:], "big")
    for fields in (Fields(body) for kind, body in boxes(_child(meta, b"iprp")) if kind == b"ipma"):
        length, mask = (2, 0x7FFF) if fields.flags & 1 else (1, 0x7F)
        for _ in range(fields.next(4)):
            item = fields.next(4 if fields.version else 2)
            places = [fields.next(length) & mask for _ in range(fields.next(1))]
            if item == primary:
                yield from places
