"""Writes the kinds of picture file that Pillow cannot, as bytes."""

import io
import struct
import zlib

import imagecodecs
import numpy as np
import tifffile
from PIL import Image
from skimage import data

CAT = np.asarray(Image.fromarray(data.chelsea()).resize((96, 64)))


def saved(pixels, file_format, **options):
    file = io.BytesIO()
    (pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)).save(
        file, file_format, **options
    )
    return file.getvalue()


def tiff(samples, **options):
    file = io.BytesIO()
    tifffile.imwrite(file, samples, **options)
    return file.getvalue()


def pnm(samples, white=65535):
    header = f"P{6 if samples.ndim == 3 else 5} {samples.shape[1]} {len(samples)} {white}\n"
    return header.encode() + samples.astype(">u2").tobytes()


def png_chunk(kind, body):
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))


def png(samples, *chunks):
    content = imagecodecs.png_encode(np.ascontiguousarray(samples))
    return content[:33] + b"".join(chunks) + content[33:]


def interlaced_png(samples):
    """RGB."""
    passes = [
        (0, 0, 8, 8),
        (4, 0, 8, 8),
        (0, 4, 4, 8),
        (2, 0, 4, 4),
        (0, 2, 2, 4),
        (1, 0, 2, 2),
        (0, 1, 1, 2),
    ]
    stored = samples.astype(samples.dtype.newbyteorder(">"))
    rows = [
        b"\0" + row.tobytes()
        for x, y, across, down in passes
        for row in stored[y::down, x::across]
        if row.size
    ]
    header = struct.pack(">IIBBBBB", samples.shape[1], len(samples), 8 * samples.itemsize, 2, 0, 0, 1)
    chunks = [(b"IHDR", header), (b"IDAT", zlib.compress(b"".join(rows))), (b"IEND", b"")]
    return b"\x89PNG\r\n\x1a\n" + b"".join(png_chunk(*chunk) for chunk in chunks)


def orientation_tag(orientation):
    exif = Image.Exif()
    exif[274] = orientation
    return exif.tobytes()
