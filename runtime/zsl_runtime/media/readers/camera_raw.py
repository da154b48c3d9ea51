"""Camera RAW, through LibRaw: the camera's own preview if that is sharp enough, and else developed."""

import io
import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

import rawpy
from PIL import Image, JpegImagePlugin

from zsl_runtime.core.errors import ImageError
from zsl_runtime.media.capture_time import iso_time, tiff_time
from zsl_runtime.media.jpeg.loading import load_jpeg, reduction_for
from zsl_runtime.media.orientation import TURNS_BY_FLIP
from zsl_runtime.media.readers.raster import Crop, Raster, Size, crop_image


def open_raster(file: BinaryIO) -> Raster:
    file.seek(0)
    with _naming_the_format():
        raw = rawpy.imread(file)
        size, flip = (raw.sizes.width, raw.sizes.height), raw.sizes.flip

    def read(crop: Crop) -> Image.Image:
        with _naming_the_format():
            return crop_image(_preview(raw, size, crop) or _developed(raw, crop), size, crop)

    return Raster(size, read, TURNS_BY_FLIP[flip], taken=tiff_time(file) or _shooting_time(raw))


def _shooting_time(raw: rawpy.RawPy) -> str | None:
    """LibRaw takes the camera's clock for this machine's, and rawpy turns that back."""
    with suppress(rawpy.LibRawError, OSError, OverflowError, ValueError):
        if (moment := raw.other.timestamp).timestamp() > 0:
            return iso_time(moment.isoformat())
    return None


def _preview(raw: rawpy.RawPy, size: Size, crop: Crop) -> Image.Image | None:
    with suppress(rawpy.LibRawError, OSError, SyntaxError):
        preview = raw.extract_thumb()
        if isinstance(preview.data, bytes):
            jpeg = JpegImagePlugin.JpegImageFile(file := io.BytesIO(preview.data))
            across, down = jpeg.width / size[0], jpeg.height / size[1]
            if math.isclose(across, down, rel_tol=0.02) and across * crop.shrinkage >= 1:
                return load_jpeg(file, jpeg, reduction_for(across * crop.shrinkage, jpeg.size))
    return None


def _developed(raw: rawpy.RawPy, crop: Crop) -> Image.Image:
    return Image.fromarray(raw.postprocess(half_size=crop.shrinkage >= 2, use_camera_wb=True, user_flip=0))


@contextmanager
def _naming_the_format() -> Iterator[None]:
    try:
        yield
    except rawpy.LibRawError as error:
        raise ImageError(
            "a camera RAW file that is damaged, or of a kind that LibRaw cannot read; export it as a JPEG"
        ) from error
