"""Pictures of each format, in the forms that take the most memory to decode. Their files are small."""

import io
import math
import struct
import zlib
from collections.abc import Callable
from functools import partial
from unittest.mock import patch

import imagecodecs
import numpy as np
import pillow_heif
import tifffile
from numpy.typing import NDArray
from PIL import Image

from zsl_runtime.bundle.manifest import ImageRecipe
from zsl_runtime.media.decode import decode
from zsl_runtime.media.memory import decoding_memory
from zsl_runtime.media.readers.raster import MAX_PIXELS

# The first row and column of each pass of an interlaced PNG, and its steps down and across.
_ADAM7 = [(0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4), (2, 0, 4, 2), (0, 1, 2, 2), (1, 0, 2, 1)]


def _stripes(side: int, bits: int = 8, channels: int = 4) -> NDArray:
    """A square, partly transparent if it has four channels."""
    row = np.linspace([0, 1, 0.3, 0.5], [1, 0, 0.6, 1], side)[:, :channels]
    row = row if bits == 32 else row * (2**bits - 1)
    return np.tile(row.astype({8: np.uint8, 32: np.float32}.get(bits, np.uint16)), (side, 1, 1))


def _by_pillow(kind: str, mode: str, side: int, **options: object) -> bytes:
    """Stored sideways, where the format can say so."""
    (exif := Image.Exif())[274] = 6
    picture = Image.fromarray(_stripes(side)[:1]).convert(mode).resize((side, side), Image.Resampling.NEAREST)
    picture.save(file := io.BytesIO(), kind, exif=exif.tobytes(), **options)
    return file.getvalue()


def _interlaced_png(side: int) -> bytes:
    samples, packer = _stripes(side, 16), zlib.compressobj(1)
    rows = (row for top, left, down, across in _ADAM7 for row in samples[top::down, left::across])
    packed = b"".join(packer.compress(b"\0" + row.astype(">u2").tobytes()) for row in rows) + packer.flush()
    chunks = b"IHDR" + struct.pack(">II5B", side, side, 16, 6, 0, 0, 1), b"IDAT" + packed, b"IEND"
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks
    )


def _tiff(bits: int, side: int) -> bytes:
    options = {"photometric": "rgb", "compression": "zstd", "rowsperstrip": side}
    tifffile.imwrite(file := io.BytesIO(), _stripes(side, bits), **options)
    return file.getvalue()


def _heic(mode: str, bits: int, chroma: int, side: int) -> bytes:
    samples = _stripes(side, bits, len(mode.partition(";")[0])).tobytes()
    options = {"chroma": chroma, "enc_params": {"preset": "ultrafast"}}
    pillow_heif.encode(mode, (side, side), samples, file := io.BytesIO(), **options)
    return file.getvalue()


WRITERS: dict[str, Callable[[int], bytes]] = {  # each takes the length of a side
    "baseline.jpg": partial(_by_pillow, "JPEG", "RGB"),
    "progressive.jpg": partial(_by_pillow, "JPEG", "RGB", progressive=True, subsampling="4:4:4"),
    "cmyk.jpg": partial(_by_pillow, "JPEG", "CMYK"),
    "progressive_cmyk.jpg": partial(_by_pillow, "JPEG", "CMYK", progressive=True),
    "alpha.png": partial(_by_pillow, "PNG", "RGBA", compress_level=1),
    "16_bit.png": lambda side: imagecodecs.png_encode(_stripes(side, 16), level=1),
    "interlaced.png": _interlaced_png,
    "palette.gif": partial(_by_pillow, "GIF", "P", transparency=0),
    "lossless.webp": partial(_by_pillow, "WEBP", "RGBA", lossless=True, method=0, quality=0),
    "16_bit.tif": partial(_tiff, 16),
    "float.tif": partial(_tiff, 32),
    "8_bit.heic": partial(_heic, "RGB", 8, 420),
    "10_bit.heic": partial(_heic, "RGBA;16", 16, 444),
    "12_bit.avif": lambda side: imagecodecs.avif_encode(
        _stripes(side, 12), 50, speed=10, bitspersample=12, pixelformat="yuv444"
    ),
    "16_bit.jxl": lambda side: imagecodecs.jpegxl_encode(_stripes(side, 16), lossless=True, effort=1),
    "float.jxl": lambda side: imagecodecs.jpegxl_encode(_stripes(side, 32), distance=3, effort=1),
    "16_bit.jp2": lambda side: imagecodecs.jpeg2k_encode(_stripes(side, 16)),
}


def largest(write: Callable[[int], bytes], most_bytes: int) -> bytes:
    """The picture for which decoding reserves just under `most_bytes`, or else one at the limit on pixels."""
    side, longest, fitting = 2_000, math.isqrt(MAX_PIXELS), {}
    for _ in range(6):  # the memory is not quite in proportion to the pixels
        with patch.object(decoding_memory, "reserved", wraps=decoding_memory.reserved) as reserved:
            decode(content := write(side), ImageRecipe(224, 224, "bilinear"))
        if (share := reserved.call_args.args[0] / most_bytes) <= 1:
            fitting[share] = content
            if share > 0.95 or side == longest:
                break
        side = min(longest, int(side * math.sqrt(0.98 / share)))
    return fitting[max(fitting)]
