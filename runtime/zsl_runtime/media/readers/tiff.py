"""TIFF. Pillow reads the plain kinds, and tifffile those that are deep, large or have more bands."""

import logging
import math
import re
from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray
from PIL import TiffImagePlugin
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TiffFile, TiffPage

from zsl_runtime.core.errors import ImageError
from zsl_runtime.media.capture_time import tiff_time
from zsl_runtime.media.colour import colour_space
from zsl_runtime.media.hdr import Cicp
from zsl_runtime.media.orientation import TURNS
from zsl_runtime.media.readers.pillow import from_pillow
from zsl_runtime.media.readers.raster import (
    Raster,
    array_strips,
    check_size,
    is_large,
    read_exactly,
    strip_rows,
)
from zsl_runtime.media.readers.samples import Samples

_MODES: dict[int, str] = {
    PHOTOMETRIC.MINISWHITE: "L",
    PHOTOMETRIC.MINISBLACK: "L",
    PHOTOMETRIC.PALETTE: "P",
    PHOTOMETRIC.RGB: "RGB",
    PHOTOMETRIC.SEPARATED: "CMYK",
}
_ALPHAS: dict[int, str] = {EXTRASAMPLE.UNASSALPHA: "A", EXTRASAMPLE.ASSOCALPHA: "a"}
_SENSOR_DATA = (PHOTOMETRIC.CFA, PHOTOMETRIC.LINEAR_RAW)
_GDAL_COLOUR = re.compile(r'sample="(\d+)" role="(?:colorinterp|description)">(red|green|blue)<')
_MOST_BANDS_AS_COLUMNS = 16

logging.getLogger("tifffile").addHandler(logging.NullHandler())  # real faults are raised as well


def open_raster(file: BinaryIO) -> Raster:
    tiff = TiffFile(file, name="picture.tif")  # some endings change how it reads
    if not tiff.pages:
        raise ImageError("the TIFF file is cut off, or holds no picture")
    page = tiff.pages.first
    if page.is_dng or any(part.photometric in _SENSOR_DATA for part in (page, *(page.pages or ()))):
        from zsl_runtime.media.readers import camera_raw

        return camera_raw.open_raster(file)
    size = page.imagewidth, page.imagelength
    check_size(size)
    if tiff.is_shaped and page.ndim == 2 and size[0] <= _MOST_BANDS_AS_COLUMNS < len(tiff.pages):
        raise _too_many_bands(size[0])  # tifffile writes such an array as a page for each row
    is_jpeg = (page.photometric, page.compression) == (PHOTOMETRIC.YCBCR, COMPRESSION.JPEG)
    mode = "RGB" if is_jpeg else _MODES.get(page.photometric)
    is_plain = page.dtype in (np.uint8, np.bool_) and (mode == "P" or page.samplesperpixel == len(mode or ""))
    if mode is None or (is_plain and not is_large(size)):
        file.seek(0)
        return from_pillow(TiffImagePlugin.TiffImageFile(file))
    colours = colour_space(page.iccprofile)
    samples = _samples(file, page, mode, isinstance(colours, Cicp))
    return Raster(size, samples.read, TURNS.get(page.tags.valueof("Orientation")), colours, tiff_time(file))


def _samples(file: BinaryIO, page: TiffPage, mode: str, is_hdr: bool) -> Samples:
    size = page.imagewidth, page.imagelength
    if mode == "P":
        colour_map = np.asarray(page.colormap).T
        palette = (colour_map >> 8 if colour_map.max() > 255 else colour_map).astype(np.uint8)
        return Samples(
            size, lambda: (palette.take(s[..., 0], axis=0) for s in _strips(file, page)), "RGB", 255
        )
    mode, bands = _shown_bands(page, mode)
    no_data = page.tags.valueof("GDAL_NODATA")
    return Samples(
        size,
        lambda: (strip.take(bands, axis=2) for strip in _strips(file, page)),
        mode,
        {"f": 1, "i": 65535}.get(np.dtype(page.dtype).kind, 2**page.bitspersample - 1),
        is_hdr=is_hdr,
        is_negative=page.photometric == PHOTOMETRIC.MINISWHITE,
        no_data=None if no_data is None else page.nodata,
    )


def _shown_bands(page: TiffPage, mode: str) -> tuple[str, list[int]]:
    """Survey and science tools call every band grey. As in their viewers, the first three are then RGB."""
    count = page.samplesperpixel
    kinds = page.extrasamples or [EXTRASAMPLE.UNASSALPHA] * (mode == "RGB" and count == 4)
    alphas = {band: _ALPHAS[kind] for band, kind in enumerate(kinds, count - len(kinds)) if kind in _ALPHAS}
    bands = list(range(len(mode)))
    if mode == "L" and count - len(alphas) >= 3:
        found = _GDAL_COLOUR.findall(page.tags.valueof("GDAL_METADATA", "").lower())
        named = {colour: int(band) for band, colour in found}
        if len(named) < 3 and count - len(alphas) > 4:
            raise _too_many_bands(count)
        mode, bands = "RGB", [named["red"], named["green"], named["blue"]] if len(named) == 3 else [0, 1, 2]
    if alphas and mode != "CMYK":
        return mode + alphas[min(alphas)], [*bands, min(alphas)]
    return mode, bands


def _too_many_bands(count: int) -> ImageError:
    return ImageError(
        f"the TIFF file has {count} bands and does not say which are red, green and blue; save those three"
    )


def _strips(file: BinaryIO, page: TiffPage) -> Iterator[NDArray[Any]]:
    """(rows, width, bands)."""
    return _uncompressed_strips(file, page) if page.is_final else _decoded_strips(file, page)


def _uncompressed_strips(file: BinaryIO, page: TiffPage) -> Iterator[NDArray[Any]]:
    """Such a file often has its whole picture as one segment."""
    planes, depth, height, width, bands = page.shaped
    dtype = np.dtype(page.dtype).newbyteorder(page.parent.byteorder)
    row_bytes = width * bands * dtype.itemsize
    for top, bottom in strip_rows((width, height)):
        starts = (page.dataoffsets[0] + (plane * depth * height + top) * row_bytes for plane in range(planes))
        parts = (
            np.frombuffer(read_exactly(file, start, (bottom - top) * row_bytes), dtype) for start in starts
        )
        yield np.dstack([part.reshape(-1, width, bands) for part in parts])


def _decoded_strips(file: BinaryIO, page: TiffPage) -> Iterator[NDArray[Any]]:
    planes, _, height, width, _ = page.shaped
    rows, columns = (page.tilelength, page.tilewidth) if page.is_tiled else (page.rowsperstrip, width)
    down, across = math.ceil(height / rows), math.ceil(width / columns)

    def segment(index: int) -> NDArray[Any]:
        data = read_exactly(file, page.dataoffsets[index], page.databytecounts[index])
        decoded, _, shape = page.decode(data or None, index, jpegtables=page.jpegtables)
        return np.full(shape[1:], page.nodata, page.dtype) if decoded is None else decoded[0]

    def joined(parts: list[NDArray[Any]], axis: int) -> NDArray[Any]:
        return np.concatenate(parts, axis) if len(parts) > 1 else parts[0]  # one may be the whole picture

    for row in range(down):
        firsts = ((plane * down + row) * across for plane in range(planes))
        strip = joined([joined([*map(segment, range(first, first + across))], 1) for first in firsts], 2)
        yield from array_strips(strip[: height - row * rows, :width])
