"""TIFF. Pillow reads the plain kinds, and tifffile those that are deep, large or have more bands."""

import logging
import math
import re
from dataclasses import replace
from typing import BinaryIO

import numpy as np
from PIL import Image, TiffImagePlugin
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TiffFile, TiffPage

from zsl_runtime.core.errors import ImageError
from zsl_runtime.media.capture_time import tiff_time
from zsl_runtime.media.colour import colour_space
from zsl_runtime.media.hdr import Cicp
from zsl_runtime.media.orientation import TURNS
from zsl_runtime.media.readers.pillow import from_pillow
from zsl_runtime.media.readers.raster import Raster, is_large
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
_TURNING_BYTES = 4  # for each pixel, since Pillow turns a TIFF as it loads it
_READ_BYTES = 1 << 20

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
    if tiff.is_shaped and page.ndim == 2 and size[0] <= _MOST_BANDS_AS_COLUMNS < len(tiff.pages):
        raise _too_many_bands(size[0])  # tifffile writes such an array as a page for each row
    turn = TURNS.get(page.tags.valueof("Orientation"))
    is_jpeg = (page.photometric, page.compression) == (PHOTOMETRIC.YCBCR, COMPRESSION.JPEG)
    mode = "RGB" if is_jpeg else _MODES.get(page.photometric)
    is_plain = page.dtype in (np.uint8, np.bool_) and (mode == "P" or page.samplesperpixel == len(mode or ""))
    # A strip or tile is held both packed and unpacked, and can be larger than the picture.
    decoder_memory = sum(page.databytecounts) + 2 * math.prod(page.chunks) * math.ceil(page.bitspersample / 8)
    if mode is None or (is_plain and not is_large(size)):  # Pillow warns of large ones
        file.seek(0)
        raster = from_pillow(TiffImagePlugin.TiffImageFile(file), _TURNING_BYTES * (turn is not None))
        return replace(raster, memory=raster.memory + decoder_memory)
    colours = colour_space(page.iccprofile)
    samples = _samples(page, mode, isinstance(colours, Cicp))

    def load(shrinkage: float) -> Image.Image:
        # (planes, depth, height, width, bands), where either the planes or the bands are one
        array = page.asarray(squeeze=False, maxworkers=1, buffersize=_READ_BYTES)[:, 0]
        return samples.picture_of(np.moveaxis(array, 0, 2).reshape(size[1], size[0], -1))

    memory = page.nbytes + samples.memory(size) + (0 if page.is_final else decoder_memory)
    return Raster(size, load, memory, turn, colours, tiff_time(file))


def _samples(page: TiffPage, mode: str, is_hdr: bool) -> Samples:
    if mode == "P":
        colour_map = np.asarray(page.colormap).T
        palette = (colour_map >> 8 if colour_map.max() > 255 else colour_map).astype(np.uint8)
        return Samples("RGB", 255, shown=lambda rows: palette.take(rows[..., 0], axis=0))
    mode, bands = _shown_bands(page, mode)
    no_data = page.tags.valueof("GDAL_NODATA")
    return Samples(
        mode,
        {"f": 1, "i": 65535}.get(np.dtype(page.dtype).kind, 2**page.bitspersample - 1),
        is_hdr=is_hdr,
        is_negative=page.photometric == PHOTOMETRIC.MINISWHITE,
        no_data=None if no_data is None else page.nodata,
        shown=lambda rows: rows.take(bands, axis=2),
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
