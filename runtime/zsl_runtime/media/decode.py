"""A file, PIL image or array to the pixels that the encoder takes, as a viewer would show them."""

import io
import os
import stat
import struct
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from typing import Any, BinaryIO, cast

import numpy as np
import pillow_heif
from numpy.typing import NDArray
from PIL import Image, ImageFile, JpegImagePlugin

from zsl_runtime.bundle.manifest import ImageRecipe
from zsl_runtime.core.arrays import Pixels
from zsl_runtime.core.errors import ImageError, cause_of
from zsl_runtime.core.forks import ForkSafeLock
from zsl_runtime.core.parallel import allowed_cores
from zsl_runtime.media.colour import to_srgb
from zsl_runtime.media.hdr import Cicp
from zsl_runtime.media.jpeg.loading import load_jpeg, reduction_for, resize_reduced
from zsl_runtime.media.orientation import stored_box, turned, turned_size
from zsl_runtime.media.readers.by_content import UNKNOWN_FORMAT, open_raster
from zsl_runtime.media.readers.pillow import from_pillow
from zsl_runtime.media.readers.raster import Box, Crop, Raster, Size, crop_image, is_large
from zsl_runtime.media.region import Region
from zsl_runtime.media.transparency import opaque

_ExactBox = tuple[float, float, float, float]

# Raise this when a file would decode to other pixels, so that cached vectors are not reused.
DECODING_VERSION = 3

