"""JPEG XL. imagecodecs gives only the samples, so the rest is read from the header (ISO/IEC 18181-1)."""

import io
import math
from contextlib import suppress
from typing import BinaryIO

import numpy as np
from imagecodecs import BrotliError, JpegxlError, brotli_decode, jpegxl_decode
from PIL import Image

from zsl_runtime.core.errors import ImageError
from zsl_runtime.media.capture_time import tiff_time
from zsl_runtime.media.colour import colour_space
from zsl_runtime.media.hdr import Cicp
from zsl_runtime.media.orientation import TURNS
from zsl_runtime.media.readers.boxes import boxes
from zsl_runtime.media.readers.raster import Raster, Size
from zsl_runtime.media.readers.samples import MODES, Samples

_RATIOS = ((1, 1), (12, 10), (4, 3), (3, 2), (16, 9), (5, 4), (2, 1))
_GREY, _XYB, _CUSTOM = 1, 2, 2
_ALPHA, _SPOT_COLOUR, _COLOUR_FILTER = 0, 2, 5
_DECODER_BYTES = 4  # for each sample, where the file makes libjxl hold a whole frame
_HEADER_BYTES, _MOST_EXIF_BYTES = 1 << 16, 1 << 20


def open_raster(file: BinaryIO) -> Raster:
    content = file.read()
    header = _Header(_start_of_codestream(content))
    colours = colour_space(None, header.codes)

    def load(shrinkage: float) -> Image.Image:
        try:
            samples = np.atleast_3d(jpegxl_decode(content, index=0, keeporientation=True))
        except (JpegxlError, RuntimeError, ValueError) as error:
            raise ImageError("the JPEG XL file is cut off or damaged") from error
        if samples.shape[1::-1] != header.size or samples.shape[2] not in MODES:
            raise ImageError("the JPEG XL file has bands besides colour and transparency; save it as RGB")
        full_scale = 1 if samples.dtype.kind == "f" else 2**header.depth - 1
        return Samples(MODES[samples.shape[2]], full_scale, is_hdr=colours is not None).picture_of(samples)

    sample_bytes = _DECODER_BYTES + (1 if header.depth <= 8 else 2 if header.depth <= 16 else 4)
    memory = math.prod(header.size) * (3 + header.extra_bands) * sample_bytes
    memory += Samples("RGBA" if header.extra_bands else "RGB", 1).memory(header.size)
    return Raster(header.size, load, memory, TURNS.get(header.orientation), colours, _taken(content))


def _taken(content: bytes) -> str | None:
    for kind, body in boxes(memoryview(b"" if content.startswith(b"\xff\x0a") else content)):
        if kind == b"brob" and bytes(body[:4]) == b"Exif":  # compressed, as cjxl writes it
            with suppress(BrotliError, ValueError):
                kind, body = b"Exif", memoryview(brotli_decode(bytes(body[4:]), out=_MOST_EXIF_BYTES))
        if kind == b"Exif":
            return tiff_time(io.BytesIO(body[4 + int.from_bytes(body[:4], "big") :]))
    return None


def _start_of_codestream(content: bytes) -> bytes:
    if content.startswith(b"\xff\x0a"):
        return content[:_HEADER_BYTES]
    parts = ((kind, body) for kind, body in boxes(memoryview(content)) if kind in (b"jxlc", b"jxlp"))
    return b"".join(body[4 * (kind == b"jxlp") : _HEADER_BYTES] for kind, body in parts)


class _Header:
    """Fields must be read in order, also those that are not needed."""

    def __init__(self, start: bytes) -> None:
        self._rest = int.from_bytes(start[2:_HEADER_BYTES], "little")
        self.size, self.orientation, self.depth, self.extra_bands = self._size(), 1, 8, 0
        self.codes: Cicp | None = None
        if self._bits(1):  # all as by default
            return
        if self._bits(1):
            self.orientation = 1 + self._bits(3)
            self._skip_other_sizes_and_animation()
        self.depth = self._depth()
        self._bits(1)
        self.extra_bands = self._number((0, 0), (1, 0), (2, 4), (1, 12))
        for _ in range(self.extra_bands):
            self._skip_extra_channel()
        self._bits(1)
        if not self._bits(1) and not self._bits(1):  # neither sRGB nor an ICC profile
            self.codes = self._colour_encoding()

    def _bits(self, count: int) -> int:
        value, self._rest = self._rest & (1 << count) - 1, self._rest >> count
        return value

    def _number(self, *choices: tuple[int, int]) -> int:
        """Two bits choose an offset, and how many bits are added to it."""
        offset, count = choices[self._bits(2)]
        return offset + self._bits(count)

    def _enum(self) -> int:
        return self._number((0, 0), (1, 0), (2, 4), (18, 6))

    def _size(self) -> Size:
        in_eights = self._bits(1)

        def side() -> int:
            return 8 * (1 + self._bits(5)) if in_eights else self._number((1, 9), (1, 13), (1, 18), (1, 30))

        height, ratio = side(), self._bits(3)
        return height * _RATIOS[ratio - 1][0] // _RATIOS[ratio - 1][1] if ratio else side(), height

    def _skip_other_sizes_and_animation(self) -> None:
        if self._bits(1):  # a size to show it at
            self._size()
        if self._bits(1):  # a preview
            in_eights = self._bits(1)
            side = [(0, count) for count in ((0, 0, 5, 9) if in_eights else (6, 8, 10, 12))]
            self._number(*side)
            if not self._bits(3):
                self._number(*side)
        if self._bits(1):
            for counts in ((0, 0, 10, 30), (0, 0, 8, 10), (0, 3, 16, 32)):
                self._bits(counts[self._bits(2)])
            self._bits(1)

    def _depth(self) -> int:
        is_float = self._bits(1)
        depth = self._number((8, 0), (10, 0), (12, 0), (1, 6))
        self._bits(4 * is_float)
        return depth

    def _skip_extra_channel(self) -> None:
        if self._bits(1):
            return
        kind = self._enum()
        self._depth()
        self._number((0, 0), (3, 0), (4, 0), (1, 3))
        self._bits(8 * self._number((0, 0), (0, 4), (16, 5), (48, 10)))  # its name
        self._bits({_ALPHA: 1, _SPOT_COLOUR: 64}.get(kind, 0))
        if kind == _COLOUR_FILTER:
            self._number((1, 0), (0, 2), (3, 4), (19, 8))

    def _colour_encoding(self) -> Cicp | None:
        model = self._enum()
        if model == _XYB:
            return None
        self._skip_coordinates(2 * (self._enum() == _CUSTOM))  # of white
        primaries = 1 if model == _GREY else self._enum()
        self._skip_coordinates(6 * (primaries == _CUSTOM))
        return None if self._bits(1) else Cicp(primaries, self._enum())  # else a plain gamma

    def _skip_coordinates(self, count: int) -> None:
        for _ in range(count):
            self._bits((19, 19, 20, 21)[self._bits(2)])
