"""PNG. Pillow cuts 16-bit colour to 8 bits, knows no HDR, and decodes the pixels to find the metadata."""

import io
import logging
import struct
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray
from PIL import Image, PngImagePlugin

from zsl_runtime.media.colour import colour_space
from zsl_runtime.media.hdr import Cicp
from zsl_runtime.media.readers.pillow import from_pillow
from zsl_runtime.media.readers.raster import Raster, memory_of
from zsl_runtime.media.readers.samples import MODES, Samples

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_BANDS = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}  # by colour type
_GREY = 0
_METADATA, _TEXTS = (b"PLTE", b"tRNS", b"cICP", b"eXIf", b"iCCP"), (b"tEXt", b"zTXt", b"iTXt")
_EXIF_TEXTS = (b"exif", b"Raw profile type exif", b"XML:com.adobe.xmp")

logging.getLogger("imagecodecs").addHandler(logging.NullHandler())  # it warns of every interlaced picture


def open_raster(file: BinaryIO) -> Raster:
    width, height, depth, colour_type = struct.unpack(">16xIIBB", file.read(26))
    size, metadata = (width, height), _metadata(file)
    one_pixel = _one_pixel(depth, colour_type, metadata)
    key = one_pixel.info.get("transparency")
    if key is not None and colour_type == _GREY and depth in (2, 4):
        key *= 255 // (2**depth - 1)  # Pillow brings the levels to 8 bits, but not the transparent one
    codes = Cicp(*metadata[b"cICP"][1][:2]) if b"cICP" in metadata else None
    bands = _BANDS[colour_type]
    samples = Samples(MODES[bands], 65535, is_hdr=bool(codes and codes.is_hdr), transparent=key)

    def load(shrinkage: float) -> Image.Image:
        if depth == 16:
            return samples.picture_of(_deep_samples(file, (height, width, bands)))
        image = PngImagePlugin.PngImageFile(_without_metadata(file))
        image.load()
        if key is not None:
            image.info["transparency"] = key
        return image

    if depth == 16:
        memory = 2 * bands * width * height + samples.memory(size)
    else:
        memory = memory_of(size, one_pixel.mode, key is not None)
    raster = from_pillow(one_pixel)
    colours = colour_space(None, codes) or raster.colours
    return replace(raster, size=size, load=load, memory=memory, colours=colours)


def _chunks(file: BinaryIO) -> Iterator[tuple[bytes, int]]:
    """Each one's kind and length, with `file` at its body."""
    place = file.seek(len(_SIGNATURE))
    while len(start := file.read(8)) == 8 and start[4:].isalpha() and start[4:] != b"IEND":
        length, kind = struct.unpack(">I4s", start)
        yield kind, length
        place = file.seek(place + 12 + length)


def _chunk(kind: bytes, body: bytes = b"") -> bytes:
    return struct.pack(">I4s", len(body), kind) + body + struct.pack(">I", zlib.crc32(kind + body))


def _metadata(file: BinaryIO) -> dict[bytes, tuple[bytes, bytes]]:
    """The kind and body of the chunks that matter, by their kind or a text's keyword."""
    found = {}
    for kind, length in _chunks(file):
        if kind in _METADATA:
            found[kind] = kind, file.read(length)
        elif kind in _TEXTS and (keyword := (body := file.read(length)).partition(b"\0")[0]) in _EXIF_TEXTS:
            found[keyword] = kind, body
    return {name: chunk for name, chunk in found.items() if not _inflates_too_far(*chunk)}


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


def _one_pixel(depth: int, colour_type: int, metadata: dict[bytes, tuple[bytes, bytes]]) -> Image.Image:
    """A picture that costs nothing to decode, for Pillow to read the metadata of."""
    header = b"IHDR", struct.pack(">IIBBxxx", 1, 1, depth, colour_type)
    chunks = [header, *metadata.values(), (b"IDAT", zlib.compress(bytes(9))), (b"IEND", b"")]
    return PngImagePlugin.PngImageFile(io.BytesIO(_SIGNATURE + b"".join(_chunk(*chunk) for chunk in chunks)))


def _deep_samples(file: BinaryIO, shape: tuple[int, int, int]) -> NDArray[np.uint16]:
    from imagecodecs import png_decode

    content = np.array(_without_metadata(file).getbuffer())
    samples = np.empty(shape if shape[2] > 1 else shape[:2], np.uint16)
    try:
        png_decode(content.data, out=samples)  # type: ignore[arg-type]  # it takes any buffer
    except Exception:  # it then never lets go of either array, so they are emptied
        for array in (content, samples):
            array.resize(0, refcheck=False)
        raise
    return samples


def _without_metadata(file: BinaryIO) -> io.BytesIO:
    bare = io.BytesIO()
    bare.write(_SIGNATURE)
    for kind, length in _chunks(file):
        if kind in (b"IHDR", b"PLTE", b"IDAT"):
            file.seek(-8, io.SEEK_CUR)
            bare.write(file.read(12 + length))
    bare.write(_chunk(b"IEND"))
    bare.seek(0)
    return bare