# Formats of which Pillow can lose the depth or the colour space.
_READ_FROM_THE_FILE = ("PNG", "TIFF", "PPM", "AVIF", "JPEG2000")
# A large photo can take several hundred megabytes, so only half of the cores decode one at a time.
_large_photos = ForkSafeLock(max(1, allowed_cores() // 2))

pillow_heif.register_heif_opener()  # so that the caller can pass a HEIC photo as a PIL image


def decode(
    content: str | bytes | Image.Image | NDArray[Any], recipe: ImageRecipe, region: Region | None = None
) -> Pixels:
    """(height, width, 3) sRGB. A PIL image must be upright already. Raises `ImageError`."""
    with _as_image_error():
        if isinstance(content, Image.Image):
            return _resized(replace(from_pillow(content), turn=None), recipe, region)
        if isinstance(content, np.ndarray):
            return _resized(from_pillow(_from_array(content)), recipe, region)
        with _opened(content) as file:
            if file.read(3) == b"\xff\xd8\xff":
                return _decode_jpeg(file, recipe, region)
            raster = open_raster(file)
            with _memory_for(raster.size):
                return _resized(raster, recipe, region)


def upright_copy(image: Image.Image) -> Image.Image:
    """A loaded copy of the current frame, with its orientation tag applied."""
    with _as_image_error():
        file = image.fp if isinstance(image, ImageFile.ImageFile) and image.tile else None
        is_unread = file and image.format in _READ_FROM_THE_FILE and image.tell() == 0
        raster = open_raster(cast(BinaryIO, file)) if is_unread else from_pillow(image)
        picture = raster.read(Crop((0, 0, *raster.size)))
        if isinstance(raster.colours, Cicp):
            picture = to_srgb(opaque(picture), raster.colours)
        picture = picture.copy() if raster.turn is None else picture.transpose(raster.turn)
        picture.info = {key: value for key, value in picture.info.items() if key == "transparency"}
        if isinstance(raster.colours, bytes):
            picture.info["icc_profile"] = raster.colours
        return picture


def _memory_for(size: Size) -> AbstractContextManager[object]:
    return _large_photos.lock if is_large(size) else nullcontext()


def _decode_jpeg(file: BinaryIO, recipe: ImageRecipe, region: Region | None) -> Pixels:
    """A large one is decoded at a reduced size, and turned only after it is resized."""
    file.seek(0)
    jpeg = JpegImagePlugin.JpegImageFile(file)
    raster = from_pillow(jpeg)
    _, used, shrinkage = _parts_used(raster, recipe, region)
    reduction = reduction_for(shrinkage, raster.size)
    with _memory_for(raster.size):
        picture = load_jpeg(file, jpeg, reduction)
        if reduction == 1:
            return _resized(replace(raster, read=partial(crop_image, picture, raster.size)), recipe, region)
    left, top, right, bottom = (edge / reduction for edge in stored_box(used, raster.size, raster.turn))
    size = turned_size((recipe.width, recipe.height), raster.turn)
    picture = resize_reduced(picture, size, _filter_of(recipe), (left, top, right, bottom))
    return np.asarray(to_srgb(turned(picture, raster.turn), raster.colours))


def _resized(raster: Raster, recipe: ImageRecipe, region: Region | None) -> Pixels:
    box, _, shrinkage = _parts_used(raster, recipe, region)
    picture = raster.read(Crop(stored_box(box, raster.size, raster.turn), shrinkage))
    picture = turned(opaque(picture), raster.turn)
    size = box[2] - box[0], box[3] - box[1]
    across, down = picture.width / size[0], picture.height / size[1]
    left, top, right, bottom = _centre_box(size, recipe)
    centre = left * across, top * down, min(right * across, picture.width), min(bottom * down, picture.height)
    return np.asarray(
        to_srgb(picture.resize((recipe.width, recipe.height), _filter_of(recipe), centre), raster.colours)
    )


def _parts_used(raster: Raster, recipe: ImageRecipe, region: Region | None) -> tuple[Box, _ExactBox, float]:
    """In the upright picture: the region, the part of it that the encoder gets, and how far that shrinks."""
    upright = turned_size(raster.size, raster.turn)
    x, y, end_x, end_y = box = region.box(*upright) if region else (0, 0, *upright)
    left, top, right, bottom = _centre_box((end_x - x, end_y - y), recipe)
    shrinkage = min((right - left) / recipe.width, (bottom - top) / recipe.height)
    return box, (x + left, y + top, x + right, y + bottom), shrinkage


def _centre_box(size: Size, recipe: ImageRecipe) -> _ExactBox:
    """The part of a picture that is left after scaling its shorter side to `shortest_edge` and cropping."""
    if not recipe.shortest_edge:
        return 0, 0, *size
    spans = []
    for side, kept in zip(size, (recipe.width, recipe.height), strict=True):
        scaled = recipe.shortest_edge * side // min(size)
        start = (scaled - kept) // 2
        spans.append((start * side / scaled, (start + kept) * side / scaled))
    (left, right), (top, bottom) = spans
    return left, top, right, bottom


def _filter_of(recipe: ImageRecipe) -> Image.Resampling:
    return Image.Resampling[recipe.resample.upper()]


def _opened(content: str | bytes) -> BinaryIO:
    if isinstance(content, bytes):
        if not content:
            raise ImageError("the image is empty")
        return io.BytesIO(content)
    check_file(content)
    return open(content, "rb")


def check_file(path: str) -> None:
    status = os.stat(path)
    if not stat.S_ISREG(status.st_mode):  # opening a pipe would wait for ever
        raise ImageError("not a regular file")
    if status.st_size == 0:
        raise ImageError("the file is empty")


def _from_array(array: NDArray[Any]) -> Image.Image:
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[:, :, 0]
    if array.dtype != np.uint8 or array.ndim < 2 or array.shape[2:] not in ((), (3,), (4,)):
        raise ImageError(
            f"an array must be uint8 and (height, width), (height, width, 3) or (height, width, 4), "
            f"not {array.dtype} {array.shape}"
        )
    return Image.fromarray(array)


@contextmanager
def _as_image_error() -> Iterator[None]:
    try:
        yield
    except ImageError:
        raise
    except Image.DecompressionBombError:
        raise ImageError("the image has more pixels than Pillow's MAX_IMAGE_PIXELS allows") from None
    except (SyntaxError, struct.error):  # as Pillow's readers refuse a header
        raise ImageError(UNKNOWN_FORMAT) from None
    except Exception as error:  # decoders raise many kinds on a damaged file
        problem = "cannot read the file" if getattr(error, "errno", None) else "cannot decode the image"
        raise ImageError(f"{problem}: {cause_of(error).strip()}") from error
