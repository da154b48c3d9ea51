"""PNG. Pillow cuts 16-bit colour to 8 bits, knows no HDR, and holds a large picture whole."""

import io
import math
import struct
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import BinaryIO, NamedTuple

import numpy as np
from PIL import Image, PngImagePlugin

from zsl_runtime.core.arrays import Pixels
from zsl_runtime.core.errors import ImageError
from zsl_runtime.media.colour import colour_space
from zsl_runtime.media.hdr import Cicp
from zsl_runtime.media.readers.pillow import from_pillow
from zsl_runtime.media.readers.raster import (
    Crop,
    Raster,
    check_size,
    crop_strips,
    is_large,
    strip_rows,
)
from zsl_runtime.media.readers.samples import MODES, Samples

SIGNATURE = b"\x89PNG\r\n\x1a\n"

_BANDS = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}  # by colour type
_GREY, _PALETTE = 0, 3
# The first column and row of an interlaced picture's passes, and their steps.
_PASSES = ((0, 0, 8, 8), (4, 0, 8, 8), (0, 4, 4, 8), (2, 0, 4, 4), (0, 2, 2, 4), (1, 0, 2, 2), (0, 1, 1, 2))
_METADATA = (b"PLTE", b"tRNS", b"cICP", b"eXIf", b"iCCP", b"tEXt", b"zTXt", b"iTXt")
_READ_BYTES = 1 << 16


class _Header(NamedTuple):
    width: int
    height: int
    depth: int
    colour_type: int
    is_interlaced: bool = False

    def row_bytes(self, width: int) -> int:
        return math.ceil(width * self.depth * _BANDS[self.colour_type] / 8)

    def file_with(self, compressed: bytes, metadata: Iterable[tuple[bytes, bytes]] = ()) -> bytes:
        chunks = [(b"IHDR", struct.pack(">IIBBxx?", *self)), *metadata, (b"IDAT", compressed), (b"IEND", b"")]
        return SIGNATURE + b"".join(
            struct.pack(">I4s", len(body), kind)
            + body
            + struct.pack(">I", zlib.crc32(body, zlib.crc32(kind)))
            for kind, body in chunks
        )


def open_raster(file: BinaryIO) -> Raster:
    header = _Header(*struct.unpack(">16xIIBBxx?", file.read(29)))
    size = header.width, header.height
    check_size(size)
    metadata = [(kind, file.read(length)) for kind, length in _chunks(file) if kind in _METADATA]
    readable = [chunk for chunk in metadata if not _inflates_too_far(*chunk)]
    codes = next((Cicp(*body[:2]) for kind, body in metadata if kind == b"cICP"), None)
    if header.depth < 16 and not is_large(size):
        if len(readable) < len(metadata):
            file = io.BytesIO(header.file_with(b"".join(_compressed(file)), readable))
        file.seek(0)
        image = PngImagePlugin.PngImageFile(file)
        image.load()
        _scale_colour_key(image, header)
        raster = from_pillow(image)
    else:
        raster = _in_strips(file, header, readable, bool(codes and codes.is_hdr))
    return replace(raster, colours=colour_space(None, codes) or raster.colours)


def _chunks(file: BinaryIO) -> Iterator[tuple[bytes, int]]:
    """Each one's kind and length, with `file` at its body."""
    place = file.seek(len(SIGNATURE))
    while len(start := file.read(8)) == 8 and start[4:].isalpha() and start[4:] != b"IEND":
        length, kind = struct.unpack(">I4s", start)
        yield kind, length
        place = file.seek(place + 12 + length)


def _compressed(file: BinaryIO) -> Iterator[bytes]:
    for kind, length in _chunks(file):
        if kind == b"IDAT":
            yield from (
                file.read(min(_READ_BYTES, length - start)) for start in range(0, length, _READ_BYTES)
            )


def _inflates_too_far(kind: bytes, body: bytes) -> bool:
    """Pillow would refuse the whole file, yet editors write megabytes of XMP."""
    value = body.partition(b"\0")[2]
    if kind == b"iTXt" and value.startswith(b"\1"):
        value = b"\0" + value[2:].split(b"\0", 2)[-1]
    elif kind not in (b"zTXt", b"iCCP"):
        return False
    inflater = zlib.decompressobj()
    with suppress(zlib.error):
        inflater.decompress(value[1:], PngImagePlugin.MAX_TEXT_CHUNK)
    return bool(inflater.unconsumed_tail)


