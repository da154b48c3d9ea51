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
from zsl_runtime.media.readers.raster import Raster, Size

_HALF_SIZE_BYTES, _DETAIL_BYTES = 12, 12  # for each of the sensor's pixels, to develop it


def open_raster(file: BinaryIO) -> Raster:
    file.seek(0)
    with _naming_the_format():
        raw = rawpy.imread(file)
        size, flip = (raw.sizes.width, raw.sizes.height), raw.sizes.flip

    def load(shrinkage: float) -> Image.Image:
        with _naming_the_format():
            return _preview(raw, size, shrinkage) or _developed(raw, shrinkage)

    taken = tiff_time(file)
    return Raster(
        size,
        load,
        _HALF_SIZE_BYTES * math.prod(size) + file.seek(0, io.SEEK_END),
        TURNS_BY_FLIP[flip],
        taken=taken,
        detail_memory=_DETAIL_BYTES * math.prod(size),
        unpack_taken=None if taken else lambda: _shooting_time(raw),
    )


def _shooting_time(raw: rawpy.RawPy) -> str | None:
    """LibRaw takes the camera's clock for this machine's, and rawpy turns that back."""
    with suppress(rawpy.LibRawError, OSError, OverflowError, ValueError):
        if (moment := raw.other.timestamp).timestamp() > 0:
            return iso_time(moment.isoformat())
    return None


def _preview(raw: rawpy.RawPy, size: Size, shrinkage: float) -> Image.Image | None:
    with suppress(rawpy.LibRawError, OSError, SyntaxError):
        preview = raw.extract_thumb()
        if isinstance(preview.data, bytes):
            jpeg = JpegImagePlugin.JpegImageFile(file := io.BytesIO(preview.data))
            across, down = jpeg.width / size[0], jpeg.height / size[1]
            if math.isclose(across, down, rel_tol=0.02) and across * shrinkage >= 1:
                return load_jpeg(file, jpeg, reduction_for(across * shrinkage, jpeg.size))
    return None


def _developed(raw: rawpy.RawPy, shrinkage: float) -> Image.Image:
    return Image.fromarray(raw.postprocess(half_size=shrinkage >= 2, use_camera_wb=True, user_flip=0))


@contextmanager
def _naming_the_format() -> Iterator[None]:
    try:
        yield
    except rawpy.LibRawError as error:
        raise ImageError(
            "a camera RAW file that is damaged, or of a kind that LibRaw cannot read; export it as a JPEG"
        ) from error