def _scale_colour_key(image: Image.Image, header: _Header) -> None:
    """Pillow brings 2 and 4 bits of grey to 8, but leaves the transparent level as the file has it."""
    if header.colour_type == _GREY and header.depth in (2, 4) and "transparency" in image.info:
        image.info["transparency"] *= 255 // (2**header.depth - 1)


def _in_strips(file: BinaryIO, header: _Header, metadata: list[tuple[bytes, bytes]], is_hdr: bool) -> Raster:
    size = header.width, header.height
    # Pillow reads the metadata, as that of a picture of one pixel.
    one_pixel = header._replace(width=1, height=1).file_with(
        zlib.compress(bytes(1 + header.row_bytes(1))), metadata
    )
    stand_in = PngImagePlugin.PngImageFile(io.BytesIO(one_pixel))
    raw_mode = stand_in.tile[0].args
    _scale_colour_key(stand_in, header)

    def image_of(rows: Pixels) -> Image.Image:
        strip = Image.frombytes(stand_in.mode, (header.width, len(rows)), rows.tobytes(), "raw", raw_mode)
        strip.info = stand_in.info
        if header.colour_type == _PALETTE:
            strip.putpalette(dict(metadata)[b"PLTE"])
        return strip

    def read(crop: Crop) -> Image.Image:
        if header.depth < 16:
            return crop_strips(map(image_of, _packed_strips(file, header)), size, crop)
        bands = _BANDS[header.colour_type]
        return Samples(
            size,
            lambda: (rows.view(">u2").reshape(len(rows), -1, bands) for rows in _packed_strips(file, header)),
            MODES[bands],
            65535,
            is_hdr=is_hdr,
            transparent=stand_in.info.get("transparency"),
        ).read(crop)

    return replace(from_pillow(stand_in), size=size, read=read)


def _packed_strips(file: BinaryIO, header: _Header) -> Iterator[Pixels]:
    """(rows, bytes of a row), as they were before filtering and compression."""
    data, (width, height) = _Inflater(file), header[:2]
    if not header.is_interlaced:
        yield from _unfiltered(data, header)
    elif is_large((width, height)):  # the last pass alone has every second row
        for left, top, across, down in _PASSES[:-1]:
            for _ in range(top, height, down):
                data.read(1 + header.row_bytes(len(range(left, width, across))))
        for rows in _unfiltered(data, header._replace(height=height // 2)):
            yield rows.repeat(2, axis=0)
        yield rows[-1:]  # for an odd height
    else:
        pixels = np.empty((height, width, header.row_bytes(1)), np.uint8)
        for part in (pixels[top::down, left::across] for left, top, across, down in _PASSES):
            if part.size:
                strips = _unfiltered(data, header._replace(width=part.shape[1], height=len(part)))
                part[:] = np.concatenate([*strips]).reshape(part.shape)
        yield pixels.reshape(height, -1)


def _unfiltered(data: "_Inflater", header: _Header) -> Iterator[Pixels]:
    """libpng undoes the filters of each strip, given as a file that starts with the row above it."""
    from imagecodecs import png_decode

    size, row_bytes = (header.width, header.height), header.row_bytes(header.width)
    if header.depth < 8 or header.colour_type == _PALETTE:  # filtered as single bytes
        header = _Header(row_bytes, 0, 8, _GREY)
    above = bytes(row_bytes)
    for top, bottom in strip_rows(size):
        filtered = b"\0" + above + data.read((bottom - top) * (1 + row_bytes))
        strip = header._replace(height=1 + bottom - top, is_interlaced=False)
        samples = png_decode(strip.file_with(zlib.compress(filtered, 0)))[1:]
        rows = (
            samples.astype(samples.dtype.newbyteorder(">"), copy=False)
            .reshape(bottom - top, -1)
            .view(np.uint8)
        )
        above = rows[-1].tobytes()
        yield rows


class _Inflater:
    """The picture's data, inflated as far as it is read."""

    def __init__(self, file: BinaryIO) -> None:
        self._zlib = zlib.decompressobj()
        self._pieces = _compressed(file)

    def read(self, count: int) -> bytearray:
        data = bytearray()
        while len(data) < count:
            piece = self._zlib.unconsumed_tail or next(self._pieces, b"")
            more = self._zlib.decompress(piece, count - len(data))
            if not (more or piece):
                raise ImageError("the image is cut off")
            data += more
        return data
